"""Message classes for TensorFlow's file formats, such as `protos.GraphDef`.

They are built on first use, so that importing tailrace does not import protobuf, and in a pool of
their own, so that TensorFlow and TensorBoard can declare the same names in the same process.
"""

import functools
from typing import Any

from tailrace._src.core import forking
from tailrace._src.formats.protos.schema import ENUMS, MESSAGES

_PACKAGE = "tensorflow"
_building = forking.lock()


def __getattr__(name: str) -> Any:
    if name not in MESSAGES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from google.protobuf import message_factory

    # Messages of two pools cannot be mixed, so two threads must not each build one.
    with _building:
        found = message_factory.GetMessageClass(_pool().FindMessageTypeByName(f"{_PACKAGE}.{name}"))
    # Pickle finds a message's class by this.
    found.__module__ = __name__
    globals()[name] = found
    return found


@functools.cache
def _pool() -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool

    file = descriptor_pb2.FileDescriptorProto(name="tailrace.proto", package=_PACKAGE, syntax="proto3")
    for name, values in ENUMS.items():
        enum = file.enum_type.add(name=name)
        for number, value in enumerate(values.split()):
            enum.value.add(name=value, number=number)
    for name, fields in MESSAGES.items():
        message = file.message_type.add(name=name)
        for field in filter(None, fields.split(",")):
            _declare(message, *field.split())
    pool: Any = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    return pool


def _declare(message: Any, kind: str, name: str, number: str, group: str = "") -> None:
    field = message.field.add(name=name, number=int(number))
    field.label = field.LABEL_REPEATED if kind[0] in "[{" else field.LABEL_OPTIONAL
    kind = kind.strip("[]{}")
    if ":" in kind:
        entry = message.nested_type.add(name=name.title().replace("_", "") + "Entry")
        entry.options.map_entry = True
        key, value = kind.split(":")
        _declare(entry, key, "key", "1")
        _declare(entry, value, "value", "2")
        field.type, field.type_name = field.TYPE_MESSAGE, f".{_PACKAGE}.{message.name}.{entry.name}"
    elif kind in MESSAGES or kind in ENUMS:
        field.type = field.TYPE_ENUM if kind in ENUMS else field.TYPE_MESSAGE
        field.type_name = f".{_PACKAGE}.{kind}"
    else:
        field.type = getattr(field, f"TYPE_{kind.upper()}")
    if group:
        if not message.oneof_decl:
            message.oneof_decl.add(name=group[1:])
        field.oneof_index = 0
