"""Kernels as stock viper, which mpy-cross compiles."""
