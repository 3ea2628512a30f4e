"""Makes compiled code crash when it leaves a buffer: every block ends at a page that cannot be touched."""

import ctypes
import mmap
import os

import numpy as np

from tailrace._src.native import pipeline
from tailrace._src.native.jit import linker
from tailrace._src.native.jit.builder import I8, I32, I64, PTR, U64
from tailrace._src.native.runtime import heap
from tailrace._src.native.transform import memory

_PAGE, _NO_ACCESS = mmap.PAGESIZE, 1
_CANARY = 0x5A5A5A5A5A5A5A5A
# A word before the header. The header's last one keeps the canary, which shows a write before the block.
_MAPPED = -9
# How many blocks are allocated.
live = ctypes.c_int64()


def _forbid(address, size):
    if os.name == "nt":
        return ctypes.windll.kernel32.VirtualProtect(address, size, _NO_ACCESS, ctypes.byref(ctypes.c_int()))
    return ctypes.pythonapi.mprotect(address, size, 0) == 0


def guarded(array, at_end=True):
    """Return a copy of an array that ends just before such a page, or starts just after one."""
    inside = -(-array.nbytes // _PAGE) * _PAGE
    whole = np.frombuffer(mmap.mmap(-1, inside + 2 * _PAGE), np.uint8)
    for offset in (0, _PAGE + inside):
        assert _forbid(ctypes.c_void_p(whole.ctypes.data + offset), ctypes.c_size_t(_PAGE))
    start = _PAGE + (inside - array.nbytes) * at_end
    copy = np.ndarray(array.shape, array.dtype, whole, start)
    copy[...] = array
    return copy


def _allocator(module):
    """Replace the two functions of the heap that get and give back memory."""
    heap._blocks(module)
    linker.provide("tr_live", ctypes.addressof(live))
    with module.function("tr_allocate", PTR, heap.BaseRecord, I64) as k:
        call, size = k.parameters
        with k.when(size.to(U64) > 1 << 32):
            k.ret(0)
        inside = (size + (heap._HEADER_BYTES + 8 + _PAGE - 1)) & -_PAGE
        modes = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1
        start = k.call("mmap", PTR, k.value(0, PTR), inside + _PAGE, *(k.value(n, I32) for n in modes), 0)
        k.call("mprotect", I32, start.at(inside), _PAGE, k.value(0, I32))
        # What is read before it is written is then far from any right answer.
        k.call("memset", PTR, start, k.value(0x5A, I32), inside)
        block, after = heap.Header(start.at(inside - size, I8)), call.next
        block.count, block.is_list, block.size_class, block[_MAPPED] = 1, 0, start, inside
        block.previous, block.next = call, after
        after.previous = call.next = block
        k.atomic("add", k.external("tr_live"), 1)
        k.ret(block)
    with module.function("tr_discard", None, PTR, heap.Header) as k:
        _, block = k.parameters
        with k.when(block[-1].ne(_CANARY)):
            k.call("abort", None)
        heap._unlink(block)
        k.call("munmap", I32, block.size_class.to(PTR), block[_MAPPED] + _PAGE)
        k.atomic("sub", k.external("tr_live"), 1)


def install():
    """Guard the buffers and constants of every graph. It must be called before any is compiled."""
    assert "tr_allocate" not in linker._ADDRESSES
    linker._RECIPES.update(
        {name: _allocator for name, recipe in linker._RECIPES.items() if recipe is heap._blocks}
    )
    place, compile_driver = memory._Planner.place, pipeline.compile_driver

    def on_heap(planner, buffer):
        # Small carries and results of branches are passed by value.
        if buffer.home is None and not (buffer.is_small and buffer in planner.counted):
            buffer.storage = "heap"
        else:
            place(planner, buffer)

    def with_guarded_constants(*arguments):
        constants = compile_driver(*arguments)
        for buffer in constants:
            buffer.values = guarded(buffer.values)
        return constants

    memory._Planner.place, pipeline.compile_driver = on_heap, with_guarded_constants
