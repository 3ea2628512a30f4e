"""Linear operators against their dense matrices, compiled against eager, and as composite tensors."""

import numpy as np
import pytest
from support.linear_operators import DEFINITE, KINDS, comparable, noise, operators, questions

import tailrace as tf

Diag, Full = tf.linalg.LinearOperatorDiag, tf.linalg.LinearOperatorFullMatrix


def assert_close(got, want, name=""):
    np.testing.assert_allclose(
        np.asarray(got) + 0j, np.asarray(want) + 0j, atol=1e-8, strict=True, err_msg=name
    )


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
@pytest.mark.parametrize("kind", KINDS)
def test_each_method_agrees_with_the_dense_matrix(kind, dtype):
    operator = operators(tf, dtype, tf.Variable)[kind]()
    dense = operator.to_dense().numpy()
    rebuilt = tf.nest.map_structure(tf.identity, operator, expand_composites=True)
    assert type(rebuilt) is type(operator)
    for name, (ask, oracle) in questions(rebuilt, *dense.shape[-2:]).items():
        assert_close(comparable(name, ask()), oracle(dense), name)


@pytest.mark.parametrize("kind", ["block triangle", "kronecker", "toeplitz"])
def test_unknown_sizes_compile(kind):
    operator = operators(tf, np.float64, tf.constant)[kind]()
    x = noise(0, (operator.shape[-1], 2), np.float64)

    def work(operator):
        return operator.matmul(x, adjoint=True), operator.solve(x), operator.shape_tensor()

    compiled = tf.function(work, input_signature=[operator._type_spec._with_tensor_ranks_only()])
    for got, want in zip(compiled(operator), work(operator), strict=True):
        assert_close(got, want)


def test_an_unknown_size_of_one_does_not_broadcast():
    product = tf.function(lambda d: Diag(d).matvec([1.0, 2.0]), input_signature=[tf.TensorSpec([None])])
    assert product([3.0, 4.0]).numpy().tolist() == [3, 8]
    with pytest.raises(tf.errors.InvalidArgumentError, match="differ"):
        product([3.0])


def test_structure_is_kept():
    diag, tril = Diag([1.0, 2.0], **DEFINITE), tf.linalg.LinearOperatorLowerTriangular([[1.0, 9], [2, 3]])
    identity = tf.linalg.LinearOperatorIdentity(2)
    assert identity @ tril is tril and tril.H.H is tril and tril.inverse().inverse() is tril
    assert {type(x) for x in (diag @ diag, diag.inverse(), diag.cholesky(), diag.solve(diag))} == {Diag}
    assert type(diag.solve(tril)) is type(tril)
    for kind in (tf.linalg.LinearOperatorKronecker, tf.linalg.LinearOperatorBlockDiag):
        whole = kind([diag, diag])
        for derived in (whole @ whole, whole.inverse(), whole.cholesky()):
            assert type(derived) is kind and {type(x) for x in derived.operators} == {Diag}
    # Its dense matrix would take four terabytes.
    huge = tf.linalg.LinearOperatorKronecker([Diag(tf.fill([1000], 2.0))] * 2)
    assert np.all(huge.solvevec(tf.ones([10**6])) == 0.25)


def test_functions_of_linalg_take_operators():
    operator = operators(tf, np.complex128, tf.constant)["definite kronecker"]()
    dense, x = operator.to_dense(), tf.constant(noise(0, (2, 6, 6), np.complex128))
    calls = [
        *(
            tf.linalg.adjoint,
            tf.linalg.cholesky,
            tf.linalg.det,
            tf.linalg.diag_part,
            tf.linalg.inv,
            tf.linalg.trace,
        ),
        tf.linalg.logdet,
        lambda a: tf.linalg.diag_part(a, k=1),
        lambda a: tf.matmul(a, x, adjoint_b=True),
        lambda a: tf.matmul(x, a, adjoint_a=True),
        lambda a: x @ a,
        lambda a: tf.linalg.matvec(a, x[:, 0]),
        lambda a: tf.linalg.solve(a, x, adjoint=True),
    ]
    for call in calls:
        got = call(operator)
        assert_close(got.to_dense() if isinstance(got, tf.linalg.LinearOperator) else got, call(dense))


def test_blocks_give_blocks():
    operator = operators(tf, np.float64, tf.constant)["block triangle"]()
    x = noise(0, (2, 6), np.float64)
    for method in (operator.matvec, operator.solvevec):
        for adjoint in (False, True):
            blocks = method(tf.split(x, [2, 1, 3], -1), adjoint)
            assert_close(tf.concat(blocks, -1), method(x, adjoint))


def test_variables_are_read_at_each_use():
    variable = tf.Variable([1.0, 2.0])
    operator = tf.linalg.LinearOperatorLowRankUpdate(Diag(variable), [[1.0], [0.0]])
    assert (
        [id(v) for v in operator.variables] == [id(v) for v in operator.trainable_variables] == [id(variable)]
    )
    determinant = tf.function(lambda operator: operator.determinant())
    assert determinant(operator) == 4
    variable.assign([3.0, 5.0])
    with tf.GradientTape() as tape:
        value = determinant(operator)
    np.testing.assert_allclose([value, *tape.gradient(value, variable)], [20, 5, 4], 1e-6)


def test_operators_pass_through_loops_and_results():
    @tf.function
    def power(operator, count):
        result = operator
        for _ in tf.range(count - 1):
            result = result @ operator
        return result

    assert power(Diag([2.0, 3.0]), tf.constant(3)).diag.numpy().tolist() == [8, 27]


