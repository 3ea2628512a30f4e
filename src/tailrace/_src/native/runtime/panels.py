"""Keeps the packed panels of a weight from one call to the next.

Each product with a weight has a *site*. It looks there for the weight's address, and on a miss packs block
by block as usual. After a few misses the entry has Python *review* the sites, ahead of the next call. That
grants memory, which the product then fills once.

Panels cannot go stale, because a review makes the weight's array read-only. Whatever writes a variable
copies such an array first, so the old contents last until the array dies, and that clears the address. A
call has the array for as long as it uses the panels, so neither goes away under it.
"""

from __future__ import annotations

import ctypes
import functools
import sys
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from tailrace._src.core.arrays import CACHE_LINE
from tailrace._src.core.tensor import Array, Cell, EagerTensor
from tailrace._src.native.jit import linker
from tailrace._src.native.jit.builder import I64, PTR, IRFunction, IRModule, V
from tailrace._src.native.jit.structs import Embedded, Field, Struct, fields
from tailrace._src.native.runtime import heap

EMPTY, BEING_FILLED, READY = range(3)
# A site serves this many arrays at a time: several variables, or a variable and snapshots of its past.
_ENTRIES = 4
# The misses ahead of a review. They double until a grant has had enough hits to pay for itself: it costs
# fresh pages for the panels, and more for the copy that the next assignment makes.
_LEAST_PATIENCE, _MOST_PATIENCE, _HITS_THAT_PAY = 2, 256, 16
# All panels together take at most this share of the memory that the process may use.
_MOST_SHARE = 1 / 8


class Panels(Struct):
    state = Field()
    data = Embedded(at=CACHE_LINE // 8)


class Site(Struct):
    misses_left, hits = fields(2)
    # Of the last miss. Sites with one `layout` pack a weight alike, unless that is 0.
    address, size, layout = fields(3)
    addresses, panels = Embedded(_ENTRIES), Embedded(_ENTRIES)


class Sites(Struct):
    is_due = Field()
    keeper = Field(PTR)  # It is null during a review, so that no other begins.
    first = Embedded()


def sites_of(constants: V) -> Sites:
    """Their address is the word before those of the constants. It is null if a graph has none."""
    return Sites(constants.pointer(-1))


def review_if_due(k: IRFunction, sites: Sites, operands: V, count: V) -> None:
    """Return null if Python raises."""
    with k.when(sites.ne(0)), k.when(sites.is_due.ne(0) & sites.keeper.ne(0), rare=True):
        keeper, sites.keeper, sites.is_due = sites.keeper, 0, 0
        result = k.call("PyObject_Vectorcall", PTR, keeper, operands, count, k.value(0, PTR))
        sites.keeper = keeper
        k.return_if(result.eq(0), 0)
        k.call("Py_DecRef", None, result)


def define_entries(module: IRModule) -> None:
    # Returns what has been granted for the weight at an address, or null.
    with module.function("tr_find_panels", PTR, Site, I64) as k:
        site, address = k.parameters
        with k.loop(0, _ENTRIES) as i, k.when(k.atomic_load(site.addresses.at(i, I64)).eq(address)):
            k.ret(site.panels.pointer(i))
        k.ret(0)

    with module.function("tr_has_panels", I64, Site, I64) as k:
        found = k.call("tr_find_panels", PTR, *k.parameters)
        k.return_if(found.eq(0), 0)
        k.ret(k.atomic_load(Panels.state.address(found)).eq(READY).to(I64))

    # Python calls this. The address comes last, as another thread's call may be looking.
    with module.function("tr_offer_panels", None, Site, I64, I64, I64) as k:
        site, entry, address, panels = k.parameters
        site.panels[entry] = panels
        k.publish(site.addresses.at(entry, I64), address)


class _Grant:
    """Memory for the panels of one array. It is freed with the array, or with the last site that has it."""

    def __init__(self, owner: Array, size: int) -> None:
        memory = np.empty(size + 2 * CACHE_LINE, np.uint8)
        self.size, self.address = size, memory.ctypes.data + -memory.ctypes.data % CACHE_LINE
        Panels.state.in_memory(self.address).value = EMPTY
        self._memory: list[Any] = [memory]
        self.owner = _clearing(owner, self._memory, 0)


# By the weight's address and the layout, so that products and traces share what they pack alike.
_GRANTS: weakref.WeakValueDictionary[tuple[int, ...], _Grant] = weakref.WeakValueDictionary()


def _clearing(owner: Array, items: Any, index: int) -> weakref.ref[Array]:
    """Set an item to 0 when an array dies. No bytecode runs then, which an interrupt could cut short."""
    return weakref.ref(owner, functools.partial(next, map(items.__setitem__, [index], [0])))


def _owner(array: Array) -> Array | None:
    """Return the array with which this one's memory lives and dies, unless that is someone else's."""
    owner = array.base if type(array.base) is np.ndarray else array
    if owner.flags.owndata:
        return owner
    is_valid = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)
    # The result of a call has a capsule with no name. Two results may have one block.
    is_result = is_valid(("PyCapsule_IsValid", ctypes.pythonapi))(owner.base, None)
    return owner if is_result and heap.Header.count.in_memory(owner.ctypes.data).value == 1 else None


