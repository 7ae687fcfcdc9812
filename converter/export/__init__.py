"""Lowers primitives to the ops of another format, by the rules in `mappings/`."""

from converter.export.onnx import OnnxTarget, onnx_rule
from converter.export.tensorflow import TensorFlowTarget, tensorflow_rule

__all__ = ["OnnxTarget", "TensorFlowTarget", "onnx_rule", "tensorflow_rule"]
