"""Measures the product: one module per part of `rowcast benchmark`."""

# Each part, and the argument that it needs.
PARTS = {
    "models": "CORPUS",
    "layers": "CORPUS",
    "shapes": None,
    "ops": None,
    "camera": None,
    "host": None,
    "planning": None,
    "runtime": "--port",
    "decoders": "--port",
}
