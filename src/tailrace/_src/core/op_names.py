"""The names that TensorFlow gives to the operations which our primitives stand for."""

from __future__ import annotations

from typing import Any

# The name and type of TensorFlow's operation, where they do not follow from the primitive's name.
_OPERATIONS = {
    "add": ("add", "AddV2"),
    "assign": ("AssignVariableOp", "AssignVariableOp"),
    "concat": ("concat", "ConcatV2"),
    "cond": ("cond", "If"),
    "constant": ("Const", "Const"),
    "divide": ("truediv", "RealDiv"),
    "gather": ("GatherV2", "GatherV2"),
    "matmul": ("MatMul", "MatMul"),
    "multiply": ("mul", "Mul"),
    "negative": ("Neg", "Neg"),
    "power": ("pow", "Pow"),
    "print": ("PrintV2", "PrintV2"),
    "read": ("ReadVariableOp", "ReadVariableOp"),
    "select": ("SelectV2", "SelectV2"),
    "subtract": ("sub", "Sub"),
    "while": ("while", "While"),
}


_REDUCTIONS = {"add": "Sum", "multiply": "Prod", "maximum": "Max", "minimum": "Min"}


def op_names(primitive: str, attrs: dict[str, Any]) -> tuple[str, str]:
    """Return the default name and the type of a primitive's operation."""
    camel = _REDUCTIONS[attrs["combine"]] if primitive == "reduce" else primitive.title().replace("_", "")
    return _OPERATIONS.get(primitive, (camel, camel))
