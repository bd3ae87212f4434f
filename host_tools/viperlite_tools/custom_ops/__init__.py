"""Operators from a user's own file. See docs/custom-operators.md."""

from viperlite_tools.custom_ops.attachment import attach
from viperlite_tools.custom_ops.definition import AT_LOAD, Custom, Layer

__all__ = ["AT_LOAD", "Custom", "Layer", "attach"]
