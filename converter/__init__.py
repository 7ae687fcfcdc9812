"""Import TensorFlow and ONNX models, then run, convert and check them."""
