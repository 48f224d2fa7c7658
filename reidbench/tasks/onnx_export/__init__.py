"""Write an embedding method as one ONNX model, with its preprocessing inside."""
