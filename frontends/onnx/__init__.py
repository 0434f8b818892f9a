"""ONNX models. Each node is traced as a few JAX ops, and what follows from shapes alone is worked out at once."""
