"""Finds the panels that are kept for a weight, and fills them the first time. See `runtime/panels.py`."""

from __future__ import annotations

from tailrace._src.native.codegen.gemm.blocks import Operands, located
from tailrace._src.native.codegen.kernels import divided
from tailrace._src.native.jit import linker
from tailrace._src.native.jit.builder import I64, PTR, IRModule
from tailrace._src.native.runtime import panels
from tailrace._src.native.runtime.panels import BEING_FILLED, EMPTY, READY, Panels, Site, Sites


def _define(module: IRModule) -> None:
    panels.define_entries(module)
    # A kernel that fills `panels` from `b`. A unit is a block's width of one matrix.
    with module.function("tr_gemm_fill", None, Operands, I64, I64) as k:
        operands, begin, end = k.parameters
        d, k.is_cold = operands.description, True
        with k.loop(begin, end) as unit, k.loop(0, d.far_steps) as far, k.loop(0, d.outer) as i:
            batch, block = divided(k, unit, divided(k, d.n + d.block_width - 1, d.block_width)[0])
            first = block * d.block_width
            start = located(k, d.at(d.batch_axes, I64), batch)[1] + located(k, d.at(d.far_axes, I64), far)[1]
            corner = batch * d.whole_matrix + divided(k, first, d.width)[0] * d.whole_panel
            target = operands.panels.at(corner + (far * d.outer + i) * d.inner * d.packed_row)
            source = operands.b.at(start + i * d.b_outer + first * d.b_column)
            sizes = d.inner, k.min(d.block_width, d.n - first), d.pack_stride, d.whole_panel, d.width
            k.call(operands.pack, None, target, source, *sizes)

    # Sets `panels`, if the site has them for the weight at this address.
    with module.function("tr_gemm_keep", None, Operands, Sites, Site, I64) as k:
        operands, sites, site, address = k.parameters
        d, found = operands.description, Panels(k.call("tr_find_panels", PTR, site, address))
        with k.when(found.eq(0)):
            site.address, site.size, site.layout = address, d.kept_bytes, d.layout
            site.misses_left = left = site.misses_left - 1
            with k.when(left <= 0):
                sites.is_due = 1
            k.ret()
        state = Panels.state.address(found)
        with k.when(k.atomic_load(state).ne(READY), rare=True):
            before = k.atomic("max", state, BEING_FILLED)
            k.return_if(before.eq(BEING_FILLED))
            with k.when(before.eq(EMPTY)):
                operands.panels = found.data
                k.call("tr_parallel", None, k.address("tr_gemm_fill"), operands, d.kept_blocks, d.kept_bytes)
                k.publish(state, READY)
        operands.panels, site.hits = found.data, site.hits + 1


linker.library(_define, "tr_gemm_keep", "tr_has_panels", "tr_offer_panels")
