"""Makes TFLite models without TensorFlow, for the tests and the demo. It is not installed."""