def test_a_subclass_needs_only_a_shape_and_a_product():
    class Reversal(tf.linalg.LinearOperator):
        def __init__(self):
            super().__init__(tf.float64, is_self_adjoint=True, parameters={})

        def _shape(self):
            return tf.TensorShape([3, 3])

        def _matmul(self, x, adjoint=False, adjoint_arg=False):
            return 2 * tf.reverse(tf.linalg.adjoint(x) if adjoint_arg else x, [-2])

    operator = Reversal()
    for name, (ask, oracle) in questions(operator, 3, 3).items():
        if name != "slice":
            assert_close(comparable(name, ask()), oracle(2 * np.eye(3)[::-1]), name)
    assert tf.function(lambda operator: operator.trace())(operator) == 2
    assert (operator.name, operator.parameters, operator.is_square) == ("Reversal", {}, True)


def test_shapes():
    operator = Full(tf.zeros([5, 2, 3]))
    assert (operator.batch_shape, operator.tensor_rank) == ([5], 3)
    assert (operator.range_dimension, operator.domain_dimension) == (2, 3)
    assert (operator.range_dimension_tensor(), operator.domain_dimension_tensor()) == (2, 3)
    assert operator.tensor_rank_tensor() == 3 and operator[1:3].batch_shape_tensor().numpy().tolist() == [2]
    assert tf.linalg.LinearOperatorKronecker([operator[:0], Diag([])]).matvec([]).shape == (0, 0)


@pytest.mark.parametrize("kind", [Diag, lambda d: Full(np.diag(d)), tf.linalg.LinearOperatorCirculant])
def test_assertions(kind):
    good = kind(np.complex64([1, 2]))
    good.assert_non_singular(), good.assert_positive_definite(), good.assert_self_adjoint()
    for values, method in ([1, 0], "non_singular"), ([1, -1], "positive_definite"), ([1, 1j], "self_adjoint"):
        with pytest.raises(tf.errors.InvalidArgumentError):
            getattr(kind(np.complex64(values)), f"assert_{method}")()


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (ValueError, lambda: Diag(1.0)),
        (ValueError, lambda: Diag([1.0], is_self_adjoint=False)),
        (ValueError, lambda: Diag([1.0]).matvec([1.0, 2.0])),
        (ValueError, lambda: Diag([1.0]).cholesky()),
        (ValueError, lambda: tf.linalg.LinearOperatorIdentity(-1)),
        (ValueError, lambda: tf.linalg.LinearOperatorPermutation([0, 0])),
        (ValueError, lambda: tf.linalg.LinearOperatorComposition([Diag([1.0]), Diag([1.0, 2.0])])),
        (TypeError, lambda: Diag([1.0]).matvec(tf.ones([1], tf.float64))),
        (NotImplementedError, lambda: Full([[1.0, 2.0]]).solvevec([1.0])),
        (NotImplementedError, lambda: Full([[1.0]]).eigvals()),
    ],
)
def test_refusals(error, call):
    with pytest.raises(error):
        call()


@pytest.mark.parametrize(("dtype", "wrap"), [(np.float64, tf.function), (np.complex128, lambda f: f)])
def test_conjugate_gradient(dtype, wrap):
    operator = operators(tf, dtype, tf.constant)["definite"]()
    rhs = noise(0, (2, 3), dtype) * [[1], [0]]
    solve = wrap(tf.linalg.experimental.conjugate_gradient)
    plain = solve(operator, tf.constant(rhs), tol=1e-10)
    helped = solve(operator, tf.constant(rhs), operator.inverse(), tf.ones([3], dtype))
    assert (plain.i, helped.i) == (3, 1)
    assert_close(plain.x, operator.solvevec(rhs))
    assert_close(helped.x, plain.x)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in ("identity", "zeros", "permutation")])
def test_gradients_agree_with_finite_differences(kind):
    def measure(step):
        def moved(x):
            # A multiple of a self-adjoint matrix is self-adjoint, which the hints may promise.
            return tf.convert_to_tensor(x) * tf.cast(tf.exp(step), x.dtype)

        operator = operators(tf, np.float64, moved)[kind]()
        x = noise(0, (operator.shape[-1], 2), np.float64)
        total = tf.reduce_sum(tf.sin(operator.matmul(x)))
        if operator.is_square:
            total += tf.reduce_sum(tf.atan(operator.solve(x))) + tf.reduce_sum(operator.log_abs_determinant())
        return total

    step = tf.constant(0.0, tf.float64)
    with tf.GradientTape() as tape:
        tape.watch(step)
        total = measure(step)
    slope = (measure(step + 1e-6) - measure(step - 1e-6)) / 2e-6
    np.testing.assert_allclose(tape.gradient(total, step), slope, 1e-5, 1e-6)


def test_a_function_follows_what_a_subclass_reads():
    class Multiple(tf.linalg.LinearOperator):
        factor = 2.0

        def _shape(self):
            return tf.TensorShape([2, 2])

        def _matmul(self, x, adjoint=False, adjoint_arg=False):
            return self.factor * x

    inner = Multiple(tf.float32)
    outer = tf.linalg.LinearOperatorBlockDiag([inner, tf.linalg.LinearOperatorDiag([1.0])])
    direct, held = tf.function(lambda: tf.matmul(inner, tf.eye(2))), tf.function(outer.to_dense)
    for inner.factor in 2.0, 5.0:
        assert direct()[0, 0] == held()[0, 0] == inner.factor
