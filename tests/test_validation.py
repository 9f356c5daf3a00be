"""The checks of single parameters refuse by name, also what scikit-learn's would let through."""

from functools import partial

import numpy as np
import pytest

from skstructest._validation import check_count, check_coverage, check_flag, check_positive

count, positive, flag = (
    partial(check, "size") for check in (check_count, check_positive, check_flag)
)


@pytest.mark.parametrize(
    ("check", "value", "error", "message"),
    [
        (count, True, TypeError, "size must be a number, not True"),
        (count, np.True_, TypeError, "size must be .*int, not bool"),
        (count, 2.0, TypeError, "size must be .*int, not float"),
        (count, np.nan, TypeError, "size must be .*int, not float"),
        (count, np.int8(0), ValueError, "size == 0, must be >= 1"),
        (positive, True, TypeError, "size must be a number, not True"),
        (positive, "1", TypeError, "size must be .*float, not str"),
        (positive, np.float32("nan"), ValueError, "size must be a number, not NaN"),
        (positive, np.inf, ValueError, "size == inf, must be < inf"),
        (positive, 0, ValueError, "size == 0, must be > 0"),
        (check_coverage, np.nan, ValueError, "coverage must be a number, not NaN"),
        (check_coverage, 0, ValueError, "coverage == 0, must be > 0"),
        (check_coverage, 1, ValueError, "coverage == 1, must be < 1"),
        (flag, 1, TypeError, "size must be .*bool.*, not int"),
    ],
)
def test_refusals(check, value, error, message):
    with pytest.raises(error, match=message):
        check(value)
