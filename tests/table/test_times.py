"""Dates and durations give the results of their days, in any library, unit and zone."""

import datetime as dt
import pickle
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.random import default_rng
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skstructest import (
    BlockSteinClassifier,
    BlockSteinDensity,
    BlockSteinOutlierDetector,
    SingleIndexLepskiRegressor,
    oracles,
)
from skstructest._table.read import describe, encode, open_table

rng = default_rng(0)
NUMBERS = np.sort(rng.integers(18_000, 19_000, 300))
DAYS = pd.Series(NUMBERS.astype("M8[D]"), name="day")
SECONDS = pd.Series(rng.integers(1_600_000_000, 1_640_000_000, 300).astype("M8[s]"), name="day")
y = 0.01 * NUMBERS + rng.normal(size=300)


def days_of(column, queries=None):
    schema = describe(open_table(column))
    return encode(open_table(column if queries is None else queries), schema)[:, 0]


def working_days(n, weeks, seed=0):
    rng = default_rng(seed)
    days = 7 * rng.integers(weeks, size=n) + rng.integers(5, size=n)
    return pd.Series(np.datetime64("2020-01-06") + days, name="day")


@pytest.mark.parametrize(
    "column",
    [
        DAYS.astype("M8[ns]"),
        DAYS.dt.date,
        DAYS.dt.to_period("D"),
        DAYS.dt.tz_localize("Australia/Sydney"),
        DAYS.astype("date32[pyarrow]"),
        pl.Series(DAYS.dt.date.tolist()),
        pa.chunked_array([pa.array(DAYS)]),
        NUMBERS.astype("M8[D]")[:, None],
        [[day] for day in DAYS],
        DAYS - pd.Timestamp("1970"),
        [[dt.timedelta(days)] for days in NUMBERS.tolist()],
    ],
)
def test_every_kind_of_date_and_duration_is_counted_in_days(column):
    assert_array_equal(days_of(column), NUMBERS)


@given(st.lists(st.datetimes(dt.datetime(1900, 1, 1), dt.datetime(2100, 1, 1)), min_size=1))
def test_moments_are_the_same_days_in_any_unit_and_come_back_whole(moments):
    column = pd.Series(moments, dtype="M8[us]")
    days = days_of(column)
    assert_allclose(days, [(t - dt.datetime(1970, 1, 1)) / dt.timedelta(1) for t in moments], 1e-15)
    assert_array_equal(days_of(column.astype("M8[ns]")), days)
    assert_array_equal(days_of([[moment] for moment in moments]), days)
    assert_array_equal(describe(open_table(column)).clocks[0].values(days), column)


@pytest.mark.parametrize("zone", ["Europe/Paris", "Australia/Lord_Howe", "America/St_Johns"])
def test_local_time_agrees_with_pandas_across_changes_of_the_clocks(zone):
    column = pd.Series(pd.date_range("2021-03-20", "2021-04-05", freq="10min", tz=zone))
    clock = describe(open_table(column)).clocks[0]
    local = clock.ticks(days_of(column), local=True).astype("M8[us]")
    assert_array_equal(local, column.dt.tz_localize(None))


@pytest.mark.parametrize("column", [DAYS, SECONDS], ids=["days", "seconds"])
def test_a_query_may_be_in_another_zone(column):
    column = column.dt.tz_localize("Asia/Tokyo").dt.tz_convert("Asia/Seoul")
    elsewhere = column.dt.tz_convert("America/Lima")
    for queries in elsewhere, pl.from_pandas(elsewhere), elsewhere.astype(object):
        assert_array_equal(days_of(column, queries), days_of(column))


def test_gaps_among_dates_are_gaps():
    cells = [DAYS[0], None, pd.NaT, np.nan, " "]
    assert_array_equal(days_of(pd.Series(cells, dtype=object)), [NUMBERS[0], *[np.nan] * 4])
    assert np.isnan(days_of(DAYS, pd.Series([None, None]))).all()
    masked = np.ma.masked_array(DAYS.astype("M8[ns]").to_numpy()[:2, None], [False, True])
    assert_array_equal(days_of(masked), [NUMBERS[0], np.nan])


