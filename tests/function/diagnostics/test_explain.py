"""`fn.explain`. Nothing here depends on how long anything takes."""

import base64
import html.parser
import linecache
import re
import shutil
import xml.etree.ElementTree

import numpy as np
import pytest

import tailrace as tf
from tailrace._src.native.ir import plan
from tailrace._src.native.pipeline import generate
from tailrace._src.native.profile import counters


def code(source):
    return linecache.getline(source.file, source.line).strip()


def test_a_fused_kernel_is_shared_among_its_lines():
    @tf.function
    def softmax(x):
        doubled = x * 2
        powers = tf.exp(doubled)
        total = tf.reduce_sum(powers, 1, keepdims=True)
        return powers / total

    report = softmax.explain(tf.ones([256, 256]))
    kernel = report.kernels[0]
    assert (kernel.extents, kernel.operations, kernel.calls) == (
        (256, 256),
        ("Mul", "Exp", "Sum", "RealDiv"),
        1,
    )
    assert [code(line.source).split()[0] for line in report.lines][:2] == ["powers", "return"]
    assert len(report.lines) == 4
    assert sum(line.share for line in report.lines) == pytest.approx(1)
    assert "softmax(x: TensorSpec(shape=(256, 256)" in str(report)
    assert re.search(r"% +test_explain.py:\d+ +powers = tf.exp\(doubled\)", str(report))


def test_nests_that_fusion_merges_keep_their_lines():
    @tf.function
    def f(x):
        shared = tf.sin(x)
        return shared + 1, shared * x

    (kernel,) = [k for k in f.explain(tf.ones([4096])).kernels if k.kind == "loops"]
    assert kernel.operations == ("Sin", "AddV2", "Mul")
    assert [code(source) for source in kernel.sources] == [
        "shared = tf.sin(x)",
        "return shared + 1, shared * x",
    ]


def test_each_pass_is_counted_and_kernels_count_their_calls():
    @tf.function(input_signature=[tf.TensorSpec([None, 40]), tf.TensorSpec([40, 40])])
    def f(x, w):
        _unused = tf.cos(x)
        for _ in tf.range(7):
            x = tf.sin(x @ tf.exp(w)) * tf.sqrt(tf.constant(2.0)) + tf.tanh(x) * tf.tanh(x)
        return x

    report = f.explain(np.ones([9, 40], np.float32), np.zeros([40, 40], np.float32))
    dead, _, folded, merged, hoisted = report.passes
    assert all(each.after < each.before for each in (dead, folded, merged))
    assert hoisted.in_loops == merged.in_loops - 1
    assert [a.after for a in report.passes[:-1]] == [b.before for b in report.passes[1:]]
    calls = {kernel.operations: (kernel.calls, kernel.extents) for kernel in report.kernels}
    assert (calls["MatMul",], calls["Exp",]) == ((7, (None, 40, 40)), (1, (40, 40)))
    assert tf.config.optimizer.get_experimental_options()["constant_folding"]


def test_loops_that_run_side_by_side_are_each_counted():
    @tf.function
    def f(a, b):
        for _ in tf.range(3):
            a = tf.sin(a)
        for _ in tf.range(5):
            b = tf.cos(b)
        return a, b

    calls = {k.operations: k.calls for k in f.explain(tf.ones([256]), tf.ones([256])).kernels}
    assert (calls["Sin",], calls["Cos",]) == (3, 5)


def test_counters_do_not_change_where_values_are_kept():
    w = tf.Variable(tf.ones([100]))
    closure = (
        tf.function(lambda: w.assign(w * 2, read_value=False)).get_concrete_function()._trace.program.closure
    )
    for probe in (None, counters._Instruments()):
        (write,) = [s for s in generate(closure.graph, probe).plan.block.walk() if isinstance(s, plan.Assign)]
        assert write.source.home is write.cell


