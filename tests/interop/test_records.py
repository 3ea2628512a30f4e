"""Records, their parsing, saved datasets and `gfile` against TensorFlow's. Run by `make interop`."""

import os

import numpy as np
import pytest
from support import older_datasets, records
from support.records import plain

import tailrace
from tailrace._src.primitives.strings import kernels

tensorflow = pytest.importorskip("tensorflow")
MODULES = tailrace, tensorflow
BOTH_WAYS = pytest.mark.parametrize(("writer", "reader"), [MODULES, MODULES[::-1]], ids=["ours", "theirs"])
EXAMPLES, SEQUENCES = records.examples(tailrace, 12), records.sequence_examples(tailrace, 12)


def agree(program):
    ours, theirs = (program(tf) for tf in MODULES)
    assert ours == theirs


def outcome(function, *args):
    try:
        return function(*args)
    except Exception as error:
        return type(error).__name__


def test_messages_have_the_same_bytes():
    assert records.examples(tensorflow, 12) == EXAMPLES
    assert records.sequence_examples(tensorflow, 12) == SEQUENCES
    agree(lambda tf: str(tf.train.Example.FromString(EXAMPLES[0])))


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_files_have_the_same_bytes(compression, tmp_path):
    def written(tf):
        with tf.io.TFRecordWriter(path := str(tmp_path / tf.__name__), compression) as writer:
            for record in [b"", *EXAMPLES, b"x" * 600_000]:
                writer.write(record)
        contents = tf.io.decode_compressed(tf.io.read_file(path), compression).numpy()
        return contents, [plain(list(other.data.TFRecordDataset(path, compression))) for other in MODULES]

    agree(written)


PARSERS = {
    "example": (EXAMPLES, lambda tf, x: tf.io.parse_example(x, records.features(tf))),
    "partitions": (EXAMPLES, lambda tf, x: tf.io.parse_example(x, records.partitioned(tf))),
    "sequence": (
        SEQUENCES,
        lambda tf, x: (tf.io.parse_sequence_example if x.shape.rank else tf.io.parse_single_sequence_example)(
            x, records.fixed(tf) | records.varying(tf), records.lists(tf)
        ),
    ),
}


@pytest.mark.parametrize("least", [1, 10**9], ids=["kernels", "python"])
@pytest.mark.parametrize("name", PARSERS)
def test_parsing(name, least, monkeypatch):
    monkeypatch.setattr(kernels, "WORTH_COMPILING", 0)
    monkeypatch.setattr(kernels, "LEAST_FOR_KERNEL", least)
    messages, parse = PARSERS[name]
    for given in (messages, messages[:1], *messages[:6]):
        agree(lambda tf, given=given: plain(parse(tf, tf.constant(given, tf.string))))
    if name == "example":
        agree(lambda tf: plain(parse(tf, tf.constant([], tf.string))))


def test_partitions_in_lists():
    def parse(tf):
        wanted = {key: x for key, x in records.partitioned(tf).items() if key == "by lengths"}
        whole = tf.io.parse_sequence_example(SEQUENCES, None, wanted)[1]
        return plain([whole, tf.io.parse_single_sequence_example(SEQUENCES[0], None, wanted)[1]])

    agree(parse)


def test_damaged_messages_are_never_read_otherwise():
    rng, both = np.random.default_rng(0), 0
    wanted = [records.varying(tf) for tf in MODULES]
    for i in range(400):
        text = records.mutated(rng, EXAMPLES[i % len(EXAMPLES)])
        found = [outcome(tf.io.parse_example, [text], own) for tf, own in zip(MODULES, wanted)]
        if all(isinstance(x, dict) for x in found):
            both += 1
            assert plain(found[0]) == plain(found[1])
    assert both > 50


