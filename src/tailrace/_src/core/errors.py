"""TensorFlow's exception classes, and the private ones that shape rules raise."""

from __future__ import annotations

from typing import Any

from tailrace._src.core.source import Source, located


class OpError(Exception):
    """An operation failed while it ran."""

    error_code = 2

    def __init__(self, node_def: Any, op: Any, message: str, *args: Any) -> None:
        super().__init__(node_def, op, message)
        self.node_def, self.op, self.message = node_def, op, message
        self._source: Source | None = None

    def __str__(self) -> str:
        return located(self.message, self._source)


class CancelledError(OpError):
    """The operation was cancelled."""

    error_code = 1


class UnknownError(OpError):
    """The operation failed for a reason that has no class of its own."""


class InvalidArgumentError(OpError):
    """An operand has a shape, type or value that the operation cannot take."""

    error_code = 3


class DeadlineExceededError(OpError):
    """The operation ran out of time."""

    error_code = 4


class NotFoundError(OpError):
    """A file or other named thing does not exist."""

    error_code = 5


class AlreadyExistsError(OpError):
    """The thing to be made exists already."""

    error_code = 6


class PermissionDeniedError(OpError):
    """The caller may not do this."""

    error_code = 7


class ResourceExhaustedError(OpError):
    """There is not enough memory."""

    error_code = 8


class FailedPreconditionError(OpError):
    """The program is not in a state in which the operation can run."""

    error_code = 9


class AbortedError(OpError):
    """The operation was given up."""

    error_code = 10


class OutOfRangeError(OpError):
    """An iterator was read past its end."""

    error_code = 11


class UnimplementedError(OpError):
    """The operation does not support these operands."""

    error_code = 12


class InternalError(OpError):
    """The library broke one of its own rules."""

    error_code = 13


class UnavailableError(OpError):
    """A device or service cannot be reached."""

    error_code = 14


class DataLossError(OpError):
    """Stored data is damaged."""

    error_code = 15


class UnauthenticatedError(OpError):
    """The request has no valid credentials."""

    error_code = 16


class OperatorNotAllowedInGraphError(TypeError):
    """Python needed the value of a symbolic tensor."""


class FallbackWarning(UserWarning):
    """A graph runs on the interpreter instead of as native code."""


class ShapeError(Exception):
    """From a shape rule. Users see ValueError while tracing and InvalidArgumentError otherwise."""


class DTypeError(Exception):
    """From a shape rule. Users see TypeError while tracing and InvalidArgumentError otherwise."""


class NotStaticError(ValueError):
    """A rank or value that an operation needs while tracing is not known yet."""


def invalid(message: str) -> InvalidArgumentError:
    """Make the error for a bad operand. Whoever runs the node adds the user's line."""
    return InvalidArgumentError(None, None, message)


def exhausted(message: str) -> ResourceExhaustedError:
    """Make the error for an allocation that cannot succeed."""
    return ResourceExhaustedError(None, None, message)


def at(error: OpError, source: Source | None) -> OpError:
    """Give `error` the user's line, unless it has one."""
    error._source = error._source or source
    return error


EXPORTS = {
    "OpError": "errors.OpError",
    "CancelledError": "errors.CancelledError",
    "UnknownError": "errors.UnknownError",
    "InvalidArgumentError": "errors.InvalidArgumentError",
    "DeadlineExceededError": "errors.DeadlineExceededError",
    "NotFoundError": "errors.NotFoundError",
    "AlreadyExistsError": "errors.AlreadyExistsError",
    "PermissionDeniedError": "errors.PermissionDeniedError",
    "ResourceExhaustedError": "errors.ResourceExhaustedError",
    "FailedPreconditionError": "errors.FailedPreconditionError",
    "AbortedError": "errors.AbortedError",
    "OutOfRangeError": "errors.OutOfRangeError",
    "UnimplementedError": "errors.UnimplementedError",
    "InternalError": "errors.InternalError",
    "UnavailableError": "errors.UnavailableError",
    "DataLossError": "errors.DataLossError",
    "UnauthenticatedError": "errors.UnauthenticatedError",
    "OperatorNotAllowedInGraphError": "errors.OperatorNotAllowedInGraphError",
    "FallbackWarning": "FallbackWarning",
}
