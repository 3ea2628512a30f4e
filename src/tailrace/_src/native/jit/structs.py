"""Records in memory, with named fields of one word each. Using a field writes its load or its store."""

from __future__ import annotations

import ctypes
from typing import Any, ClassVar, Self

from tailrace._src.native.jit.builder import I64, PTR, Int, IRFunction, T, V

# The type of a field that points to another struct of its own class.
SELF = object()


class Field:
    """`t` is an LLVM type, or the class of the struct that it points to. `at` fixes its word."""

    words = 1

    def __init__(self, t: Any = I64, at: int | None = None) -> None:
        self.t, self.index = t, at

    def address(self, struct: V) -> V:
        return struct.at(self.index, I64)

    def in_memory(self, address: int) -> ctypes.c_int64:
        """Return this field of a struct that exists now, for Python's use."""
        assert self.index is not None
        return ctypes.c_int64.from_address(address + 8 * self.index)

    def __get__(self, struct: V | None, owner: type) -> Any:
        if struct is None:
            return self
        address = self.address(struct)
        return address.load(self.t) if isinstance(self.t, T) else self.t(address.load(PTR))

    def __set__(self, struct: V, value: Any) -> None:
        self.address(struct).store(value)


class Embedded(Field):
    """Some words in the struct itself, or by default all that follow it. Its value is their address."""

    def __init__(self, words: int = 0, at: int | None = None) -> None:
        self.words, self.index, self.t = words, at, PTR

    def __get__(self, struct: V | None, owner: type) -> Any:
        return self if struct is None else self.address(struct)


def fields(count: int, t: Any = I64) -> list[Field]:
    return [Field(t) for _ in range(count)]


class Struct(V):
    """A pointer to a struct. The fields lie in the order of the class's body, after those of its base."""

    WORDS: ClassVar[int] = 0

    def __init_subclass__(cls) -> None:
        end = cls.WORDS
        for field in vars(cls).values():
            if isinstance(field, Field):
                field.index = end if field.index is None else field.index
                field.t = cls if field.t is SELF else field.t
                end = field.index + field.words
        cls.WORDS = max(end, 0)

    def __init__(self, pointer: V) -> None:
        super().__init__(pointer.k, PTR, pointer.text)

    def __setattr__(self, name: str, value: Any) -> None:
        # A misspelt field would otherwise write no store.
        getattr(type(self), name)
        super().__setattr__(name, value)

    @classmethod
    def on_stack(cls, k: IRFunction, more_words: int = 0, align: int = 8) -> Self:
        return cls(k.alloca(I64, cls.WORDS + more_words, align))

    @classmethod
    def nth(cls, first: V, index: Int) -> Self:
        """Return one in an array of them."""
        return cls(first.at(index * cls.WORDS, I64))

    @classmethod
    def packed(cls, **values: Any) -> list[Any]:
        """Return the words of one, from Python. Fields that are not given are 0."""
        words = [0] * cls.WORDS
        for name, value in values.items():
            words[getattr(cls, name).index] = value
        return words
