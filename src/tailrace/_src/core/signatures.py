"""Reads the signatures and annotations of users' code.

From Python 3.14, an annotation is evaluated only when it is asked for. It may name what is imported only for
type checkers, or a class whose body is still running. Such a name is left as a forward reference here.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from typing import Any

if sys.version_info >= (3, 14):
    import annotationlib

    def signature_of(function: Callable[..., Any], follow_wrapped: bool = True) -> inspect.Signature:
        lenient = annotationlib.Format.FORWARDREF
        return inspect.signature(function, follow_wrapped=follow_wrapped, annotation_format=lenient)

    def annotations_of(kind: type) -> dict[str, Any]:
        return annotationlib.get_annotations(kind, format=annotationlib.Format.FORWARDREF)

else:
    signature_of, annotations_of = inspect.signature, inspect.get_annotations
