"""Every operation on ragged tensors. Importing this overloads the public functions."""

from tailrace._src.api.ragged import (
    creation,
    dense,
    elementwise,
    images,
    indexing,
    joining,
    printing,
    products,
    reductions,
    shapes,
    shaping,
    spec,
)

__all__ = [
    "creation",
    "dense",
    "elementwise",
    "images",
    "indexing",
    "joining",
    "printing",
    "products",
    "reductions",
    "shapes",
    "shaping",
    "spec",
]
