"""The processes of an MPI job: joining them, exchanging tensors, and ending together.

Before each exchange the ranks compare a word that describes it. So a rank that has taken another path, or
has reached the end of its program, causes an error where MPI alone would hang or mix up the data.
"""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import functools
import os
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from tailrace._src.core import dtypes, errors, hooks
from tailrace._src.core.context import context, using
from tailrace._src.core.dispatch import apply
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import Array, Cell, Tensor
from tailrace._src.core.types import CellType
from tailrace._src.distribute.joining import watching_other_ranks
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.collectives import ALL_REDUCE
from tailrace._src.primitives.control.effects import check, read
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import Size, dims, is_known, product

# Where launchers put the number of ranks. PMIx gives only the rank.
_SIZES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
# A header is `size * _SPAN + kind`. The kinds after these are sums, one for each dtype.
_END, _FILES, _INITIAL, _SETUP, _SUM = range(5)
_SPAN = 32
# Shapes are compared by a hash. It stays below this prime, so that its steps fit in 64 bits.
_PRIME, _MULTIPLIER = 2**31 - 1, 48271
# MPI counts elements in a C int, so a long array is sent in pieces.
_MOST_BYTES = 2**30
_DOING = ("ending", "saving files", "making a variable of {} elements", "distributing a dataset")
_NARROW = {"bool": dtypes.int32, "float16": dtypes.float32, "bfloat16": dtypes.float32}
_SUMMED = "int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 complex64 complex128".split()


def _described(header: int) -> str:
    size, kind = divmod(header, _SPAN)
    return _DOING[kind].format(size) if kind < _SUM else f"reducing {size} {_SUMMED[kind - _SUM]} values"


def _layout(tensors: Sequence[Tensor]) -> Size:
    """Hash some shapes. A size gives the same whether or not it is known while tracing."""
    fixed, varying, factor = 0, list[Size](), 1
    for size in (n for x in tensors for n in (len(dims(x)), *dims(x))):
        factor = factor * _MULTIPLIER % _PRIME
        if is_known(size):
            fixed += size * factor
        else:
            varying.append(size * factor % _PRIME)
    return sum(varying, fixed % _PRIME) % _PRIME


def _out_of_step(extremes: Array) -> Exception:
    most, least = int(extremes[0]), -int(extremes[2])
    if most == least:
        return errors.invalid(f"The ranks are {_described(most)}, but of tensors whose shapes differ.")
    message = (
        f"The ranks are out of step: one is {_described(least)} while another is {_described(most)}. Every"
        " rank must make the same variables, run the same steps, read the same metrics and save the same"
        " checkpoints, in the same order."
    )
    return errors.AbortedError(None, None, message)