def _is_private(x: EagerTensor) -> bool:
    """Whether nothing else refers to a tensor's memory. One for a captured array shares it with the user."""
    # This shows the reference count of what only one local variable refers to.
    unshared, array = object(), x._value
    if type(array) is not np.ndarray or sys.getrefcount(array) > sys.getrefcount(unshared) + 1:
        return False
    base = array.base
    return base is None or sys.getrefcount(base) <= sys.getrefcount(unshared) + 1


def _room() -> float:
    taken = sum(grant.size for each in _GRANTS.valuerefs() if (grant := each()) and grant.owner() is not None)
    return heap.memory_limit().value * _MOST_SHARE - taken


class Keeper:
    """The sites of one compiled graph."""

    def __init__(self, count: int, constants: Sequence[Array]) -> None:
        self._words = (ctypes.c_int64 * (Sites.WORDS + count * Site.WORDS))()
        self.address, self._constants = ctypes.addressof(self._words), constants
        self._words[Sites.keeper.index] = id(self)
        # These go by the word at which a site starts, and by that of an entry's address.
        self._patience = dict.fromkeys(range(Sites.WORDS, len(self._words), Site.WORDS), _LEAST_PATIENCE)
        self._entries: dict[int, tuple[_Grant, weakref.ref[Array]]] = {}
        for site in self._patience:
            self._words[site + Site.misses_left.index] = _LEAST_PATIENCE

    def __call__(self, *operands: object) -> None:
        """Review the sites. A bare NumPy array is never a weight, as its caller may change it."""
        private = [x for x in operands if type(x) is EagerTensor and _is_private(x)]
        held = [*(x._value for x in private), *(x.array for x in operands if type(x) is Cell)]
        arrays = {x.ctypes.data: x for x in (*held, *self._constants) if type(x) is np.ndarray}
        words, room = self._words, _room()
        for site, patience in self._patience.items():
            if words[site + Site.misses_left.index] > 0:
                continue
            has_paid = words[site + Site.hits.index] >= _HITS_THAT_PAY
            patience = _LEAST_PATIENCE if has_paid else min(2 * patience, _MOST_PATIENCE)
            self._patience[site] = patience
            words[site + Site.misses_left.index], words[site + Site.hits.index] = patience, 0
            if (array := arrays.get(words[site + Site.address.index])) is not None:
                room -= self._grant(site, array, room)

    def _grant(self, site: int, array: Array, room: float) -> int:
        """Give a site memory for an array's panels, if it can have any. Return how many bytes are new."""
        words, address, owner = self._words, array.ctypes.data, _owner(array)
        size, layout = words[site + Site.size.index], words[site + Site.layout.index]
        first = site + Site.addresses.index
        addresses = words[first : first + _ENTRIES]
        if owner is None or address in addresses or 0 not in addresses:
            return 0
        key = (address, layout) if layout else (address, self.address, site)
        grant, taken = _GRANTS.get(key), 0
        if grant is None or grant.owner() is not owner:
            if size > room:
                return 0
            try:
                grant, taken = _Grant(owner, size), size
            except MemoryError:
                return 0
        array.flags.writeable = owner.flags.writeable = False
        _GRANTS[key], entry = grant, addresses.index(0)
        self._entries[first + entry] = grant, _clearing(owner, words, first + entry)
        offer = ctypes.PYFUNCTYPE(None, *[ctypes.c_int64] * 4)(linker.address_of("tr_offer_panels"))
        offer(self.address + 8 * site, entry, address, grant.address)
        return taken
