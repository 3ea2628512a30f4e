"""CSV text and files: as they should be, as people save them, and damaged."""

import csv
import gzip
import io
import random

import numpy as np
import pytest

import tailrace as tf
from tailrace._src.data import csv_files
from tailrace._src.primitives.strings import kernels
from tailrace._src.primitives.strings.csv import Dialect

Invalid = tf.errors.InvalidArgumentError
CsvDataset, make_csv_dataset = tf.data.experimental.CsvDataset, tf.data.experimental.make_csv_dataset
CLEAN = 'town,rain,days\nBodø,1.5,3\n"Mo, Rana",,4\n"a ""b""\nc",2e1,\n'
ROWS = [("Bodø".encode(), 1.5, 3), (b"Mo, Rana", 0.0, 4), (b'a "b"\nc', 20.0, 0)]


@pytest.fixture
def saved(tmp_path):
    def save(text):
        path = tmp_path / "table.csv"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return str(path)

    return save


def rows_of(dataset):
    return [tuple(x.numpy() for x in row) for row in dataset]


def with_defaults(path):
    return rows_of(CsvDataset(path, ["", 0.0, 0], header=True))


def inferring(path, **options):
    dataset = make_csv_dataset(path, 2, num_epochs=1, shuffle=False, **options)
    assert list(dataset.element_spec) == ["town", "rain", "days"]
    return rows_of(row.values() for row in dataset.unbatch())


@pytest.mark.parametrize("read", [with_defaults, inferring])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        "\ufeff" + CLEAN.replace("town", '"town"').replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN[:-1],
        "\n" + CLEAN.replace("3\n", "3\n\n,,\n") + ",,\n\n",
        CLEAN.replace("1.5,3", '"1.5"," 3"').replace(",,", ',"",'),
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_rows(read, text, saved):
    assert read(saved(text)) == ROWS


@pytest.mark.parametrize("read", [with_defaults, inferring])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace(",", ";"), "line 1: .* If ';' separates them"),
        (CLEAN.replace(",", "\t"), r"line 1: .* If '\\t' separates them"),
        ("Rain in 2020\n" + CLEAN, "line [12]: .*above"),
        ("Rain in 2020,,\n" + CLEAN, "line 1: 'Rain in 2020' looks like a title"),
        ("sep=,\n" + CLEAN, "line 1: 'sep=' looks like a title"),
        (CLEAN.encode("cp1252"), "line 2: The byte 0xf8 is not valid utf-8"),
        (CLEAN.encode("utf-16"), "line 1: .*UTF-16"),
        (gzip.compress(CLEAN.encode(), mtime=0), "line 1: The file is compressed"),
        (CLEAN.replace("1.5", '"1,5"'), "line 2: Field 1 is .*'1,5'"),
        (CLEAN + "x,1\n", "line 6: Expect 3 fields but have 2"),
        (CLEAN + 'x",1,2\n', "line 6: A quote"),
        (CLEAN + '"x,1,2\ny,1,2\n', "line 6: A quote"),
    ],
)
def test_a_file_that_could_be_misread_is_refused_by_line(read, text, message, saved):
    with pytest.raises(Invalid, match=f"table.csv, {message}"):
        read(saved(text))


@pytest.mark.parametrize("text", ["a\nb\n", "\ufeffa\r\nb\r\n", "a\rb\r", "\ufeffa\rb", "a\r\r\nb\r"])
def test_lines_as_people_save_them(text, saved):
    assert list(tf.data.TextLineDataset(saved(text)).as_numpy_iterator()) == [b"a", b"b"]


@pytest.mark.parametrize("text", [CLEAN.encode("utf-16"), gzip.compress(CLEAN.encode(), mtime=0)])
def test_a_file_that_is_not_lines_of_bytes_is_refused(text, saved):
    with pytest.raises(Invalid, match=r"table.csv, line 1: The file is (UTF-16|compressed)"):
        list(tf.data.TextLineDataset(saved(text)))


def test_lines_in_another_encoding(saved):
    lines = tf.data.TextLineDataset(saved("Bodø\nMo\n".encode("latin-1")))
    texts = lines.map(lambda line: tf.strings.unicode_transcode(line, "latin1", "UTF-8"))
    assert list(texts.as_numpy_iterator()) == ["Bodø".encode(), b"Mo"]


def test_options(saved):
    path = saved(gzip.compress(CLEAN.replace(",", ";").replace("; ", ", ").replace(";;", ";NA;").encode()))
    assert inferring(path, field_delim=";", na_value="NA", compression_type="GZIP") == ROWS
    assert inferring(saved(CLEAN.encode("cp1252")), encoding="cp1252")[0][0] == b"Bod\xf8"
    path = saved("1,2,3\n,,\n")
    assert rows_of(CsvDataset(path, [9, 8], exclude_cols=[1])) == [(1, 3), (9, 8)]
    assert rows_of(CsvDataset(path, [9], field_delim=tf.constant(","), select_cols=[1])) == [(2,), (9,)]
    with pytest.raises(Invalid, match="line 2: Field 0 is required"):
        list(CsvDataset(path, [tf.int32] * 3))


