"""Compiles the viper kernels to machine code, specialised to each layer.

docs/internals/native-code.md gives an overview.
"""
