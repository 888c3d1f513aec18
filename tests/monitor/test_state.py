from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from tests.support.scenes import GRID
from wqscale import Flag, InputError
from wqscale.maps.index import MappedPass, Raster, Series
from wqscale.maps.statistics import Statistics
from wqscale.monitor import wording
from wqscale.monitor.alerts import alerts, exceedance
from wqscale.monitor.passes import best_of_each_day, pass_table
from wqscale.monitor.settings import MonitorSettings, Threshold
from wqscale.monitor.summaries import monthly, summarise
from wqscale.monitor.trophic import measured_quantity, trophic_states


def passes(*rows):
    table = pd.DataFrame(rows, columns=["time", "median", "observed_fraction"])
    return table.assign(time=pd.to_datetime(table["time"], format="ISO8601"), scum_share=0.0)


def test_a_month_weighs_its_passes_by_what_they_showed_and_a_year_its_months_alike():
    seen = passes(
        ("2020-06-01", 10, 1), ("2020-06-11", 40, 0.5), ("2020-06-21", 999, 0.1), ("2020-12-01", 2, 1)
    )
    months = monthly(seen)
    assert list(months["value"]) == [20, 2]
    assert summarise(months, "year")[["mean", "adjusted_mean", "passes"]].to_numpy().tolist() == [[11, 11, 3]]
    assert list(summarise(months, "season")["period"]) == ["2020-JJA", "2021-DJF"]


def test_a_year_whose_winter_was_clouded_does_not_look_worse():
    rows = [
        (f"{y}-{m:02}-15", 30 if m in (6, 7, 8) else 6, 1) for y in range(2018, 2022) for m in range(1, 13)
    ]
    years = summarise(monthly(passes(*rows[:36], *rows[40:45])), "year")
    assert years["mean"].iloc[-1] == pytest.approx(20.4)
    assert list(years["adjusted_mean"]) == pytest.approx([12] * 4)
    assert list(years["anomaly"]) == pytest.approx([0] * 4)


def test_the_indices_have_their_published_values_and_names():
    carlson, tli = trophic_states({"chlorophyll": (20, "ug/L")})
    assert carlson == ("Carlson TSI(chl)", pytest.approx(59.99, abs=0.005), "eutrophic")
    assert tli == ("Chinese TLI(chl)", pytest.approx(57.53, abs=0.005), "lightly eutrophic")
    assert trophic_states({"chlorophyll": (1.5, "mg m-3")})[0].state == "oligotrophic"
    secchi, phosphorus, both = trophic_states({"secchi": (100, "cm"), "total phosphorus": (1, "mg/L")})
    assert (secchi.score, phosphorus.score) == pytest.approx((60, 14.42 * np.log(1000) + 4.15))
    assert both.scheme == "Chinese TLI(TP, SD)"
    assert both.score == pytest.approx((0.1879 * 94.36 + 0.1834 * 51.18) / (0.1879 + 0.1834))
    assert measured_quantity("总磷", "mg/L") == "total phosphorus"


@pytest.mark.parametrize("level", [(20, None), (20, "RFU"), (0, "ug/L"), (np.nan, "ug/L")])
def test_no_class_is_guessed(level):
    assert trophic_states({"chlorophyll": level}) == []


def test_days_are_counted_once_and_only_if_observed():
    seen = passes(("2020-06-01T10:00", 30, 0.5), ("2020-06-01T11:00", 10, 1), ("2021-06-01", 30, 1))
    days, above = best_of_each_day(seen), Threshold(above=20)
    counts = exceedance(days, above).set_index("period")[["days_exceeded", "days_observed"]]
    assert counts.T.to_dict("list") == {"2020": [0, 1], "2021": [1, 1], "all": [1, 2]}
    assert list(alerts(days, above, None)["latest"]) == [True]
    assert list(alerts(days, Threshold(below=20), None)["latest"]) == [False]


@pytest.mark.parametrize(
    ("retrieved", "median", "alerted"),
    [(100, 5, False), (80, 6.25, False), (30, 10, True), (0, np.nan, True)],
)
def test_scum_is_seen_and_ranks_above_every_value(retrieved, median, alerted):
    flags = {0: retrieved, int(Flag.SCUM): 100 - retrieved, int(Flag.LAND): 50}
    statistics = Statistics.of(np.linspace(0, 10, retrieved, dtype=np.float32), flags, to_merge=False)
    mapped = MappedPass(
        "a", datetime(2020, 8, 1, tzinfo=UTC), "", "", "", (Raster("a", 0, 0, 1, 1),), statistics
    )
    table = pass_table(Series("", GRID, None, (mapped,)), scum_is_highest=True)
    assert table["observed_fraction"].item() == 1
    assert table["median"].item() == pytest.approx(median, nan_ok=True)
    assert len(alerts(table, Threshold(above=50), None)) == alerted


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"thresholds": {"chl": {"above": 1, "below": 2}}}, "either `above` or `below`"),
        ({"thresholds": {"chl": "high"}}, "thresholds.chl"),
        ({"stations": {"Dam": [47.3, 188.5]}}, r"'Dam' should be \[lon, lat\]"),
        ({"composits": "year"}, "did you mean 'composites'"),
    ],
)
def test_mistakes_in_the_settings_are_named(given, message):
    with pytest.raises(InputError, match=message):
        MonitorSettings.parse(given)


def test_numbers_and_units_read_well():
    values = (0, 9.996, 12345.6, -0.01234, np.nan)
    assert list(map(wording.number, values)) == ["0", "10.0", "12,346", "−0.0123", "–"]
    assert list(map(wording.units, ("mg m-3", "ug/L", "g/m3"))) == ["mg m⁻³", "µg/L", "g/m³"]
