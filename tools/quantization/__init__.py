"""Conversion of a float ONNX model to INT8, FP16 and TFLite."""
