"""TFRecord files, and parsing what they hold. tests/interop compares both with TensorFlow."""

import gzip
import itertools
import pickle
import struct
import tracemalloc

import numpy as np
import pytest
from support import records
from support.records import plain

import tailrace as tf
from tailrace._src.core.checksums import masked_crc
from tailrace._src.primitives.strings import codings, kernels, wire

EXAMPLES, SEQUENCES = records.examples(tf, 40), records.sequence_examples(tf, 12)


def written(path, items, options=None):
    with tf.io.TFRecordWriter(path, options) as writer:
        for item in items:
            writer.write(item)
    return path


@pytest.fixture
def use_kernels(monkeypatch):
    monkeypatch.setattr(kernels, "WORTH_COMPILING", 0)
    return lambda wanted: monkeypatch.setattr(kernels, "LEAST_FOR_KERNEL", 1 if wanted else 10**18)


@pytest.mark.parametrize("compression", [None, "GZIP", "ZLIB"])
def test_records_come_back(compression, tmp_path):
    items = [b"", *EXAMPLES, np.random.default_rng(0).bytes(700_000), b"last"]
    path = written(tmp_path / "a", items, tf.io.TFRecordOptions(compression, compression_level=1))
    assert list(tf.data.TFRecordDataset([path, path], compression).as_numpy_iterator()) == items * 2


def test_a_writer_flushes_and_closes(tmp_path):
    writer = tf.io.TFRecordWriter(path := tmp_path / "a")
    writer.write("é")
    writer.flush()
    assert list(tf.data.TFRecordDataset(path)) == ["é".encode()]
    with pytest.raises(TypeError, match="SerializeToString"):
        writer.write(tf.train.Example())
    writer.close()
    with pytest.raises(tf.errors.FailedPreconditionError, match="closed"):
        writer.write(b"")
    with pytest.raises(ValueError, match="gzip"):
        tf.io.TFRecordOptions("gzip")


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_damage_gives_the_records_before_it_and_an_error(compression, tmp_path):
    rng, items = np.random.default_rng(0), [b"one", b"", b"three" * 9, b"four"]
    data = written(path := tmp_path / "a", items, compression).read_bytes()
    dataset, failures = tf.data.TFRecordDataset(path, compression), 0
    for _ in range(150):
        path.write_bytes(records.mutated(rng, data))
        found = []
        try:
            found.extend(dataset.as_numpy_iterator())
        except tf.errors.DataLossError as error:
            failures += str(path) in str(error)
        assert found == items[: len(found)]
    assert failures > 80


def test_errors_name_their_cause(tmp_path):
    length = struct.pack("<Q", 2**40)
    whole = written(path := tmp_path / "a", [b"one", b"two"]).read_bytes()
    for data, cause in [
        (length + struct.pack("<I", masked_crc(length)), "the limit is 2,147,483,648"),
        (gzip.compress(whole), "compression_type='GZIP'"),
        (whole[:-1], "truncated record at 19"),
        (whole.replace(b"two", b"too"), "corrupted record at 19"),
    ]:
        path.write_bytes(data)
        with pytest.raises(tf.errors.DataLossError, match=cause):
            list(tf.data.TFRecordDataset(path))


def test_memory_is_flat(tmp_path):
    def peak(count):
        path = written(tmp_path / "a", itertools.repeat(bytes(2000), count), "GZIP")
        tracemalloc.start()
        assert sum(1 for _ in tf.data.TFRecordDataset(path, "GZIP").batch(50)) == count // 50
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(5000) < 1.5 * peak(500)


def test_an_iterator_goes_on_from_a_checkpoint(tmp_path):
    dataset = tf.data.TFRecordDataset(written(tmp_path / "a", EXAMPLES, "ZLIB"), "ZLIB").shuffle(8)
    dataset = dataset.map(lambda x: tf.io.parse_single_example(x, records.fixed(tf))).batch(3)
    first, second = iter(dataset), iter(dataset)
    next(first)
    tf.train.Checkpoint(it=second).read(tf.train.Checkpoint(it=first).write(tmp_path / "place"))
    assert plain(list(second)) == plain(list(first))


def test_messages_can_be_pickled():
    lists = tf.train.FeatureLists(feature_list={"a": tf.train.FeatureList(feature=[tf.train.Feature()])})
    features = {
        "b": tf.train.Feature(bytes_list=tf.train.BytesList(value=[b"x"])),
        "f": tf.train.Feature(float_list=tf.train.FloatList(value=np.float32([0.5]))),
        "i": tf.train.Feature(int64_list=tf.train.Int64List(value=[tf.constant(3)])),
    }
    example = tf.train.SequenceExample(context=tf.train.Features(feature=features), feature_lists=lists)
    copy = tf.train.Example()
    copy.ParseFromString(pickle.loads(pickle.dumps(example)).SerializeToString())
    assert copy.features == example.context and copy.features.feature["i"].WhichOneof("kind") == "int64_list"