class Ranks:
    """The job, as one of its several processes sees it."""

    def __init__(self, mpi: Any) -> None:
        self._mpi, self._world = mpi, mpi.COMM_WORLD.Dup()
        self.rank: int = self._world.rank
        self.size: int = self._world.size
        # While rank 0 acts for all, the others wait and there is nobody to exchange with.
        self.is_alone = False
        self._cells: dict[tuple[DType, str], Cell] = {}
        self._share_cores()
        self._process, self._report = os.getpid(), sys.excepthook
        sys.excepthook = self._raised
        atexit.register(self._leave)
        hooks.on_first_rank[:] = [self._on_first]

    def _share_cores(self) -> None:
        """Ranks that may run on the same cores divide them, unless the program chose its threads."""
        from tailrace._src.native.jit import limits
        from tailrace._src.native.runtime import threads

        mine = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else {0}
        machine = self._world.Split_type(self._mpi.COMM_TYPE_SHARED)
        sharing = sum(bool(mine & theirs) for theirs in machine.allgather(mine))
        machine.Free()
        share = max(1, limits.available_cores() // sharing)
        threads.set_threads(*(n or share for n in threads.asked_threads()))

    def _handles(self, dtype: DType, combine: str) -> Tensor:
        if (dtype, combine) not in self._cells:
            mpi = self._mpi
            # The module's own library is the one that its handles belong to.
            address = ctypes.cast(ctypes.CDLL(mpi.__file__).MPI_Allreduce, ctypes.c_void_p).value
            objects = mpi.Datatype.fromcode(dtype.numpy.char), getattr(mpi, combine), self._world
            signed = ctypes.c_int32 if mpi._sizeof(self._world) == 4 else ctypes.c_int64
            words = np.array([address, *(signed(x.handle).value for x in objects)], np.int64)
            self._cells[dtype, combine] = Cell(words, CellType(dtypes.int64, (4,), trainable=False))
        return read(self._cells[dtype, combine])

    def _agree(self, kind: int, size: Size = 0, layout: Size = 0) -> None:
        words = [convert(n, dtypes.int64) for n in (size * _SPAN + kind, layout)]
        both = ix.stack([*words, *(-word for word in words)])
        extremes = apply(ALL_REDUCE, both, self._handles(dtypes.int64, "MAX"))
        is_alike = ew.equal(extremes[0], -extremes[2]) & ew.equal(extremes[1], -extremes[3])
        check(is_alike, _out_of_step, extremes)

    def sum(self, x: Tensor, packed: Sequence[Tensor] = ()) -> Tensor:
        """Add up a tensor over the ranks, eagerly or as part of a graph. No tape sees it."""
        if self.is_alone:
            return x
        dtype = _NARROW.get(x.dtype.name, x.dtype)
        with using(context.builder):
            self._agree(_SUM + _SUMMED.index(dtype.name), product(dims(x)), _layout(packed or [x]))
            return ew.cast(apply(ALL_REDUCE, ew.cast(x, dtype), self._handles(dtype, "SUM")), x.dtype)

    def first_value(self, array: Array, dtype: DType) -> Array:
        """Return rank 0's initial value for a variable."""
        if self.is_alone:
            return array
        with using(None):
            self._agree(_INITIAL, array.size)
        kinds = self._world.allgather(f"{dtype.name}{list(array.shape)}")
        if len(set(kinds)) > 1:
            raise ValueError(f"A variable must be the same on every rank, but they have {', '.join(kinds)}.")
        if dtype is dtypes.string:
            return self._world.bcast(array)  # type: ignore[no-any-return]
        shared = np.array(array, order="C")
        raw = shared.reshape(-1).view(np.uint8)
        for start in range(0, raw.size, _MOST_BYTES):
            self._world.Bcast(raw[start : start + _MOST_BYTES])
        return shared

    def exchange(self, value: Any) -> list[Any]:
        """Return each rank's facts about a dataset."""
        with using(None):
            self._agree(_SETUP)
        return self._world.allgather(value)  # type: ignore[no-any-return]

    def _on_first(self, action: Callable[[], Any]) -> None:
        if self.is_alone:
            action()
            return
        with using(None):
            self._agree(_FILES)
        if self.rank:
            if problem := self._world.bcast(None):
                raise errors.AbortedError(None, None, f"Rank 0 could not save: {problem}")
            return
        problem, self.is_alone = None, True
        try:
            action()
        except BaseException as error:
            problem = f"{type(error).__name__}: {error}"
            raise
        finally:
            self.is_alone = False
            self._world.bcast(problem)

    def _abort(self, why: str) -> NoReturn:
        with contextlib.suppress(OSError, ValueError):
            sys.stdout.flush()
            print(f"tailrace: rank {self.rank} of {self.size} {why}. Ending the job.", file=sys.stderr)
            sys.stderr.flush()
        # The launcher drops what it has not yet passed on when it ends the ranks.
        time.sleep(0.2)
        self._mpi.COMM_WORLD.Abort(1)
        os._exit(1)

    def _raised(self, kind: type[BaseException], error: BaseException, traceback: Any) -> None:
        self._report(kind, error, traceback)
        if os.getpid() == self._process:
            self._abort(f"raised {kind.__name__}")

    def _leave(self) -> None:
        if os.getpid() != self._process or self._mpi.Is_finalized():
            return
        try:
            with using(None):
                self._agree(_END)
        except errors.OpError:
            self._abort("has left its program while other ranks wait for it")


@functools.cache
def join() -> Ranks | None:
    """Join the job that a launcher made this process part of. Return None if it is alone."""
    expected = next((int(os.environ[name]) for name in _SIZES if name in os.environ), None)
    if expected == 1 or not (expected or "PMIX_RANK" in os.environ or "mpi4py.MPI" in sys.modules):
        return None
    try:
        with watching_other_ranks():
            from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        message = f"Several ranks need mpi4py and an MPI library: pip install 'tailrace[mpi]'. ({error})"
        raise ImportError(message) from None
    if expected and MPI.COMM_WORLD.size == 1:
        raise RuntimeError(
            f"The launcher started {expected} ranks, but MPI sees only this one. The launcher must belong to"
            f" the library that mpi4py loads, which is {MPI.get_vendor()[0]}."
        )
    return Ranks(MPI) if MPI.COMM_WORLD.size > 1 else None