@pytest.mark.parametrize(
    ("column", "queries", "cause"),
    [
        (DAYS, DAYS.astype(str), "held dates without.*such as '2019-04"),
        (DAYS, pd.Series(NUMBERS, name="day"), "held dates without.*such as 18"),
        (DAYS, DAYS - DAYS[0], "now holds durations"),
        (DAYS, DAYS.dt.tz_localize("UTC"), "now holds dates with a time zone"),
        (pd.Series(NUMBERS, name="day"), DAYS, "where numbers are needed"),
        (pd.Series([DAYS[0], "soon"], name="day"), None, "but also 'soon'"),
        (pd.Series([DAYS[0], 44_000], name="day"), None, "but also 44000"),
        (DAYS.astype(str), None, "as text.*to_datetime"),
    ],
)
def test_time_of_the_wrong_kind_is_refused_by_name(column, queries, cause):
    with pytest.raises(TypeError, match=f"'day'.*{cause}"):
        days_of(column, queries)


@pytest.mark.parametrize(
    ("model", "method", "target"),
    [
        (SingleIndexLepskiRegressor(), "predict", y),
        (BlockSteinClassifier(), "predict_proba", y > 185),
        (BlockSteinDensity(), "score_samples", None),
        (BlockSteinOutlierDetector(), "score_samples", None),
    ],
)
def test_each_estimator_takes_dates_as_their_days_and_saves_them(model, method, target):
    dated = pd.DataFrame({"day": DAYS, "x": default_rng(1).normal(size=300)})
    plain = dated.assign(day=NUMBERS)
    expected = getattr(model.fit(plain, target), method)(plain)
    saved = pickle.dumps(model.fit(dated, target))
    assert_allclose(getattr(pickle.loads(saved), method)(dated), expected)
    assert b"_table" not in saved


def test_dates_may_label_groups_but_not_classes():
    X, weeks = NUMBERS[:, None], DAYS.dt.to_period("W").dt.start_time
    errors = [
        SingleIndexLepskiRegressor().fit(X, y, groups=groups).summary()["marginal_effect_error"]
        for groups in (weeks, weeks.astype("int64"))
    ]
    assert_allclose(*errors)
    with pytest.raises(TypeError, match="'y' holds dates"):
        BlockSteinClassifier().fit(X, weeks)


def test_a_law_of_dates_answers_in_dates():
    model, plain = BlockSteinDensity().fit(DAYS), BlockSteinDensity().fit(NUMBERS[:, None])
    levels, middle = np.array([[0.1, 0.5], [0.7, 0.9]]), dt.date(2020, 8, 26)
    assert_array_equal(model.ppf(levels), plain.ppf(levels).round().astype("M8[D]"))
    assert model.isf(0.3) == model.ppf(0.7)
    for query in middle, pd.Timestamp(middle), np.datetime64(middle), [middle], pl.Series([middle]):
        assert model.cdf(query) == pytest.approx(plain.cdf(18_500))
        assert model.pdf(query) == pytest.approx(plain.pdf(18_500))
    day = np.timedelta64(1, "D")
    assert (model.mean() - np.datetime64("1970")) / day == pytest.approx(plain.mean())
    assert (model.std() / day, model.var()) == pytest.approx((plain.std(), plain.var()))
    assert_array_equal(model.modes(), plain.modes().astype("M8[D]"))
    assert_array_equal(
        model.highest_density_region(), plain.highest_density_region().astype("M8[D]")
    )
    assert oracles.mean_log_density(model, DAYS) == pytest.approx(
        oracles.mean_log_density(plain, NUMBERS[:, None])
    )
    with pytest.raises(TypeError, match="held dates"):
        model.cdf(18_500)


def test_quantiles_keep_their_zone():
    model = BlockSteinDensity().fit(SECONDS.dt.tz_localize("UTC").dt.tz_convert("Europe/Paris"))
    quantiles = model.ppf([0.2, 0.7])
    assert [str(moment.tzinfo) for moment in quantiles] == ["Europe/Paris"] * 2
    assert_allclose(model.cdf(quantiles), [0.2, 0.7], atol=1e-6)


