from sklearn.utils.estimator_checks import parametrize_with_checks

import skstructest


@parametrize_with_checks(
    [getattr(skstructest, name)() for name in skstructest.__all__ if "Lepski" in name]
)
def test_common_checks(estimator, check):
    check(estimator)
