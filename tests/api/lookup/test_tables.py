"""Lookup tables, against Python's dictionaries."""

import codecs
import copy
import pickle

import numpy as np
import pytest

import tailrace as tf

pytestmark = pytest.mark.filterwarnings("error")
Index = tf.lookup.TextFileIndex
modes = pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "compiled"])


def static(keys, values, default, **dtypes):
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values, **dtypes), default)


def as_dict(table):
    return dict(zip(*(x.numpy().tolist() for x in table.export())))


def from_file(path, contents, key=(tf.string, Index.WHOLE_LINE), value=(tf.int64, Index.LINE_NUMBER), **more):
    path.write_bytes(contents)
    return tf.lookup.StaticHashTable(tf.lookup.TextFileInitializer(path, *key, *value, **more), -1)


@modes
@pytest.mark.parametrize(
    "keys", [[], [7], [3, 4, 5], [9, -2, 4], [-(2**63), 0, 2**63 - 1], [2**63 - 1, 2**63 - 3]]
)
def test_integer_keys(wrap, keys):
    entries = {key: b"%d" % i for i, key in enumerate(keys)}
    table = static(keys, list(entries.values()), "none", key_dtype=tf.int64, value_dtype=tf.string)
    asked = [*keys, -(2**63), -3, 0, 3, 6, 7, 10, 2**63 - 2, 2**63 - 1]
    found = wrap(table.lookup)(tf.constant([asked], tf.int64))
    assert found.numpy().tolist() == [[entries.get(key, b"none") for key in asked]]


def test_integer_keys_need_no_python_in_a_graph():
    table = static([1, 10**6], [0.5, 2.0], -1.0)
    concrete = tf.function(table.lookup).get_concrete_function(tf.TensorSpec([None], tf.int32))
    assert "LookupTableFindV2" not in {node.op for node in concrete.graph.as_graph_def().node}
    assert concrete(tf.constant([10**6, 2])).numpy().tolist() == [2, -1]


@pytest.mark.parametrize("keys", [["a", "b"], [4, 9]])
def test_any_shape_of_keys(keys):
    table = static(keys, [1, 2], -1)
    anything = tf.function(table.lookup, input_signature=[tf.TensorSpec(None, table.key_dtype)])
    assert anything(keys[1]).numpy() == 2
    assert anything(tf.zeros([0, 3], table.key_dtype)).shape == (0, 3)
    rows = tf.constant([keys, keys[::-1]])
    assert tf.function(lambda: tf.vectorized_map(table.lookup, rows))().numpy().tolist() == [[1, 2], [2, 1]]
    dataset = tf.data.Dataset.from_tensor_slices(rows).map(table.lookup)
    assert [x.tolist() for x in dataset.as_numpy_iterator()] == [[1, 2], [2, 1]]


def test_a_table_that_a_function_computes_is_new_in_each_call():
    @tf.function
    def position(words, word):
        return static(words, tf.range(tf.size(words)), -1)[word]

    assert position(tf.constant(["a", "b"]), tf.constant("b")) == 1
    assert position(tf.constant(["b", "c"]), tf.constant("b")) == 0
    assert tf.function(lambda x: static(["a"], [5], -1)[x])(tf.constant("a")) == 5


def test_wrong_entries_and_keys_are_refused():
    assert as_dict(static(["a", "a"], [1, 1], -1)) == {b"a": 1}
    with pytest.raises(tf.errors.FailedPreconditionError, match="Key 3 has 1 and trying to add value 2"):
        static([3, 3], [1, 2], -1)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"Expected shape \[2\] for value, got \[1\]"):
        static(["a", "b"], [1], -1)
    with pytest.raises(TypeError, match="`keys` must be"):
        static([3], [1], -1).lookup(tf.constant([3], tf.int64))
    with pytest.raises(TypeError, match="string, int32 or int64"):
        static([0.5], [1], -1)
    with pytest.raises(ValueError, match="init_scope"):
        tf.function(lambda: tf.lookup.experimental.MutableHashTable(tf.string, tf.int32, 0).size())()


@modes
def test_other_words_fall_in_buckets_after_the_vocabulary(wrap):
    pairs = tf.lookup.KeyValueTensorInitializer([10, 20], [0, 1], tf.int64, tf.int64)
    table = tf.lookup.StaticVocabularyTable(pairs, 1000, lookup_key_dtype=tf.int32)
    bucket = int(tf.strings.to_hash_bucket_fast("30", 1000))
    assert wrap(table.lookup)(tf.constant([20, 30])).numpy().tolist() == [1, 2 + bucket]
    assert table.size() == 1002
    assert wrap(tf.lookup.StaticVocabularyTable(None, 1000).lookup)(tf.constant("30")) == bucket