def test_values_are_those_that_protobuf_reads():
    parsed = tf.io.parse_example(tf.constant(EXAMPLES), records.features(tf) | records.partitioned(tf))
    for i, text in enumerate(EXAMPLES):
        own = tf.train.Example.FromString(text).features.feature
        assert parsed["pair"][i].numpy().tolist() == own["pair"].float_list.value
        assert parsed["ids"].to_list()[i] == own["ids"].int64_list.value
        assert parsed["grid"][i].numpy().ravel().tolist() == (own["grid"].int64_list.value or [1, 2, 3, 4])
        assert list(map(len, parsed["by lengths"].to_list()[i])) == own["lengths"].int64_list.value
    for key in ("by limits", "by starts", "by splits", "by rows"):
        assert parsed[key].to_list() == parsed["by lengths"].to_list()
    wrong = tf.io.RaggedFeature(tf.int64, "doubled", [tf.io.RaggedFeature.RowLengths("lengths")])
    with pytest.raises(tf.errors.InvalidArgumentError, match="partitions of the feature 'x'"):
        tf.io.parse_example(EXAMPLES, {"x": wrong})


@pytest.mark.parametrize("field", [wire.FEATURES, wire.FEATURE_LISTS])
def test_the_kernels_agree_with_python_on_any_bytes(field):
    rng, accepted = np.random.default_rng(field), 0
    parser = wire.Parser(
        [b"pair", b"words", b"ids", b""], [wire.FLOATS, wire.BYTES, wire.INTEGERS, wire.BYTES], field
    )

    def described(columns):
        return [
            [x is None or x.tolist() if x is None or x.dtype == object else x.tobytes() for x in column]
            for column in columns
        ]

    def small(text):
        example = tf.train.SequenceExample.FromString(text)
        for table in (example.context.feature, example.feature_lists.feature_list):
            for key in set(table) - {"pair", "words", "ids", "all"}:
                del table[key]
        return example.SerializeToString(deterministic=True)

    texts = list(map(small, SEQUENCES))
    # Numbers need not be packed.
    texts.append(
        b"\n\x1d\n\x0d\n\x03ids\x12\x06\x1a\x04\x08\x01\x08\x02\n\x0c\n\x04pair\x12\x04\x12\x02\n\x00"
    )
    assert described(parser._in_kernels(np.array(texts, object))) == described(
        parser._in_python(np.array(texts, object))
    )
    for i in range(1500):
        messages = np.array([records.mutated(rng, texts[i % len(texts)])], object)
        try:
            expected = described(parser._in_python(messages))
        except tf.errors.InvalidArgumentError:
            expected = None
        if (found := parser._in_kernels(messages)) is not None:
            accepted += 1
            assert described(found) == expected
    assert accepted > 100


def test_damaged_messages_give_only_clear_errors():
    rng, failures = np.random.default_rng(0), 0
    texts = [tf.io.serialize_tensor(x).numpy() for x in ([[1, 2], [3, 4]], 5, np.zeros([0], np.int32))]
    for i in range(120):
        for parse, good in [
            (lambda x: tf.io.parse_example([x], records.features(tf) | records.partitioned(tf)), EXAMPLES),
            (lambda x: tf.io.parse_sequence_example([x], None, records.lists(tf)), SEQUENCES),
            (lambda x: tf.io.parse_tensor(x, tf.int32), texts),
        ]:
            try:
                parse(records.mutated(rng, good[i % len(good)]))
            except tf.errors.InvalidArgumentError:
                failures += 1
    assert 100 < failures < 360


def one_example(record):
    return tf.io.parse_single_example(record, records.features(tf))


def one_sequence(record):
    return tf.io.parse_single_sequence_example(record, records.fixed(tf), records.lists(tf))


def with_more_work(record):
    found = one_example(record)
    return tf.reduce_sum(found["ids"] % 7) + found["grid"], tf.strings.length(record)


