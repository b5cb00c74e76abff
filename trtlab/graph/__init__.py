"""ONNX graphs: reading, describing, rewriting, and running them on the CPU."""
