from sklearn.utils.estimator_checks import parametrize_with_checks

import nearkin as nk


@parametrize_with_checks(
    [
        nk.NearestNeighbors(),
        nk.KNeighborsClassifier(),
        nk.KNeighborsRegressor(),
        nk.KNeighborsClassifier("sqrt", weights="gaussian"),
        nk.KNeighborsRegressor(weights="distance", metric="cosine"),
        nk.KNeighborsClassifier(metric="precomputed"),
        nk.RadiusNeighborsClassifier(),
        nk.RadiusNeighborsRegressor(),
        nk.KNeighborsTransformer(),
        nk.RadiusNeighborsTransformer(),
        nk.LocalOutlierFactor(),
        nk.KNNImputer(),
        nk.AutoClassifier(),
        nk.AutoRegressor(),
        nk.AutoImputer(),
        nk.OutlierDetector(quantile=0.9),
    ]
)
def test_estimator_check(estimator, check):
    check(estimator)