def test_errors():
    def attempts(tf):
        io = tf.io
        wanted = [
            {},
            {"pair": io.FixedLenFeature([3], tf.float32)},
            {"pair": io.FixedLenFeature([2], tf.int64)},
            {"pair": io.FixedLenFeature([None], tf.float32)},
            {"grid": io.FixedLenFeature([4], tf.int64)},
            {"ids": io.FixedLenFeature([], tf.int64, 0)},
            {"ids": io.FixedLenSequenceFeature([], tf.int64)},
            {"ids": io.FixedLenSequenceFeature([2], tf.int64, True)},
            {"ids": io.VarLenFeature(tf.string)},
            {"ids": tf.int64},
        ]
        found = [outcome(io.parse_example, EXAMPLES, x) for x in wanted]
        found += [outcome(io.parse_example, x, records.fixed(tf)) for x in (["junk"], [""], ["\n\x05\n"])]
        found.append(outcome(io.parse_single_example, EXAMPLES, records.fixed(tf)))
        for key, size in [("name", 1), ("pair", 1), ("words", 1)]:
            dense = io.FixedLenSequenceFeature([size], tf.float32 if key == "pair" else tf.string)
            found.append(outcome(io.parse_sequence_example, SEQUENCES, None, {key: dense}))
        return found

    agree(attempts)


@BOTH_WAYS
@pytest.mark.parametrize("name", PARSERS)
@pytest.mark.parametrize("shape", [[None], []])
def test_models_that_parse(writer, reader, name, shape, tmp_path):
    messages, parse = PARSERS[name]

    def serve(examples):
        results = writer.nest.flatten(parse(writer, examples), expand_composites=True)
        return {f"y{i}": y for i, y in enumerate(results)}

    root = writer.Module()
    root.serve = writer.function(serve, [writer.TensorSpec(shape, writer.string)])
    writer.saved_model.save(root, str(tmp_path), root.serve)
    given = messages if shape else messages[0]
    for tf in (reader, writer):
        loaded = tf.saved_model.load(str(tmp_path))
        found = loaded.signatures["serving_default"](examples=tf.constant(given))
        assert plain(found) == plain(root.serve(writer.constant(given)))


ARRAYS = [
    np.float32(1.5),
    np.arange(6).reshape(2, 3),
    np.zeros([0, 2], np.uint8),
    np.array([True, False]),
    np.array([1 + 2j, 3], np.complex64),
    np.array([0.5, 2], np.float16),
    np.array([[b"a\0"], [b""]], object),
]


@pytest.mark.parametrize("array", ARRAYS, ids=lambda x: x.dtype.name)
def test_tensors_as_messages(array):
    def forms(tf):
        text, proto = tf.io.serialize_tensor(array), tf.make_tensor_proto(array)
        back = tf.io.parse_tensor(text, tf.as_dtype(array.dtype))
        return plain([text, back, tf.constant(tf.make_ndarray(proto))]), proto.SerializeToString()

    agree(forms)


def test_shapes_of_protos_and_sparse_strings():
    calls = [([1, 2], None, [2, 2]), (7, "int64", [3]), ([1, 2], None, [1]), ([1], None, [2], True), ("a",)]
    agree(lambda tf: [outcome(lambda x=x: tf.make_tensor_proto(*x).SerializeToString()) for x in calls])
    agree(lambda tf: plain(tf.io.serialize_sparse(tf.sparse.from_dense([[0, 2], [3, 0]]))))
    texts = ["YQ", "YQ==", "YQ=", "Y", "YWI=", "a+b/", "-_-_", "", "====", "YQ==YQ=="]
    agree(lambda tf: [outcome(lambda x=x: tf.io.decode_base64(x).numpy()) for x in texts])


@BOTH_WAYS
@pytest.mark.parametrize("compression", [None, "GZIP"])
def test_saved_datasets(writer, reader, compression, tmp_path):
    def element(i):
        return {"n": i, "text": writer.strings.as_string([i, 10 * i])}, writer.ones([i % 3, 2])

    for count, shard_func in [(0, None), (20, None), (20, lambda x, _: x["n"] % 3)]:
        writer.data.Dataset.range(count).map(element).save(str(tmp_path), compression, shard_func)
        ours, theirs = (tf.data.Dataset.load(str(tmp_path), None, compression) for tf in (reader, writer))
        assert plain(list(ours)) == plain(list(theirs)) and len(ours) == count


