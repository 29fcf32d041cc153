"""64 bits for each corner: patch cutting and the ONNX student."""