def test_a_date_that_means_never_is_an_atom():
    model = BlockSteinDensity().fit(pd.Series([*DAYS.dt.date, *[dt.date.max] * 100]))
    assert model.atoms_.tolist() == [[np.datetime64(dt.date.max), pytest.approx(0.25)]]
    assert (model.sample(2000, 0).iloc[:, 0] == dt.date.max).mean() == pytest.approx(0.25, abs=0.03)


@pytest.mark.parametrize("zone", [None, "America/New_York"])
@pytest.mark.parametrize("step", ["15min", "h", "D", "B", "W-WED", "MS", "ME", "QE", "YS"])
def test_draws_and_quantiles_keep_the_recorded_step(step, zone):
    first, count = ("1930-01-01 09:00", 240) if step in ("QE", "YS") else ("1985-04-26 09:00", 600)
    grid = pd.date_range(first, periods=count, freq=step, tz=zone)
    seen = pd.Series(grid[len(grid) // 3 : -len(grid) // 3]).sample(80, random_state=0)
    model = BlockSteinDensity(bounds=(grid[0], grid[-1])).fit(seen)
    drawn = model.sample(500, random_state=0).iloc[:, 0]
    assert drawn.dtype == seen.dtype
    assert drawn.isin(grid).all()
    assert not drawn.isin(seen).all()
    quantiles = pd.Series(model.ppf(np.linspace(0.01, 0.99, 200)))
    assert quantiles.astype(seen.dtype).isin(grid).all()
    assert quantiles.is_monotonic_increasing


def test_seconds_around_noon_are_not_rounded_to_it():
    offsets = default_rng(0).normal(0, 5000, 300).round().astype("m8[ms]")
    drawn = (
        BlockSteinDensity().fit(np.datetime64("2024-01-01T12") + offsets[:, None]).sample(999, 0)
    )
    assert drawn.dtype == "M8[ms]"
    assert drawn.astype(float).std() == pytest.approx(5000, rel=0.15)


def test_times_of_day_stay_within_the_day():
    minutes = default_rng(0).integers(1440, size=200)
    model = BlockSteinDensity().fit(pd.Series([dt.time(*divmod(m, 60)) for m in minutes]))
    assert model.ppf([1e-9, 1 - 1e-9]).tolist() == [dt.time(0), dt.time(23, 59)]
    assert model.cdf(dt.time(6)) == pytest.approx(0.25, abs=0.07)


@pytest.mark.parametrize(("n", "weeks"), [(900, 150), (20_000, 20)], ids=["sparse", "dense"])
@pytest.mark.parametrize("weekend", [0, 0.01, 0.1, 0.7])
def test_draws_keep_the_share_of_each_weekday(n, weeks, weekend):
    days = working_days(n, weeks)
    days[: int(n * weekend)] += pd.to_timedelta(5 - days.dt.day_of_week, "D")
    drawn = BlockSteinDensity().fit(days).sample(5000, random_state=0).day
    real, shares = (np.bincount(x.dt.day_of_week, minlength=7) / len(x) for x in (days, drawn))
    assert_allclose(shares, real, rtol=0.1, atol=0.004)
    assert shares[6] == 0


def test_a_few_dates_close_no_weekday():
    drawn = BlockSteinDensity().fit(working_days(6, 50)).sample(2000, random_state=0).day
    assert drawn.dt.day_of_week.nunique() == 7


def test_working_days_keep_their_ties_to_other_columns():
    start, nights = working_days(600, 100), default_rng(1).poisson(4, 600).astype("m8[D]")
    model = BlockSteinDensity().fit(
        pd.DataFrame({"start": start, "stay": nights, "end": start + nights})
    )
    drawn = model.sample(1000, random_state=0)
    assert (drawn.start + drawn.stay == drawn.end).all()
    assert drawn.start.dt.day_of_week.max() == 4
    assert model.marginal(["stay", "start"]).sample(200, 0).start.dt.day_of_week.max() == 4
    assert abs(model.marginal("start").ppf(0.5) - start.median()) < pd.Timedelta(days=20)


def test_chunks_and_shards_of_dates_make_one_calendar():
    days = working_days(600, 100)
    mondays, others = (days[(days.dt.day_of_week == 0) == side] for side in (True, False))
    whole = BlockSteinDensity().fit(days).sample(100, 0)
    assert BlockSteinDensity().partial_fit(mondays).partial_fit(others).sample(100, 0).equals(whole)
    shard = BlockSteinDensity().fit(mondays)
    assert shard.merge(BlockSteinDensity().fit(others)).sample(100, 0).equals(whole)
    with pytest.raises(ValueError, match="count time differently"):
        shard.merge(BlockSteinDensity().fit(others - days[0]))


def test_bounds_are_given_in_the_kind_of_their_column():
    table = pd.DataFrame({"day": DAYS - pd.Timedelta(days=20_000), "y": y})
    last = table.day.max()
    assert BlockSteinDensity(bounds=(0, None)).fit(table).sample(50, 0).day.max().year < 1970
    for bounds in {"day": (None, last)}, (None, last.date()):
        assert BlockSteinDensity(bounds=bounds).fit(table).sample(5000, 0).day.max() <= last
    with pytest.raises(ValueError, match=r"'day' holds 1964-.*outside its bounds \(1965-01-01"):
        BlockSteinDensity(bounds={"day": (dt.date(1965, 1, 1), None)}).fit(table)
    with pytest.raises(ValueError, match="period cannot wrap dates"):
        BlockSteinDensity(period=7).fit(DAYS)


def test_draws_keep_to_office_hours():
    minutes = default_rng(1).integers(9 * 60, 17 * 60, 800).astype("m8[m]")
    visits = (working_days(800, 100) + minutes).dt.tz_localize("Europe/Paris")
    drawn = BlockSteinDensity().fit(visits).sample(3000, random_state=0).day
    assert set(drawn.dt.hour) == set(range(9, 17))
    assert set(drawn.dt.day_of_week) == set(range(5))


def test_times_of_day_have_a_period_of_one_day():
    minutes = default_rng(0).normal(0, 60, 200).astype(int) % 1440
    times = pd.Series([dt.time(*divmod(m, 60)) for m in minutes])
    assert BlockSteinDensity(period=1).fit(times).mean().hour in (23, 0)
    with pytest.raises(ValueError, match="period=1"):
        BlockSteinDensity(period=24).fit(times)


def test_the_hour_that_summer_time_repeats_is_read_twice():
    moments = [
        dt.datetime(2021, 10, 31, 2, 30, fold=k, tzinfo=ZoneInfo("Europe/Paris")) for k in (0, 1)
    ]
    assert np.ptp(days_of([[moment] for moment in moments])) == pytest.approx(1 / 24)


@pytest.mark.parametrize("unit", ["s", "ns"])
def test_a_pipeline_with_dates_is_scored_per_day(unit):
    table = pd.DataFrame({"day": DAYS.astype(f"M8[{unit}]"), "y": y})
    expected = oracles.mean_log_density(BlockSteinDensity().fit(table), table)
    scaled = ColumnTransformer([("y", StandardScaler(), ["y"])], remainder="passthrough")
    ticks = FunctionTransformer(lambda rows: rows.astype({"day": "int64"}))
    for step in scaled.set_output(transform="pandas"), FunctionTransformer(), ticks:
        pipeline = make_pipeline(step, BlockSteinDensity()).fit(table)
        assert oracles.mean_log_density(pipeline, table) == pytest.approx(expected, abs=0.05)


def test_a_favourite_weekday_does_not_shift_the_dates():
    # The early rows are dense enough for the curve to show their Saturdays, and the late are not.
    weeks = np.r_[default_rng(0).integers(10, size=1500), default_rng(1).integers(10, 900, 1500)]
    days = 7 * weeks + np.where(default_rng(2).random(3000) < 0.7, 0, np.arange(3000) % 7)
    matches = pd.Series(np.datetime64("2000-01-01") + days, name="day")
    drawn = BlockSteinDensity().fit(matches).sample(4000, random_state=0).day
    assert (drawn < "2000-03-11").mean() == pytest.approx(0.5, abs=0.03)
    assert (drawn.dt.day_of_week == 5).mean() == pytest.approx(0.74, abs=0.03)
