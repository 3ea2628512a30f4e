"""Settings for the whole suite."""

import signal
import tempfile

import pytest


def pytest_configure(config):
    # A graph that does not compile is a failure, unless a test expects the warning.
    config.addinivalue_line("filterwarnings", "error::tailrace.FallbackWarning")
    # Set before any test module is imported, so that the user's own cache is neither read nor written.
    cache, patch = tempfile.TemporaryDirectory(prefix="tailrace-tests-"), pytest.MonkeyPatch()
    patch.setenv("TAILRACE_CACHE_DIR", cache.name)
    patch.setenv("TAILRACE_VERIFY", "1")
    # Eager mode is the oracle of most tests, so it stays on NumPy. Those of its kernels switch them on.
    patch.setenv("TAILRACE_EAGER_KERNELS", "0")
    # A shell starts a background job with Ctrl-C ignored, and the tests that send it would wait for ever.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    config.add_cleanup(cache.cleanup)
    config.add_cleanup(patch.undo)
