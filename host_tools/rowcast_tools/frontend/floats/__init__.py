"""The float form: a network of real values, which float and ONNX models become."""