@pytest.mark.parametrize("with_callback", [False, True])
def test_it_leaves_no_mark(tmp_path, capsys, with_callback):
    class Model(tf.Module):
        def __init__(self):
            self.w, self.other, self.calls = tf.Variable(tf.ones([100])), tf.Variable(0.0), []
            self.items, self.rng = iter(tf.data.Dataset.range(3)), tf.random.Generator.from_seed(1)

        def note(self):
            self.calls.append(float(self.w[0]))
            self.other.assign_add(1.0)

        @tf.function
        def step(self, given):
            self.w.assign_add(tf.ones([100]))
            given.assign_add(1)
            tf.print(self.w)
            tf.summary.scalar("w", self.w[0], 0)
            tf.io.write_file(str(tmp_path / "file"), "text")
            if with_callback:
                tf.py_function(self.note, [], [])
            return self.w[0] + self.rng.normal([]) + tf.random.normal([]), next(self.items), given + 0

    def first_step(explains):
        tf.random.set_seed(5)
        model, given = Model(), tf.Variable(0)
        if explains:
            with tf.summary.create_file_writer(tmp_path / "logs").as_default():
                (log,) = (tmp_path / "logs").iterdir()
                size = log.stat().st_size
                assert model.step.explain(given).lines
            assert (log.stat().st_size, capsys.readouterr().err) == (size, "")
            assert not (tmp_path / "file").exists()
            assert (model.calls, float(model.other)) == ([2.0] if with_callback else [], 0)
        return [y.numpy() for y in model.step(given)]

    assert first_step(True) == first_step(False)


def test_a_graph_that_cannot_be_compiled_says_why():
    @tf.function
    def f(x, n):
        for _ in tf.range(n):
            x = tf.sin(x)
        return tf.cond(n > 0, lambda: x, lambda: x[None])

    report = f.explain(tf.ones([2]), tf.constant(3))
    assert "It is interpreted, because the rank" in str(report)
    assert [k.calls for k in report.kernels if k.operations == ("Sin",)] == [3]


def test_errors():
    f = tf.function(lambda x, i: tf.gather(x, i))
    with pytest.raises(tf.errors.InvalidArgumentError, match="test_explain"):
        f.explain(tf.ones([2]), tf.constant(5))
    with pytest.raises(RuntimeError, match="outside any"):
        tf.function(lambda: f.explain(tf.ones([2]), 0))()


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("has_graphviz", [False, True])
def test_the_page_stands_alone_and_escapes_the_users_text(tmp_path, monkeypatch, has_graphviz):
    if not has_graphviz:
        monkeypatch.setenv("PATH", str(tmp_path))
    elif not shutil.which("dot"):
        pytest.skip("Graphviz is not installed")
    path, names = tmp_path / '<b>"&lt;\\N.py', {"tf": tf}
    path.write_text("def f(x, note):\n    return tf.exp(x)  # <script>alert(1)</script>\n")
    exec(compile(path.read_text(), path, "exec"), names)
    report = tf.function(names["f"]).explain(tf.ones([512]), "</title><iframe>")
    report.save(tmp_path / "f.html")
    page = Page((tmp_path / "f.html").read_text("utf-8"))
    assert page.tags.isdisjoint({"b", "script", "iframe"})
    assert all(text in page.text for text in (path.name, "<script>alert(1)", "</title><iframe>"))
    assert report._repr_html_() in report.html()
    assert (len(page.links), "Install Graphviz" in page.text) == (has_graphviz, not has_graphviz)
    for link in page.links:
        picture = xml.etree.ElementTree.fromstring(
            base64.b64decode(link.removeprefix("data:image/svg+xml;base64,"))
        )
        assert path.name in "".join(picture.itertext())


def test_the_summary_tells_of_a_variable_without_a_fixed_rank():
    def summary(shape):
        v = tf.Variable([1.0, 2.0], shape=shape)

        @tf.function
        def halve(n):
            for _ in tf.range(n):
                tf.debugging.assert_positive(n)
                v.assign(v / 2)

        return str(halve.explain(tf.constant(10))).partition("\n\n")[0]

    assert all(summary(shape).endswith("It runs as native code.") for shape in ([2], [None]))
    assert re.search(
        "calls Python 10 times.*\n.*variable whose rank is not fixed", summary(tf.TensorShape(None))
    )


def test_the_summary_tells_of_an_unknown_rank():
    @tf.function
    def wrap(x, n):
        for _ in tf.range(n):
            x = x[None]
        return x

    assert "whose rank is known only when" in str(wrap.explain(tf.ones(2), tf.constant(3)))
