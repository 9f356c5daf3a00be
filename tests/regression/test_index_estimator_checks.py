from sklearn.utils.estimator_checks import parametrize_with_checks

from skstructest import MultiIndexLepskiRegressor, SingleIndexLepskiRegressor


@parametrize_with_checks([SingleIndexLepskiRegressor(), MultiIndexLepskiRegressor()])
def test_common_checks(estimator, check):
    check(estimator)
