"""The step that multiplies matrices."""

from __future__ import annotations

from tailrace._src.native.codegen.driver import Driver, write
from tailrace._src.native.codegen.gemm import forms, kept  # noqa: F401 (it defines library functions)
from tailrace._src.native.codegen.gemm.blocks import Operands
from tailrace._src.native.codegen.gemm.epilogue import compile_epilogue
from tailrace._src.native.codegen.kernels import Argument, Launch
from tailrace._src.native.codegen.steps.launches import is_shared, run, set_arguments
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.plan import Gemm
from tailrace._src.native.jit.builder import I64
from tailrace._src.native.runtime import panels


@write.register
def _gemm(step: Gemm, d: Driver) -> None:
    d.make(step.writes())
    m, few = forms.elements(step.rows), forms.few_rows(step)
    epilogue = compile_epilogue(d.k.module, step.epilogue) if step.epilogue else None
    if not few:
        return _multiply(d, step, forms.choose_form(step, m), epilogue)
    with d.k.when(d.index(m) <= few) as otherwise:
        _multiply(d, step, forms.form_for_few(step, few), epilogue)
        otherwise()
        _multiply(d, step, forms.choose_form(step, m), epilogue)


def _multiply(d: Driver, step: Gemm, form: forms.Form, epilogue: Launch | None) -> None:
    null, k = ex.as_expr(0), d.k
    words = Operands.packed(
        a=(step.a, step.a_start), b=(step.b, step.b_start), c=(step.c, 0),
        m=ex.as_expr(forms.elements(step.rows)), bands=ex.as_expr(1), description=form.description,
        whole_tile=form.whole_tile, edge_tile=form.edge_tile, pack=form.pack,
        panels=null, epilogue=epilogue.name if epilogue else null,
    )  # fmt: skip
    arguments: list[tuple[int, Argument]] = [(i, x) for i, x in enumerate(words) if x is not None]
    count, work = Operands.WORDS, form.work
    if epilogue:
        arguments += [(count + word, what) for word, what in epilogue.arguments]
        count, work = count + epilogue.words, work + epilogue.work
    name = "tr_gemm_block" if form.is_one_block else "tr_gemm"
    kernel = Launch(name, arguments, count, form.units, work)
    # A snapshot of a variable may be a copy, whose address says nothing.
    if (weight := step.weight) and form.keeps_panels and weight.buffer.storage in ("cell", "outside"):
        sites = panels.sites_of(d.table)
        site, address = panels.Site.nth(sites.first, weight.site), d.pointer(weight.buffer).to(I64)
        if weight.steps:
            with k.when(k.call("tr_has_panels", I64, site, address).eq(0)):
                _compute_operand(d, step)
        k.call("tr_gemm_keep", None, operands := set_arguments(d, kernel), sites, site, address)
    else:
        _compute_operand(d, step)
        operands = set_arguments(d, kernel)
    if is_shared(work) and not form.is_one_block:
        with d.scope():
            d.symbols[bands := ex.symbol(True)] = k.call("tr_gemm_divide", I64, operands, d.index(form.units))
        kernel = kernel._replace(units=form.units * ex.as_index(bands))
    run(d, kernel, operands)


def _compute_operand(d: Driver, step: Gemm) -> None:
    for each in step.weight.steps if step.weight else ():
        with d.scope():
            write(each, d)
