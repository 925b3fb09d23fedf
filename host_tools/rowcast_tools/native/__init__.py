"""Compiles the viper kernels to machine code, specialised to each layer. docs/native.md has more."""
