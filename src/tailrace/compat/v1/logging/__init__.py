"""`tf.compat.v1.logging`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.compat import DEBUG as DEBUG
    from tailrace._src.api.compat import ERROR as ERROR
    from tailrace._src.api.compat import FATAL as FATAL
    from tailrace._src.api.compat import INFO as INFO
    from tailrace._src.api.compat import WARN as WARN
    from tailrace._src.api.compat import debug as debug
    from tailrace._src.api.compat import error as error
    from tailrace._src.api.compat import fatal as fatal
    from tailrace._src.api.compat import get_verbosity as get_verbosity
    from tailrace._src.api.compat import info as info
    from tailrace._src.api.compat import log as log
    from tailrace._src.api.compat import set_verbosity as set_verbosity
    from tailrace._src.api.compat import warning as _warn; warn = _warn
    from tailrace._src.api.compat import warning as warning

_public.install(globals(), {
    "DEBUG": "api.compat:DEBUG",
    "ERROR": "api.compat:ERROR",
    "FATAL": "api.compat:FATAL",
    "INFO": "api.compat:INFO",
    "WARN": "api.compat:WARN",
    "debug": "api.compat:debug",
    "error": "api.compat:error",
    "fatal": "api.compat:fatal",
    "get_verbosity": "api.compat:get_verbosity",
    "info": "api.compat:info",
    "log": "api.compat:log",
    "set_verbosity": "api.compat:set_verbosity",
    "warn": "api.compat:warning",
    "warning": "api.compat:warning",
})
