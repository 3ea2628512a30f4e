"""`tf.debugging`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.debugging.assertions import Assert as Assert
    from tailrace._src.api.debugging.assertions import assert_all_finite as assert_all_finite
    from tailrace._src.api.debugging.assertions import assert_equal as assert_equal
    from tailrace._src.api.debugging.assertions import assert_greater as assert_greater
    from tailrace._src.api.debugging.assertions import assert_greater_equal as assert_greater_equal
    from tailrace._src.api.debugging.assertions import assert_integer as assert_integer
    from tailrace._src.api.debugging.assertions import assert_less as assert_less
    from tailrace._src.api.debugging.assertions import assert_less_equal as assert_less_equal
    from tailrace._src.api.debugging.assertions import assert_near as assert_near
    from tailrace._src.api.debugging.assertions import assert_negative as assert_negative
    from tailrace._src.api.debugging.assertions import assert_non_negative as assert_non_negative
    from tailrace._src.api.debugging.assertions import assert_non_positive as assert_non_positive
    from tailrace._src.api.debugging.assertions import assert_none_equal as assert_none_equal
    from tailrace._src.api.debugging.assertions import assert_positive as assert_positive
    from tailrace._src.api.debugging.assertions import assert_proper_iterable as assert_proper_iterable
    from tailrace._src.api.debugging.shapes import assert_rank as assert_rank
    from tailrace._src.api.debugging.shapes import assert_rank_at_least as assert_rank_at_least
    from tailrace._src.api.debugging.shapes import assert_rank_in as assert_rank_in
    from tailrace._src.api.debugging.assertions import assert_same_float_dtype as assert_same_float_dtype
    from tailrace._src.api.debugging.assertions import assert_scalar as assert_scalar
    from tailrace._src.api.debugging.shapes import assert_shapes as assert_shapes
    from tailrace._src.api.debugging.assertions import assert_type as assert_type
    from tailrace._src.api.debugging.assertions import check_numerics as check_numerics
    from tailrace._src.function.diagnostics.modes import compare_modes as compare_modes
    from tailrace._src.api.debugging.numerics import disable_check_numerics as disable_check_numerics
    from tailrace._src.core.tracebacks import disable_traceback_filtering as disable_traceback_filtering
    from tailrace._src.api.debugging.numerics import enable_check_numerics as enable_check_numerics
    from tailrace._src.core.tracebacks import enable_traceback_filtering as enable_traceback_filtering
    from tailrace._src.api.config import get_log_device_placement as get_log_device_placement
    from tailrace._src.api.debugging.assertions import is_numeric_tensor as is_numeric_tensor
    from tailrace._src.core.tracebacks import is_traceback_filtering_enabled as is_traceback_filtering_enabled
    from tailrace._src.api.config import set_log_device_placement as set_log_device_placement

_public.install(globals(), {
    "Assert": "api.debugging.assertions:Assert",
    "assert_all_finite": "api.debugging.assertions:assert_all_finite",
    "assert_equal": "api.debugging.assertions:assert_equal",
    "assert_greater": "api.debugging.assertions:assert_greater",
    "assert_greater_equal": "api.debugging.assertions:assert_greater_equal",
    "assert_integer": "api.debugging.assertions:assert_integer",
    "assert_less": "api.debugging.assertions:assert_less",
    "assert_less_equal": "api.debugging.assertions:assert_less_equal",
    "assert_near": "api.debugging.assertions:assert_near",
    "assert_negative": "api.debugging.assertions:assert_negative",
    "assert_non_negative": "api.debugging.assertions:assert_non_negative",
    "assert_non_positive": "api.debugging.assertions:assert_non_positive",
    "assert_none_equal": "api.debugging.assertions:assert_none_equal",
    "assert_positive": "api.debugging.assertions:assert_positive",
    "assert_proper_iterable": "api.debugging.assertions:assert_proper_iterable",
    "assert_rank": "api.debugging.shapes:assert_rank",
    "assert_rank_at_least": "api.debugging.shapes:assert_rank_at_least",
    "assert_rank_in": "api.debugging.shapes:assert_rank_in",
    "assert_same_float_dtype": "api.debugging.assertions:assert_same_float_dtype",
    "assert_scalar": "api.debugging.assertions:assert_scalar",
    "assert_shapes": "api.debugging.shapes:assert_shapes",
    "assert_type": "api.debugging.assertions:assert_type",
    "check_numerics": "api.debugging.assertions:check_numerics",
    "compare_modes": "function.diagnostics.modes:compare_modes",
    "disable_check_numerics": "api.debugging.numerics:disable_check_numerics",
    "disable_traceback_filtering": "core.tracebacks:disable_traceback_filtering",
    "enable_check_numerics": "api.debugging.numerics:enable_check_numerics",
    "enable_traceback_filtering": "core.tracebacks:enable_traceback_filtering",
    "get_log_device_placement": "api.config:get_log_device_placement",
    "is_numeric_tensor": "api.debugging.assertions:is_numeric_tensor",
    "is_traceback_filtering_enabled": "core.tracebacks:is_traceback_filtering_enabled",
    "set_log_device_placement": "api.config:set_log_device_placement",
})
