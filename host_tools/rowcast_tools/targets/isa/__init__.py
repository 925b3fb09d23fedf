"""One module per instruction set: a table of encodings, and the few sequences beyond it."""
