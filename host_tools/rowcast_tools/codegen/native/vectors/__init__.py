"""Microkernels for the ESP32-S3's vector unit. No vector outlives one run of its writer."""
