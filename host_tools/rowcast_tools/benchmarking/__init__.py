"""Measures the product: one module per part of `rowcast benchmark`."""