@modes
def test_a_mutable_table_follows_a_dictionary(wrap):
    table, expected = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, [-1, -1]), {}

    @wrap
    def step(added, values, removed, asked):
        before = table.lookup(asked)
        table.insert(added, values)
        table.remove(removed)
        return before, table.lookup(asked), table.size()

    rng = np.random.default_rng(0)
    for _ in range(30):
        added, removed, asked = rng.integers(20, size=(3, 6))
        values = rng.random((6, 2), np.float32)
        before = [expected.get(key, [-1, -1]) for key in asked]
        expected.update(zip(added.tolist(), values.tolist()))
        expected = {key: value for key, value in expected.items() if key not in removed}
        found = [x.numpy().tolist() for x in step(added, values, removed, asked)]
        assert found == [before, [expected.get(key, [-1, -1]) for key in asked], len(expected)]
    assert (
        as_dict(table)
        == as_dict(copy.deepcopy(table))
        == as_dict(pickle.loads(pickle.dumps(table)))
        == expected
    )


def test_tables_tell_their_types():
    pairs = tf.lookup.KeyValueTensorInitializer(["a"], [0], value_dtype=tf.int64)
    fixed, mutable = (
        tf.lookup.StaticHashTable(pairs, -1),
        tf.lookup.experimental.MutableHashTable("string", "int64", 0),
    )
    for table in (fixed, mutable, tf.lookup.StaticVocabularyTable(pairs, 1)):
        assert (table.key_dtype, table.value_dtype) == (tf.string, tf.int64)
    assert (fixed.default_value.dtype, fixed.default_value) == (tf.int64, -1)


def test_ragged_and_sparse_keys_keep_their_structure():
    table, rows = static(["a"], [1], -1), tf.ragged.constant([[["a", "b"], []], [["a"]]])
    assert tf.function(table.lookup)(rows).to_list() == [[[1, -1], []], [[1]]]
    assert tf.sparse.to_dense(table[rows[0].to_sparse()]).numpy().tolist() == [[1, -1], [0, 0]]


def test_defaults_for_each_key():
    table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int32, 0)
    table.insert("a", 1)
    assert table.lookup([["a", "b"]], [[7, 8]]).numpy().tolist() == [[1, 8]]
    with pytest.raises(tf.errors.InvalidArgumentError, match="for default value"):
        table.lookup(["a", "b"], [7, 8, 9])


def test_loops_see_their_own_changes_and_have_gradients():
    counts, weights = (
        tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, 0),
        static(["a"], [3.0], 1.0),
    )

    @tf.function
    def tally(rows, x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            total = 0.0
            for row in rows:
                for word in row:
                    counts.insert(word, counts[word] + 1)
                    if word != "":
                        total += x * weights[word] * counts[word]
        return tape.gradient(total, x)

    assert tally(tf.constant([["a", "b"], ["a", ""]]), tf.constant(1.0)) == 3 + 1 + 6
    assert as_dict(counts) == {b"a": 2, b"b": 1, b"": 1}


@pytest.mark.parametrize("start", [b"", codecs.BOM_UTF8])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("endings", [0, 1, 3])
def test_vocabulary_files_as_editors_save_them(tmp_path, start, newline, endings):
    words = ["größe", " ", "two words"]
    table = from_file(tmp_path / "words", start + (newline.join(words) + newline * endings).encode())
    assert as_dict(table) == {word.encode(): i for i, word in enumerate(words)}


def test_columns_sizes_and_offsets(tmp_path):
    path = tmp_path / "words"
    assert as_dict(from_file(path, b"1,a,.5\n2,b,3", (tf.int64, 0), (tf.float32, 2), delimiter=",")) == {
        1: 0.5,
        2: 3,
    }
    assert as_dict(from_file(path, b"a\nb\n\nc", vocab_size=2, value_index_offset=4)) == {b"a": 4, b"b": 5}


@pytest.mark.parametrize(
    ("contents", "options", "problem"),
    [
        (b"a\n\nb", {}, "words, line 2: empty line"),
        (b"a\nb\na", {}, "Key b'a' has 0 and trying to add value 2, in .*words"),
        ("a\nb".encode("utf-16"), {}, "words, line 1: The file is UTF-16"),
        (b"\n", {}, "words is empty"),
        (b"a", {"vocab_size": 2}, "expected 2 but got 1"),
        (b"a\t1\nb 2", {"value": (tf.int64, 1)}, "words, line 2: expected at least 2 columns"),
        (
            b"a\t1\nb\t2\nc\tx\nd\t4",
            {"value": (tf.int64, 1)},
            "words, line 3: the field b'x' is not a valid int64",
        ),
    ],
)
def test_a_bad_file_is_named_with_its_line(tmp_path, contents, options, problem):
    with pytest.raises(tf.errors.OpError, match=problem):
        from_file(tmp_path / "words", contents, **options)