def test_older_names_of_datasets():
    def pipelines(tf):
        older, numbers = tf.data.experimental, tf.data.Dataset.range(7)
        texts = tf.data.Dataset.from_tensor_slices(EXAMPLES).batch(5)
        rows = numbers.map(lambda n: tf.range(n))
        made = [
            older.Counter(3, 2, tf.int32).take(3),
            older.from_list([(1, "a"), (2, "b")]),
            older.from_list([[1], [2, 3]]),
            older.choose_from_datasets([numbers.take(1), numbers], numbers.map(lambda n: n % 2)),
            older.sample_from_datasets([numbers, numbers.skip(1)], [0.0, 1.0]),
            rows.apply(older.bucket_by_sequence_length(tf.size, [3], [2, 3])),
            numbers.apply(older.group_by_window(lambda n: n % 2, lambda _, x: x.batch(2), 2)),
            numbers.map(lambda n: 6 // n).apply(older.ignore_errors()),
            numbers.apply(older.prefetch_to_device("/cpu:0")),
            texts.apply(older.parse_example_dataset(records.fixed(tf))),
        ]
        return plain([*map(list, made), older.get_single_element(numbers.take(1))])

    agree(pipelines)


def test_resampling_specs_and_options():
    def facts(tf):
        pairs = tf.data.Dataset.range(40).map(lambda n: (n, tf.cast(n % 2, tf.int32)))
        kept = pairs.rejection_resample(lambda _, label: label, [0.5, 0.5], [0.5, 0.5], seed=1)
        spec = tf.data.IteratorSpec(pairs.element_spec)
        first = tf.function(lambda iterator: iterator.get_next(), [spec])(iter(pairs))
        groups = tf.data.ThreadingOptions(), tf.data.experimental.OptimizationOptions()
        settings = [{x: getattr(group, x) for x in dir(group) if x[0] != "_"} for group in groups]
        return plain([list(kept), first]), repr(spec), settings

    agree(facts)


def test_gfile(tmp_path, monkeypatch):
    def steps(tf):
        os.mkdir(folder := tmp_path / tf.__name__)
        monkeypatch.chdir(folder)
        gfile = tf.io.gfile

        def write(path, mode, text):
            with gfile.GFile(path, mode) as file:
                file.write(text)

        def read():
            with gfile.GFile("a/x.txt", "r") as file:
                found = [file.readline(), file.tell(), file.read(2), file.size(), file.mode, file.name]
                file.seek(-3, 2)
                return [*found, file.readlines(), file.read(), file.seekable()]

        calls = [
            (gfile.mkdir, "a/b"),
            (gfile.makedirs, "a/b"),
            (gfile.mkdir, "a"),
            (write, "a/x.txt", "w", "one\r\ntwo\n"),
            (write, "a/x.txt", "ab", b"three"),
            (write, "a/x.txt", "r", "no"),
            (write, "none/x.txt", "w", "no"),
            (read,),
            (gfile.GFile, "a/x.txt", "x"),
            (lambda: gfile.GFile("none").read(),),
            (lambda: gfile.GFile("a/y", "w").read(),),
            (lambda: list(gfile.GFile("a/x.txt", "rb")),),
            (gfile.copy, "a/x.txt", "a/b/y.txt"),
            (gfile.copy, "a/x.txt", "a/b/y.txt"),
            (gfile.copy, "none", "a/z"),
            (gfile.rename, "a/b/y.txt", "a/x.txt"),
            (gfile.rename, "a/b/y.txt", "a/b/.z.txt"),
            (lambda: sorted(gfile.glob(["a/*.txt", "a/*/*", "none*"])),),
            (lambda: gfile.GFile("a/[1]", "w").close(),),
            (lambda: [sorted(gfile.glob(pattern)) for pattern in ("a/[^x]*", r"a/\[1\]")],),
            (lambda: plain([tf.io.matching_files("a/*"), tf.io.matching_files(["none"])]),),
            (lambda: sorted(gfile.listdir("a")),),
            (gfile.listdir, "a/x.txt"),
            (lambda: list(gfile.walk("a", topdown=False)),),
            (lambda: [gfile.exists("a"), gfile.exists("b"), gfile.isdir("a"), gfile.isdir("a/x.txt")],),
            (lambda: (gfile.stat("a/x.txt").length, gfile.stat("a").is_directory),),
            (gfile.stat, "none"),
            (gfile.join, "ram://a", "b", "c"),
            (gfile.remove, "none"),
            (gfile.remove, "a"),
            (gfile.rmtree, "none"),
            (gfile.rmtree, "a"),
            (os.listdir,),
        ]
        return [outcome(*call) for call in calls]

    agree(steps)


def test_older_names(tmp_path):
    agree(lambda tf: older_datasets.outcomes(tf, tmp_path / tf.__name__))
