"""`tf.test.TestCase`, which runs under unittest and pytest."""

from __future__ import annotations

import contextlib
import functools
import random
import re
import tempfile
import unittest
from collections.abc import Callable, Iterator, Sequence, Sized
from pathlib import Path
from typing import Any

import numpy as np

from tailrace._src.api.numpy.promotion import as_dtype
from tailrace._src.api.random.seeds import set_seed
from tailrace._src.api.testing.comparing import are_equal, as_array, differences, evaluated, failures, within
from tailrace._src.api.testing.scratch import TempDir, TempFile
from tailrace._src.core import nest
from tailrace._src.core.errors import OpError
from tailrace._src.core.tensor import Array

# unittest and pytest leave the frames of such a module out of a failure.
__unittest = __tracebackhide__ = True
# TensorFlow's, so that a test gets the same numbers from Python and NumPy.
_SEED = 87654321


class TestCase(unittest.TestCase):
    """A unit test with assertions about tensors, a temporary folder, and seeded random numbers."""

    def setUp(self) -> None:
        """Seed Python's, NumPy's and the library's random numbers."""
        super().setUp()
        random.seed(_SEED)
        np.random.seed(_SEED)
        set_seed(_SEED)

    def evaluate(self, tensors: Any) -> Any:
        """Return NumPy's values for the tensors in a nest, or in what a function returns."""
        return evaluated(tensors() if callable(tensors) else tensors)

    @functools.cached_property
    def _scratch_folder(self) -> TempDir:
        return TempDir(Path(self.enterContext(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))))

    def get_temp_dir(self) -> str:
        """Return the path of this test's own folder, which is removed afterwards."""
        return self._scratch_folder.full_path

    def create_tempdir(self, name: str | None = None, cleanup: Any = None) -> TempDir:
        """Make a folder inside that of the test. It is removed afterwards, whatever `cleanup` is."""
        return self._scratch_folder.mkdir(name)

    def create_tempfile(
        self,
        file_path: str | None = None,
        content: str | bytes | None = None,
        mode: str = "w",
        encoding: str = "utf8",
        errors: str = "strict",
        cleanup: Any = None,
    ) -> TempFile:
        """Make a file inside the test's folder. It is removed afterwards, whatever `cleanup` is."""
        return self._scratch_folder.create_file(file_path, content, mode, encoding, errors)

    def _insist(self, holds: Any, problem: str, msg: Any = None) -> None:
        if not holds:
            self.fail(problem if msg is None else f"{problem} : {msg}")

    def _assert_matching(self, a: Any, b: Any, matches: Callable[[Array, Array], Any], msg: Any) -> None:
        found = list(differences(a, b, matches))
        self._insist(not found, "\n".join(found), msg)

    def assertAllClose(self, a: Any, b: Any, rtol: Any = 1e-6, atol: Any = 1e-6, msg: Any = None) -> None:
        """Two nests have the same shapes, and `abs(a - b) <= atol + rtol * abs(b)`."""
        self._assert_matching(a, b, within(rtol, atol), msg)

    def assertAllCloseAccordingToType(
        self,
        a: Any,
        b: Any,
        rtol: Any = 1e-6,
        atol: Any = 1e-6,
        float_rtol: Any = 1e-6,
        float_atol: Any = 1e-6,
        half_rtol: Any = 1e-3,
        half_atol: Any = 1e-3,
        bfloat16_rtol: Any = 1e-2,
        bfloat16_atol: Any = 1e-2,
        msg: Any = None,
    ) -> None:
        """Like `assertAllClose`, with the widest of the tolerances for the dtypes that occur."""
        allowed = {
            "float32": (float_rtol, float_atol),
            "complex64": (float_rtol, float_atol),
            "float16": (half_rtol, half_atol),
            "bfloat16": (bfloat16_rtol, bfloat16_atol),
        }
        names = {x.dtype.name for x in nest.flatten(evaluated([a, b])) if hasattr(x, "dtype")}
        for name in names & allowed.keys():
            rtol, atol = max(rtol, allowed[name][0]), max(atol, allowed[name][1])
        self.assertAllClose(a, b, rtol, atol, msg)

    def assertNotAllClose(self, a: Any, b: Any, rtol: Any = 1e-6, atol: Any = 1e-6, msg: Any = None) -> None:
        """`assertAllClose` would fail."""
        self._insist(any(differences(a, b, within(rtol, atol))), "The two values are close everywhere.", msg)

    def assertAllEqual(self, a: Any, b: Any, msg: Any = None) -> None:
        """Two nests have the same shapes and elements."""
        self._assert_matching(a, b, are_equal, msg)

    def assertNotAllEqual(self, a: Any, b: Any, msg: Any = None) -> None:
        """`assertAllEqual` would fail."""
        self._insist(any(differences(a, b, are_equal)), "The two values are equal everywhere.", msg)

    def _assert_each(self, a: Any, test: Callable[[Array, Any], Any], bound: Any, words: str) -> None:
        x, limit = as_array(a), evaluated(bound)
        holds = test(x, limit)
        if not np.all(holds):
            self.fail(
                f"Not every element is {words} {limit}: {failures(holds, np.broadcast_to(x, holds.shape))}"
            )

    def assertAllGreater(self, a: Any, comparison_target: Any) -> None:
        """Every element is above a number."""
        self._assert_each(a, np.greater, comparison_target, "greater than")

    def assertAllGreaterEqual(self, a: Any, comparison_target: Any) -> None:
        """Every element is at least a number."""
        self._assert_each(a, np.greater_equal, comparison_target, "greater than or equal to")

    def assertAllLess(self, a: Any, comparison_target: Any) -> None:
        """Every element is below a number."""
        self._assert_each(a, np.less, comparison_target, "less than")

    def assertAllLessEqual(self, a: Any, comparison_target: Any) -> None:
        """Every element is at most a number."""
        self._assert_each(a, np.less_equal, comparison_target, "less than or equal to")

    def assertAllInRange(
        self,
        target: Any,
        lower_bound: Any,
        upper_bound: Any,
        open_lower_bound: bool = False,
        open_upper_bound: bool = False,
    ) -> None:
        """Every element is between two bounds. An open one is left out of the range."""
        (self.assertAllGreater if open_lower_bound else self.assertAllGreaterEqual)(target, lower_bound)
        (self.assertAllLess if open_upper_bound else self.assertAllLessEqual)(target, upper_bound)

    def assertAllInSet(self, target: Any, expected_set: Any) -> None:
        """Every element is one of some values."""
        self._assert_each(target, np.isin, as_array(list(expected_set)), "among")

    def assertNear(self, f1: Any, f2: Any, err: float, msg: Any = None) -> None:
        """Two numbers differ by at most `err`."""
        x, y = float(f1), float(f2)
        self._insist(x == y or abs(x - y) <= err, f"{x} and {y} differ by more than {err}.", msg)

    def assertArrayNear(self, farray1: Any, farray2: Any, err: float, msg: Any = None) -> None:
        """`assertNear` holds along two sequences of one length."""
        self.assertEqual(len(farray1), len(farray2), msg)
        for x, y in zip(farray1, farray2):
            self.assertNear(x, y, err, msg)

    def assertNDArrayNear(self, ndarray1: Any, ndarray2: Any, err: float, msg: Any = None) -> None:
        """The Euclidean distance between two arrays is below `err`."""
        distance = np.linalg.norm(as_array(ndarray1) - as_array(ndarray2))
        self._insist(distance < err, f"The distance between the arrays is {distance}, not below {err}.", msg)

    def assertShapeEqual(self, input_a: Any, input_b: Any, msg: Any = None) -> None:
        """Two tensors or arrays have one shape."""
        if not hasattr(input_a, "shape") or not hasattr(input_b, "shape"):
            raise TypeError(f"Only tensors and arrays have shapes, not {type(input_a)} and {type(input_b)}.")
        self.assertEqual(tuple(input_a.shape), tuple(input_b.shape), msg)

    def assertDTypeEqual(self, target: Any, expected_dtype: Any) -> None:
        """A tensor or array has this dtype."""
        found = target.dtype if hasattr(target, "dtype") else np.asarray(evaluated(target)).dtype
        self.assertEqual(as_dtype(found), as_dtype(expected_dtype))

    def assertLen(self, container: Sized, expected_len: int, msg: Any = None) -> None:
        """A container has this length."""
        problem = f"{container!r:.200} has length {len(container)}, not {expected_len}."
        self._insist(len(container) == expected_len, problem, msg)

    def assertEmpty(self, container: Sized, msg: Any = None) -> None:
        """A container has nothing in it."""
        self.assertLen(container, 0, msg)

    def assertNotEmpty(self, container: Sized, msg: Any = None) -> None:
        """A container has something in it."""
        self._insist(len(container), f"{container!r} is empty.", msg)

    def assertBetween(self, value: Any, minv: Any, maxv: Any, msg: Any = None) -> None:
        """`minv <= value <= maxv`."""
        self._insist(minv <= value <= maxv, f"{value} is not between {minv} and {maxv}.", msg)

    def assertStartsWith(self, actual: Any, expected_start: Any, msg: Any = None) -> None:
        """Text starts with other text."""
        self._insist(
            actual.startswith(expected_start), f"{actual!r} does not start with {expected_start!r}.", msg
        )

    def assertEndsWith(self, actual: Any, expected_end: Any, msg: Any = None) -> None:
        """Text ends with other text."""
        self._insist(actual.endswith(expected_end), f"{actual!r} does not end with {expected_end!r}.", msg)

    def assertSameElements(self, expected_seq: Any, actual_seq: Any, msg: Any = None) -> None:
        """Two collections have the same elements, in any order and however often."""
        first, second = list(expected_seq), list(actual_seq)
        odd = [x for x in first if x not in second] + [x for x in second if x not in first]
        self._insist(not odd, f"Only one of the two has {odd!r:.200}.", msg)

    def assertContainsSubset(self, expected_subset: Any, actual_set: Any, msg: Any = None) -> None:
        """One collection has all the elements of another."""
        missing = set(expected_subset) - set(actual_set)
        self._insist(not missing, f"{missing!r:.200} is missing.", msg)

    def assertSequenceAlmostEqual(
        self, expected_seq: Any, actual_seq: Any, places: Any = None, msg: Any = None, delta: Any = None
    ) -> None:
        """`assertAlmostEqual` holds along two sequences of one length."""
        self.assertEqual(len(expected_seq), len(actual_seq), msg)
        for x, y in zip(expected_seq, actual_seq):
            self.assertAlmostEqual(x, y, places, msg, delta)

    @contextlib.contextmanager
    def assertRaisesWithPredicateMatch(
        self, exception_type: Any, expected_err_re_or_predicate: Any
    ) -> Iterator[None]:
        """The block raises an error in whose text a pattern is found, or that a function accepts."""
        with self.assertRaises(exception_type) as caught:
            yield
        wanted, error = expected_err_re_or_predicate, caught.exception
        is_expected = wanted(error) if callable(wanted) else re.search(wanted, str(error))
        self._insist(is_expected, f"The error does not match {wanted!r}: {error}")

    def assertRaisesOpError(self, expected_err_re_or_predicate: Any) -> Any:
        """Like `assertRaisesWithPredicateMatch`, for any of `tf.errors`."""
        return self.assertRaisesWithPredicateMatch(OpError, expected_err_re_or_predicate)


def main(argv: Sequence[str] | None = None) -> None:
    """Run the tests of the script, and exit."""
    unittest.main(argv=None if argv is None else list(argv))


EXPORTS = {"TestCase": "test.TestCase", "main": "test.main"}
