# ruff: noqa: F821
# Freezes the runtime and bundles into a MicroPython build.
# `rowcast export FOLDER NET.rcb --frozen` copies this into FOLDER, beside what it names. Build with
#     make BOARD=... FROZEN_MANIFEST=/path/to/FOLDER/manifest.py

try:
    include("$(BOARD_DIR)/manifest.py")
except Exception:  # the board has no manifest of its own
    include("$(PORT_DIR)/boards/manifest.py")

freeze("lib")
# A frozen bytes object can land at any address, and kernels read their weights by the word.
if "c_module" in globals():  # before MicroPython 1.29, name it in USER_C_MODULES
    c_module("rowcast_bundles")
