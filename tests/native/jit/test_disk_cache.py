"""Machine code on disk: it is found again, and nothing that happens to it gives a wrong result."""

import os

import pytest
from support.plans import output_of, start_script

import tailrace as tf
from tailrace._src.native import pipeline
from tailrace._src.native.jit import cache, compiler, fingerprint

_SCRIPT = """
    from tailrace._src.native.jit import compiler

    compiled, compile_all = [], compiler.compile_all
    compiler.compile_all = lambda texts: compiled.append(texts) or compile_all(texts)
    a, b = tf.Variable(tf.ones([40, 40])), tf.Variable(tf.ones([40]))

    @tf.function(input_signature=[tf.TensorSpec([None, 40]), tf.TensorSpec([], tf.int32)])
    def f(x, n):
        with tf.GradientTape() as tape:
            y, z, rows = x, x, []
            for i in tf.range(n):
                if i % 2 == 0:
                    y, z = (z @ a + b) % 3, y
                rows.append(y * z)
            loss = tf.reduce_sum(tf.stack(rows))
        for variable, gradient in zip([a, b], tape.gradient(loss, [a, b])):
            variable.assign_sub(gradient)
        return loss + a[0, 0] + b[0]

    print(f(tf.ones([3, 40]), 3).numpy(), len(compiled))
"""


@pytest.fixture
def compilations(tmp_path, monkeypatch):
    """Use an empty cache, and return a function that runs a new graph and says how often it compiled."""
    texts, compile_all = [], compiler.compile_all

    def run():
        texts.clear()
        assert tf.function(lambda x: x * 3 + 1)(tf.ones(50)).numpy().tolist() == [4] * 50
        return len(texts)

    run()
    monkeypatch.setenv("TAILRACE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(compiler, "compile_all", lambda some: texts.append(some) or compile_all(some))
    return run


def test_processes_fill_the_cache_together_and_a_new_one_compiles_nothing(tmp_path):
    def start(seed):
        return start_script(tmp_path, _SCRIPT, TAILRACE_CACHE_DIR=str(tmp_path), PYTHONHASHSEED=str(seed))

    first = [output_of(process).split() for process in [start(1), start(2)]]
    assert first[0][0] == first[1][0] and int(first[0][1]) + int(first[1][1]) > 0
    assert output_of(start(3)).split() == [first[0][0], "0"]
    assert not list(tmp_path.glob("code/*.*"))


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:200] + bytes([b[200] ^ 1]) + b[201:]]
)
def test_a_damaged_entry_is_replaced(damage, compilations, tmp_path):
    assert (compilations(), compilations()) == (1, 0)
    for entry in tmp_path.glob("code/*"):
        entry.write_bytes(damage(entry.read_bytes()))
    assert (compilations(), compilations()) == (1, 0)


def test_a_known_graph_is_not_lowered_again_and_keeps_its_own_constants_and_lines(monkeypatch):
    def picker(table):
        return tf.function(lambda i: tf.gather(table, i) + tf.constant([2.0, 3.0, 4.0]))

    assert picker(tf.range(5000.0))(tf.constant(7)).numpy().tolist() == [9, 10, 11]
    monkeypatch.setattr(pipeline, "generate", None)
    again = picker(-tf.range(5000.0))
    assert again(tf.constant(7)).numpy().tolist() == [-5, -4, -3]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"(?s)index 5000 is not in.*tf.gather\(table"):
        again(tf.constant(5000))


def test_an_entry_under_another_key_is_not_used(compilations, tmp_path):
    cache.store("ab", [b"code"])
    (tmp_path / "code/ab").rename(tmp_path / "code/cd")
    assert not cache.load("cd")


def test_a_cache_that_cannot_be_made_only_costs_compiles(compilations, tmp_path):
    (tmp_path / "code").write_text("a file")
    assert (compilations(), compilations()) == (1, 1)


def test_a_write_that_fails_leaves_nothing_behind(compilations, tmp_path):
    compilations()
    entries = sorted(tmp_path.glob("code/*"))
    for entry in entries:
        entry.unlink()
        entry.mkdir()
    assert (compilations(), compilations()) == (1, 1)
    assert sorted(tmp_path.glob("code/*")) == entries


@pytest.mark.skipif(not hasattr(os, "geteuid"), reason="needs POSIX permissions")
def test_a_folder_that_others_can_write_is_not_used(compilations, tmp_path):
    compilations()
    (tmp_path / "code").chmod(0o777)
    assert compilations() == 1


def test_the_entries_used_longest_ago_make_room(compilations, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "LIMIT_BYTES", 3500)
    for age, key in enumerate("abc"):
        cache.store(key, [bytes(1000)])
        os.utime(tmp_path / "code" / key, (age, age))
    assert cache.load("a") == [bytes(1000)]
    cache.store("d", [bytes(1000)])
    assert sorted(path.name for path in tmp_path.glob("code/*")) == ["a", "c", "d"]


def test_an_edit_to_a_file_at_any_depth_changes_the_compiler_s_version(tmp_path):
    source = tmp_path / "native" / "codegen" / "math" / "new.py"
    source.parent.mkdir(parents=True)
    source.write_text("a = 1")
    before = sorted(fingerprint._sources(str(tmp_path)))
    source.write_text("a = 22")
    assert len(before) == 1 and sorted(fingerprint._sources(str(tmp_path))) != before
