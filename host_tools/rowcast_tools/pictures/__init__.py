"""Frame formats, picture files, and the geometry and tones between them and a model."""
