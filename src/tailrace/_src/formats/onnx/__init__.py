"""Exports a graph as an ONNX model. Start at `document.py`."""