def test_inferred_types(saved):
    path = saved("a,b,c,d,e,f\n1,1,1,1,1,\n2,3000000000,2.5,1e300,x,\n")
    with pytest.warns(UserWarning, match="table.csv, line 3: Field 4 is 'x', so the numbers") as caught:
        features, label = make_csv_dataset(path, 2, label_name="c").element_spec
    assert [warning.filename for warning in caught] == [__file__]
    assert [x.dtype.name for x in features.values()] == ["int32", "int64", "float64", "string", "string"]
    assert label == tf.TensorSpec([2], tf.float32)


def test_only_the_bad_rows_are_ignored(saved):
    path = saved(b'a,b\n1,2\nx,2\n3\n4",5\n6,7\n\xff,1\n8,9\n"')
    assert rows_of(CsvDataset(path, [0, 0], header=True).ignore_errors()) == [(1, 2), (6, 7), (8, 9)]


@pytest.mark.parametrize("size", [5, 16, 64])
def test_bad_rows_are_dropped_whole_and_do_not_make_blocks_grow(size, saved, monkeypatch):
    monkeypatch.setattr(csv_files, "_BLOCK_BYTES", size)
    path = saved(b'a 5" disk, or two\nb,1\n\xff,2\n\0,3\n' * 40)
    assert rows_of(CsvDataset(path, ["", ""]).ignore_errors()) == [(b"b", b"1")] * 40
    blocks = csv_files.blocks(path, b"", Dialect(b",", True, b""), "utf-8")
    assert max(len(x.rows.text) for x in blocks if isinstance(x, csv_files.Block)) <= 64


def test_a_quote_that_is_never_closed_does_not_take_the_whole_file(saved, monkeypatch):
    monkeypatch.setattr(csv_files, "_BLOCK_BYTES", 16)
    monkeypatch.setattr(csv_files, "LONGEST_ROW", 100)
    with pytest.raises(Invalid, match="line 2: The row is longer than 100 bytes"):
        list(CsvDataset(saved('1\n"' + "2\n" * 500), [0]))


@pytest.mark.parametrize("work", [0, 10**9], ids=["kernels", "python"])
@pytest.mark.parametrize("delimiter", ",\te")
def test_what_python_s_csv_writes_is_read_back(delimiter, work, saved, monkeypatch):
    monkeypatch.setattr(kernels, "WORTH_COMPILING", work)
    monkeypatch.setattr(csv_files, "_BLOCK_BYTES", 700)
    rng, file = random.Random(1), io.StringIO()
    rows = [
        (
            rng.randint(-(2**62), 2**62),
            "".join(rng.choices('aeø ,"\n\t', k=rng.randrange(6))),
            rng.gauss(0, 1) * 10.0 ** rng.randint(-30, 30),
        )
        for _ in range(300)
    ]
    csv.writer(file, delimiter=delimiter).writerows(rows)
    defaults = [tf.int64, "", tf.float64]
    wanted = [(n, text.encode(), x) for n, text, x in rows]
    assert rows_of(CsvDataset(saved(file.getvalue()), defaults, field_delim=delimiter)) == wanted
    columns = tf.io.decode_csv(file.getvalue().split("\r\n")[:-1], defaults, delimiter)
    assert list(zip(*(x.numpy() for x in columns))) == wanted


def test_random_bytes_give_rows_or_a_clear_error(saved, monkeypatch):
    monkeypatch.setattr(csv_files, "_BLOCK_BYTES", 8)
    rng, parsed = random.Random(0), 0
    for _ in range(400):
        text = bytes(rng.choices(b'1111,,,""\n\r a\xff\0', k=rng.randrange(12)))
        try:
            fields = [x.numpy() for x in tf.io.decode_csv(text, ["", ""])]
        except Invalid as error:
            assert "Record 0" in str(error)
        else:
            parsed += 1
            if b"\r" not in text and b"\0" not in text:
                assert [[x.decode("latin-1") for x in fields]] == list(csv.reader([text.decode("latin-1")]))
        assert len(list(CsvDataset(saved(text), [0, ""]).ignore_errors())) <= len(text)
    assert parsed > 20


def test_decode_csv_in_a_map_and_in_any_shape():
    lines = ["\ufeff1,a\r", '2,"b\nc"', ",d"] * 20
    dataset = tf.data.Dataset.from_tensor_slices(lines).map(lambda x: tuple(tf.io.decode_csv(x, [-1.0, ""])))
    assert rows_of(dataset) == [(1.0, b"a"), (2.0, b"b\nc"), (-1.0, b"d")] * 20
    numbers, _ = tf.function(tf.io.decode_csv)(np.reshape(lines, [20, 3]), [[0], [""]])
    assert numbers.numpy().tolist() == [[1, 2, 0]] * 20
    assert tf.io.decode_csv(tf.constant([], tf.string), [0])[0].shape == (0,)
    with pytest.raises(Invalid, match=r"Record 0 .* A quote"):
        tf.io.decode_csv(['"a', 'b"'], [""])
