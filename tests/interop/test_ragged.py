"""Ragged tensors, extension types and optionals against TensorFlow's. Run by `make interop`."""

import pytest
from fuzz import value_programs
from support import composite_programs
from support import ragged_programs as programs

import tailrace

tensorflow = pytest.importorskip("tensorflow")


@pytest.mark.parametrize("expression", programs.EXPRESSIONS)
def test_eager_and_compiled_results(expression):
    ours, theirs = (programs.evaluate(tf, expression, programs.inputs(tf)) for tf in (tailrace, tensorflow))
    programs.assert_same(ours, theirs)
    compiled = tailrace.function(
        lambda x: programs.evaluate(tailrace, expression, x), programs.signature(tailrace), autograph=False
    )
    programs.assert_same(compiled(programs.inputs(tailrace)), theirs)


@pytest.mark.parametrize("seed", range(30))
def test_random_chains(seed):
    program = value_programs.show(seed)
    ours, theirs = (value_programs.argument(tf, program, 0) for tf in (tailrace, tensorflow))
    for step in program.steps:
        try:
            theirs = value_programs.evaluate(tensorflow, [step], theirs)
        except (ValueError, TypeError, tensorflow.errors.OpError):
            # We take more than TensorFlow does.
            return
        ours = value_programs.evaluate(tailrace, [step], ours)
        programs.assert_same(value_programs.parts(ours), value_programs.parts(theirs), step)


@pytest.mark.parametrize("program", composite_programs.PROGRAMS, ids=lambda program: program.__name__)
def test_programs(program):
    assert composite_programs.plain(program(tailrace)) == composite_programs.plain(program(tensorflow))


@pytest.mark.parametrize(("writer", "reader"), [(tailrace, tensorflow), (tensorflow, tailrace)])
def test_saved_models(writer, reader, tmp_path):
    # TensorFlow computes the products and the text with variants, which we do not read.
    lines = [line for line in programs.EXPRESSIONS[::4] if "matmul" not in line and "format" not in line]
    lines += ["tf.ragged.cross_hashed([i, s[:, None], w.to_sparse()], 7)", "tf.strings.bytes_split(s)"]
    model = writer.Module()
    model.run = writer.function(
        lambda x: [programs.evaluate(writer, line, x) for line in lines],
        programs.signature(writer),
        autograph=False,
    )
    writer.saved_model.save(model, str(tmp_path), signatures={})
    found = reader.saved_model.load(str(tmp_path)).run(programs.inputs(reader))
    for line, result in zip(lines, found, strict=True):
        programs.assert_same(result, programs.evaluate(writer, line, programs.inputs(writer)), line)


def test_a_signature_returns_ragged_and_sparse_tensors(tmp_path):
    def outputs(tf, texts):
        words = tf.strings.split(texts)
        return {"words": words, "count": tf.size(words), "entries": words.to_sparse()}

    model, texts = tailrace.Module(), ["a b", "", "c"]
    model.run = tailrace.function(lambda x: outputs(tailrace, x), [tailrace.TensorSpec([None], "string")])
    tailrace.saved_model.save(model, str(tmp_path))
    wanted = outputs(tensorflow, texts)
    for tf in (tailrace, tensorflow):
        found = tf.saved_model.load(str(tmp_path)).signatures["serving_default"](tf.constant(texts))
        for name, y in wanted.items():
            programs.assert_same(value_programs.parts(found[name]), value_programs.parts(y))
    v1 = tensorflow.compat.v1
    with v1.Session(graph=tensorflow.Graph()) as session:
        signature = v1.saved_model.load(session, ["serve"], str(tmp_path)).signature_def["serving_default"]
        fetches = {
            name: v1.saved_model.get_tensor_from_tensor_info(x) for name, x in signature.outputs.items()
        }
        served = session.run(fetches, {signature.inputs["x"].name: texts})
    assert served["words"].to_list() == wanted["words"].to_list()
    assert served["entries"].indices.tolist() == [[0, 0], [0, 1], [2, 0]]


@pytest.mark.parametrize(("writer", "reader"), [(tailrace, tensorflow), (tensorflow, tailrace)])
def test_saved_extension_types(writer, reader, tmp_path):
    name = f"tests.from_{writer.__name__}"
    masked, model = composite_programs.masked_class(writer, name), writer.Module()
    model.make = writer.function(lambda x: masked(x, x > 0), [writer.TensorSpec([None])])
    model.flip = writer.function(lambda x: masked(-x.values, x.mask), [masked.Spec([None])])
    writer.saved_model.save(model, str(tmp_path), signatures={})
    loaded = reader.saved_model.load(str(tmp_path))
    anonymous = loaded.flip(loaded.make(reader.constant([1.0, -2.0])))
    assert composite_programs.plain([anonymous.values, anonymous.unit]) == [[-1.0, 2.0], "mm"]
    own = composite_programs.masked_class(reader, name)
    assert isinstance(reader.saved_model.load(str(tmp_path)).flip(own([1.0], [True])), own)
