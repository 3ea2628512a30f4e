"""The step that multiplies matrices."""

from __future__ import annotations

from tailrace._src.native.codegen.driver import Driver, write
from tailrace._src.native.codegen.gemm import forms
from tailrace._src.native.codegen.gemm.blocks import Operands
from tailrace._src.native.codegen.gemm.epilogue import compile_epilogue
from tailrace._src.native.codegen.kernels import Argument, Launch
from tailrace._src.native.codegen.steps.launches import launch
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.expr import Index
from tailrace._src.native.ir.plan import Gemm


@write.register
def _gemm(step: Gemm, d: Driver) -> None:
    d.make(step.writes())
    m, few = forms.elements(step.rows), forms.few_rows(step)
    epilogue = compile_epilogue(d.k.module, step.epilogue) if step.epilogue else None
    if not few:
        return _multiply(d, step, m, epilogue)
    with d.k.when(d.index(m) <= few) as otherwise:
        _multiply(d, step, few if step.columns.b != 1 else 1, epilogue)
        otherwise()
        _multiply(d, step, m, epilogue)


def _multiply(d: Driver, step: Gemm, rows: Index, epilogue: Launch | None) -> None:
    form, null = forms.choose_form(step, rows), ex.as_expr(0)
    words = Operands.packed(
        a=(step.a, step.a_start), b=(step.b, step.b_start), c=(step.c, 0),
        m=ex.as_expr(forms.elements(step.rows)), description=form.description,
        whole_tile=form.whole_tile, edge_tile=form.edge_tile, pack=form.pack,
        panels=null, epilogue=epilogue.name if epilogue else null,
    )  # fmt: skip
    arguments: list[tuple[int, Argument]] = [(i, x) for i, x in enumerate(words) if x is not None]
    count, work = Operands.WORDS, form.work
    if epilogue:
        arguments += [(count + word, what) for word, what in epilogue.arguments]
        count, work = count + epilogue.words, work + epilogue.work
    launch(d, Launch("tr_gemm", arguments, count, form.units, work))
