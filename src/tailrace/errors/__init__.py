"""`tf.errors`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.core.errors import AbortedError as AbortedError
    from tailrace._src.core.errors import AlreadyExistsError as AlreadyExistsError
    from tailrace._src.core.errors import CancelledError as CancelledError
    from tailrace._src.core.errors import DataLossError as DataLossError
    from tailrace._src.core.errors import DeadlineExceededError as DeadlineExceededError
    from tailrace._src.core.errors import FailedPreconditionError as FailedPreconditionError
    from tailrace._src.core.errors import InternalError as InternalError
    from tailrace._src.core.errors import InvalidArgumentError as InvalidArgumentError
    from tailrace._src.core.errors import NotFoundError as NotFoundError
    from tailrace._src.core.errors import OpError as OpError
    from tailrace._src.core.errors import OperatorNotAllowedInGraphError as OperatorNotAllowedInGraphError
    from tailrace._src.core.errors import OutOfRangeError as OutOfRangeError
    from tailrace._src.core.errors import PermissionDeniedError as PermissionDeniedError
    from tailrace._src.core.errors import ResourceExhaustedError as ResourceExhaustedError
    from tailrace._src.core.errors import UnauthenticatedError as UnauthenticatedError
    from tailrace._src.core.errors import UnavailableError as UnavailableError
    from tailrace._src.core.errors import UnimplementedError as UnimplementedError
    from tailrace._src.core.errors import UnknownError as UnknownError

_public.install(globals(), {
    "AbortedError": "core.errors:AbortedError",
    "AlreadyExistsError": "core.errors:AlreadyExistsError",
    "CancelledError": "core.errors:CancelledError",
    "DataLossError": "core.errors:DataLossError",
    "DeadlineExceededError": "core.errors:DeadlineExceededError",
    "FailedPreconditionError": "core.errors:FailedPreconditionError",
    "InternalError": "core.errors:InternalError",
    "InvalidArgumentError": "core.errors:InvalidArgumentError",
    "NotFoundError": "core.errors:NotFoundError",
    "OpError": "core.errors:OpError",
    "OperatorNotAllowedInGraphError": "core.errors:OperatorNotAllowedInGraphError",
    "OutOfRangeError": "core.errors:OutOfRangeError",
    "PermissionDeniedError": "core.errors:PermissionDeniedError",
    "ResourceExhaustedError": "core.errors:ResourceExhaustedError",
    "UnauthenticatedError": "core.errors:UnauthenticatedError",
    "UnavailableError": "core.errors:UnavailableError",
    "UnimplementedError": "core.errors:UnimplementedError",
    "UnknownError": "core.errors:UnknownError",
})