@pytest.mark.parametrize(
    ("parse", "messages"), [(one_example, EXAMPLES), (one_sequence, SEQUENCES), (with_more_work, EXAMPLES)]
)
def test_a_map_parses_many_at_once_with_errors_in_their_places(
    parse, messages, tmp_path, use_kernels, monkeypatch
):
    use_kernels(False)
    expected = [plain(parse(tf.constant(x))) for x in messages]
    use_kernels(True)
    sizes, call = [], wire.Parser.__call__
    monkeypatch.setattr(wire.Parser, "__call__", lambda self, xs: sizes.append(len(xs)) or call(self, xs))
    assert plain(list(tf.data.TFRecordDataset(written(tmp_path / "a", messages)).map(parse))) == expected
    assert len(sizes) <= 2
    elements = iter(
        tf.data.TFRecordDataset(written(tmp_path / "b", [*messages[:5], b"bad", *messages[5:]])).map(parse)
    )
    assert plain([next(elements) for _ in range(5)]) == expected[:5]
    with pytest.raises(tf.errors.InvalidArgumentError, match="Could not parse example input"):
        next(elements)
    assert plain(list(elements)) == expected[5:]


def test_small_batches_are_parsed_together_and_fail_alone(tmp_path, monkeypatch):
    def parse(number, texts):
        return (
            number,
            tf.io.parse_example(texts, records.features(tf)),
            tf.io.parse_sequence_example(texts, None, records.lists(tf)),
        )

    def batches(messages):
        return (
            tf.data.TFRecordDataset(written(tmp_path / "a", messages))
            .map(lambda x: (tf.strings.length(x), x))
            .batch(5)
        )

    expected = [plain(parse(*batch)) for batch in batches(SEQUENCES * 4)]
    sizes, call = [], wire.Parser.__call__
    monkeypatch.setattr(wire.Parser, "__call__", lambda self, xs: sizes.append(len(xs)) or call(self, xs))
    assert plain(list(batches(SEQUENCES * 4).map(parse))) == expected and max(sizes) > 5
    damaged = [*SEQUENCES[:7], b"bad", *(SEQUENCES * 4)[8:]]
    assert plain(list(batches(damaged).map(parse).ignore_errors())) == expected[:1] + expected[2:]


def test_tensors_of_any_rank_in_records(tmp_path):
    arrays = [np.float32([1, 2]), np.float32([[3], [4]]), np.float32([5])] * 3
    texts = tf.data.TFRecordDataset(
        written(tmp_path / "a", [tf.io.serialize_tensor(x).numpy() for x in arrays])
    )
    assert plain(list(texts.map(lambda x: tf.io.parse_tensor(x, tf.float32)))) == plain(
        list(map(tf.constant, arrays))
    )
    pairs = texts.map(lambda x: tf.reshape(tf.io.parse_tensor(x, tf.float32), [2]) + 1).ignore_errors()
    assert [x.numpy().tolist() for x in pairs] == [[2, 3], [4, 5]] * 3
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"(?s)Type mismatch.*tf\.int32"):
        list(texts.map(lambda x: tf.io.parse_tensor(x, tf.int32)))


def test_a_model_that_parses_is_saved_as_operations_too(tmp_path):
    def serve(texts):
        results = (
            tf.io.parse_example(texts, records.features(tf)),
            tf.io.parse_sequence_example(texts, None, records.lists(tf)),
        )
        return tf.nest.flatten(results, expand_composites=True)

    root = tf.Module()
    root.serve = tf.function(serve, [tf.TensorSpec([None], tf.string)])
    tf.saved_model.save(root, tmp_path)
    expected = plain(serve(tf.constant(SEQUENCES)))
    assert plain(tf.saved_model.load(tmp_path).serve(SEQUENCES)) == expected
    tf.io.gfile.rmtree(tmp_path / "assets.extra")
    assert plain(tf.saved_model.load(tmp_path).serve(SEQUENCES)) == expected


def test_tensors_as_strings(monkeypatch):
    proto = tf.make_tensor_proto([1, 2], tf.int64, [2, 2])
    assert tf.make_ndarray(proto).tolist() == [[1, 2], [2, 2]]
    parts = tf.io.serialize_sparse(tf.sparse.from_dense([0.0, 3.0]))
    assert tf.io.parse_tensor(parts[1], tf.float32) == [3.0]
    with pytest.raises(tf.errors.InvalidArgumentError, match="Type mismatch"):
        tf.io.parse_tensor(parts[1], tf.int32)
    packed = gzip.compress(bytes(100))
    assert tf.io.decode_compressed(packed, "GZIP") == bytes(100)
    with pytest.raises(tf.errors.DataLossError, match="cut short"):
        tf.io.decode_compressed(packed[:-3], "GZIP")
    monkeypatch.setattr(codings, "MOST_INFLATED_BYTES", 99)
    with pytest.raises(tf.errors.ResourceExhaustedError, match="over 99 bytes"):
        tf.io.decode_compressed(packed, "GZIP")
