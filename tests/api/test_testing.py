"""`tf.test`, with which users write their own suites."""

import os
import sys
import types

import numpy as np
import pytest
from support.assertions import FAILING, PASSING, jacobians, outcomes

import tailrace as tf


def test_assertions_pass_and_fail():
    assert outcomes(tf) == [True] * len(PASSING) + [False] * len(FAILING)


def test_jacobians():
    wanted = [[[0, 4], [0, 4], [2, 0]]] * 2 + [[[[2, -4], [4, 2]]]] * 2
    for found, values in zip(jacobians(tf), wanted, strict=True):
        np.testing.assert_allclose(found, values)


def test_a_wrong_gradient_shows():
    wrong = tf.custom_gradient(lambda x: (x * 2, lambda g: g * 3))
    assert np.ravel(tf.test.compute_gradient(wrong, [1.0])).tolist() == [3, 2]


class UsersTest(tf.test.TestCase):
    """pytest collects this as it would a user's."""

    def test_a_failure_says_where(self):
        with self.assertRaisesRegex(AssertionError, r"(?s)at \['w'\]: 1 of 2 .*\[1\]: 2.0 and 3.0 : why"):
            self.assertAllClose({"w": tf.Variable([1.0, 2.0])}, {"w": [1.0, 3.0]}, msg="why")

    def test_evaluate(self):
        found = self.evaluate({"a": tf.Variable(2), "b": None, "c": tf.sparse.from_dense([0, 5])})
        assert (type(found["a"]), found["b"], found["c"].values.tolist()) == (np.int32, None, [5])

    def test_errors(self):
        with self.assertRaisesOpError("had NaN"):
            tf.debugging.check_numerics(np.nan, "")
        with self.assertRaisesRegex(AssertionError, "does not match"), self.assertRaisesOpError("had Inf"):
            tf.debugging.check_numerics(np.nan, "")

    def test_temporary_files_go_afterwards(self):
        file = self.create_tempdir("a").create_file("b/c.txt", "né")
        assert tf.io.read_file(file.full_path) == "né" == file.read_text()
        assert self.create_tempfile(content=b"\0").read_bytes() == b"\0"
        with pytest.raises(ValueError, match="outside"):
            self.create_tempfile("../escaped")
        folder = self.get_temp_dir()
        self.doCleanups()
        assert not os.path.exists(folder)


def test_main_runs_the_scripts_tests(monkeypatch, capsys):
    script = types.ModuleType("__main__")
    script.UsersTest = UsersTest
    monkeypatch.setitem(sys.modules, "__main__", script)
    with pytest.raises(SystemExit) as caught:
        tf.test.main(["script", "-k", "evaluate"])
    assert not caught.value.code and "Ran 1 test" in capsys.readouterr().err
