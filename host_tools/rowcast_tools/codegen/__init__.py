"""Turns the kernels' source into what a board runs: viper modules, or machine code."""
