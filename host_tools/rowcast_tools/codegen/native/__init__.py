"""Compiles the viper kernels to machine code, specialised to each layer. See docs/native.md."""
