"""Tables as people type them: numbers, dates, places, depths and replicates."""

import numpy as np
import pandas as pd
import pytest
from pyproj import Transformer

from wqscale.core.errors import InputError
from wqscale.core.files import as_path, write_csv
from wqscale.samples.read import read_samples
from wqscale.samples.values import target_values


@pytest.fixture
def read(tmp_path):
    def read(text, **keys):
        (tmp_path / "field.csv").write_text(text, encoding="utf-8")
        return read_samples(tmp_path / "field.csv", **keys)

    return read


def table(**columns):
    """Semicolon-separated text with the given columns, and a place and date where they are not given."""
    count = len(next(iter(columns.values())))
    usual = {
        "date": ["2021-06-07"] * count,
        "lon": range(8, 8 + count),
        "lat": [47] * count,
        "tss": [1] * count,
    }
    return pd.DataFrame(usual | columns).dropna(axis=1, how="all").to_csv(index=False, sep=";")


def values(samples, target="chl", units=None):
    return pytest.approx(target_values(samples, target, units=units)[0].tolist(), nan_ok=True)


def days(samples):
    return samples["date"].dt.strftime("%Y-%m-%d").tolist()


def test_censoring_is_kept_and_gaps_are_gaps(read):
    samples = read(table(chl=["<2", "-999", "3,5", "ND", "", "n/a", "> 40", "#DIV/0!"]))
    assert samples["chl"][[0, 2, 6]].tolist() == [2, 3.5, 40]
    assert samples["chl_qualifier"].tolist() == ["<", None, None, "<", None, None, ">", None]
    assert values(samples) == [1, np.nan, 3.5, 1, np.nan, np.nan, np.nan, np.nan]


def test_not_detected_without_any_limit_is_a_gap(read):
    assert values(read(table(chl=["ND", "4"]))) == [np.nan, 4]


@pytest.mark.parametrize(
    "columns",
    [
        {"chl": ["5", "0.012", "7"], "unit": ["µg/L", "mg/L", "mg m-3"]},
        {"chl_units": ["ug/l", "MG/L", "ppb"], "chl": ["5", "0.012", "7"]},
        {"chl": ["5 ug/L", "0.012 mg/L", "7µg/l"]},
        {"chl (mg/L)": ["0.005", "12 ug/L", "0.007"]},
        {"parameter": ["Chl", "CHL", "chl"], "value": ["5", "0.012", "7"], "unit": ["ug/L", "g/m3", "ug/L"]},
    ],
)
def test_units_are_converted_row_by_row(read, columns):
    assert values(read(table(**columns, tss=[None] * 3)), units="mg m-3") == [5, 12, 7]


def test_a_value_without_a_unit_among_several_units_is_refused(read):
    with pytest.raises(InputError, match=r"row 4.*no unit"):
        values(read(table(chl=["5 ug/L", "0.012 mg/L", "7"])))


def test_each_parameter_has_its_own_unit_and_sign_columns(read):
    samples = read(
        "lon,lat,,chl,unit,tss,unit,tss_flag\n8,47,<,0.004,mg/L,6,mg/L,\n9,47,,0.005,mg/L,2,mg/L,<\n"
    )
    assert values(samples, units="ug/L") == [2, 5]
    assert values(samples, "tss", "ug/L") == [6000, 1000]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234", "3,5"], [1.234, 3.5]),
        (["1,234", "3.5"], [1234, 3.5]),
        (["1.234", "2"], [1.234, 2]),
        (["1.234", "3,5"], [1234, 3.5]),
        (["1.234,5", "1 234,5", "0,125"], [1234.5, 1234.5, 0.125]),
        (["1,234.5", "1'234", "1,234,567"], [1234.5, 1234, 1234567]),
        (["1,5E-3", "−2", "３"], [0.0015, -2, 3]),
    ],
)
def test_decimal_and_thousands_marks(read, cells, expected):
    assert values(read(table(chl=cells))) == expected


def test_a_mark_that_nothing_settles_is_asked_about(read):
    with pytest.raises(InputError, match=r"field.csv, row 2: '1,234'.*`decimal`"):
        values(read(table(chl=["1,234", "7"])))
    assert values(read(table(chl=["1,234", "7"]), decimal=",")) == [1.234, 7]


def test_an_unreadable_cell_stops_only_a_run_that_uses_its_column(read):
    samples = read("Survey\n\n" + table(chl=["3", "4..5", "5"], turbidity=["1", "2", "3"]))
    assert values(samples, "turbidity") == [1, 2, 3]
    with pytest.raises(InputError, match=r"field.csv, row 5: '4..5' in column 'chl'.*leave the cell empty"):
        values(samples)


@pytest.mark.parametrize(
    "cell",
    [
        *("2022-06-17", "2022/6/17", "17.06.2022", "6/17/2022", "17/06/22", "20220617", "44729", "17-Jun-22"),
        *(
            "June 17, 2022",
            "2022年6月17日",
            "2022年6月17日 9时30分",
            "2022-06-17T09:30:00",
            "17 Jun 2022 9:30 PM",
        ),
    ],
)
def test_date_spellings(read, cell):
    assert days(read(table(date=[cell]))) == ["2022-06-17"]


def test_the_rest_of_the_column_settles_day_and_month(read):
    assert days(read(table(date=["03/04/2021", "25/04/2021"])))[0] == "2021-04-03"
    assert days(read(table(date=["03/04/2021", "04/25/2021"])))[0] == "2021-03-04"
    assert days(read(table(date=["03/04/2021"]), date_order="DMY")) == ["2021-04-03"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["03/04/2021", "05/06/2021"], "row 2.*03 April 2021 or 04 March 2021.*date_order"),
        (["21/06/15", "21/07/28"], "date_order. to dmy or ymd"),
        (["25/04/2021", "26/04/2021", "04/25/2021"], "row 4.*order of the others"),
        (["2021-06-07", "2021-02-30"], "row 3.*not a date"),
        (["June 2021"], "row 2.*not a date"),
    ],
)
def test_doubtful_dates_are_refused(read, cells, message):
    with pytest.raises(InputError, match=message):
        read(table(date=cells))


def test_a_date_in_three_columns(read):
    assert days(read("Year,Month,Day,lon,lat,chl\n2021,6,7,8,47,1\n")) == ["2021-06-07"]


@pytest.mark.parametrize(
    ("columns", "keys", "instant"),
    [
        ({"date": ["2021-01-08"]}, {"timezone": "Pacific/Auckland"}, None),
        ({"date": ["2021-01-08T00:00:00Z"]}, {}, None),
        ({"date": ["2021-01-08"], "time": ["10:30"]}, {}, None),
        ({"date": ["2021-01-08"], "time": ["1030"]}, {"timezone": "Pacific/Auckland"}, "2021-01-07 21:30Z"),
        ({"date": ["2021-01-08 10:30"]}, {"timezone": "UTC+13"}, "2021-01-07 21:30Z"),
        ({"date": ["2021-01-08"], "time": ["1:30 pm"], "tz": ["NZDT"]}, {}, "2021-01-08 00:30Z"),
        ({"date": ["2021-01-08T10:30+13:00"]}, {}, "2021-01-07 21:30Z"),
        ({"date": ["2021-01-07T21:30:00Z"]}, {}, "2021-01-07 21:30Z"),
        ({"date": [None], "datetime_utc": ["2021-01-07 21:30"]}, {}, "2021-01-07 21:30Z"),
    ],
)
def test_the_date_is_the_local_day_in_auckland(read, columns, keys, instant):
    samples = read(table(**columns, lon=[174.8], lat=[-36.8]), **keys)
    assert days(samples) == ["2021-01-08"]
    assert samples["time"][0] is pd.NaT if instant is None else samples["time"][0] == pd.Timestamp(instant)


@pytest.mark.parametrize(
    ("lon", "lat"),
    [
        ("58°52'30\"W", "27°27'36\"S"),
        ("W 58 52.5", "S 27 27.6"),
        ("-58:52:30", "-27:27:36"),
        ("西经58度52分30秒", "南纬27°27′36″"),
        ("-58,875", "27,46 S"),
        ("301.125", "−27.46"),
    ],
)
def test_angles(read, lon, lat):
    assert read(table(lon=[lon], lat=[lat])).loc[0, ["lon", "lat"]].tolist() == pytest.approx(
        [-58.875, -27.46]
    )


@pytest.mark.parametrize(
    ("lon", "lat", "keys", "message"),
    [
        ("31.2", "120.1", {}, "row 2.*swapped"),
        ("47°N", "8°E", {}, "no angle E or W"),
        ("8°75'", "47", {}, "no angle"),
        ("about 8", "47", {}, "no angle"),
        ("465000", "5240000", {}, "set `crs`"),
        ("5240000", "465000", {"crs": 32632}, "outside"),
        ("8.5", "47.3", {"crs": 32632}, "remove `crs`"),
        ("8.5", "47.3", {"crs": "Swiss grid"}, "crs: .* not known"),
    ],
)
def test_impossible_places_are_refused(read, lon, lat, keys, message):
    with pytest.raises(InputError, match=message):
        read(table(lon=[lon], lat=[lat]), **keys)


@pytest.mark.parametrize("crs", [4549, 4528, 32651])
@pytest.mark.parametrize("header", ["Y,X", "X,Y"])
def test_projected_coordinates_whichever_of_x_and_y_is_the_northing(read, crs, header):
    east, north = Transformer.from_crs(4326, crs, always_xy=True).transform(120.2, 31.3)
    samples = read(f"{header},chl\n{east:.2f},{north:.2f},5\n", crs=f"EPSG:{crs}")
    assert samples.loc[0, ["lon", "lat"]].tolist() == pytest.approx([120.2, 31.3], abs=1e-6)


def test_a_grid_in_which_both_orders_fit_is_asked_about(read):
    with pytest.raises(InputError, match="easting or a northing"):
        read("X,Y,chl\n480000,630000,5\n", crs=2180)


def test_a_site_list_places_the_samples(read, tmp_path):
    (tmp_path / "sites.csv").write_text(
        "Station,Lake,Latitude,Longitude\n7,Greifen,47.35,8.68\nb,Sihl,47.1,8.8\n"
    )
    samples = read(
        "site,date,chl\n007,2021-06-07,1\nB,2021-06-07,2\nC,2021-06-07,3\n", sites=tmp_path / "sites.csv"
    )
    assert samples["waterbody"].tolist() == ["Greifen", "Sihl", None]
    assert samples["lon"][:2].tolist() == [8.68, 8.8]
    assert samples["status"].tolist() == ["ok", "ok", "no_location"]


def test_rows_that_cannot_be_used_stay_with_a_reason(read):
    samples = read(
        table(date=["2021-06-07", "", "2021-06-07"], lon=[8, 9, 0], lat=[47, 47, 0], status=list("abc"))
    )
    assert samples["status"].tolist() == ["ok", "no_date", "no_location"]
    assert samples["status_given"].tolist() == ["a", "b", "c"]


@pytest.mark.parametrize(
    "depths",
    [
        {"sample_depth": ["0.5", "1.5", "8"]},
        {"Sampling depth (ft)": ["1", "6", "7"]},
        {"sample depth": ["surface", "0-5", "bottom"]},
        {"depth": ["0.5", "1.5", "8"]},
    ],
)
def test_surface_samples_are_averaged_and_deep_ones_set_aside(read, depths):
    samples = read(table(**depths, lon=[8] * 3, chl=[4, 6, 50]))
    assert samples[["status", "chl", "replicates"]].to_numpy().tolist() == [["ok", 5, 2], ["too_deep", 50, 1]]


def test_the_depth_of_the_lake_is_no_sampling_depth(read):
    samples = read(table(depth=[12, 30], chl=[4, 6]))
    assert samples["status"].tolist() == ["ok", "ok"]
    assert values(samples, "depth") == [12, 30]


def test_a_secchi_depth_counts_at_whatever_depth_it_was_filed(read):
    samples = read(table(lon=[8, 8], depth=[6, 6], parameter=["Secchi", "chl"], value=[3, 9]))
    assert samples.set_index("status")["Secchi"]["ok"] == 3
    assert samples.set_index("status")["chl"]["too_deep"] == 9


def test_replicates_with_detection_limits(read):
    samples = read(table(lon=[8, 8, 9, 9, 10, 10], chl=["<2", "3", "<2", "<2", "-999", "7"]))
    assert values(samples) == [2, 1, 7]
    assert samples["chl_qualifier"].tolist() == [None, "<", None]


def test_other_times_and_undated_soundings_are_no_replicates(read):
    assert len(read(table(lon=[8, 8], time=["9:00", "15:00"]))) == 2
    assert len(read("lon,lat,depth\n8,47,1.5\n8,47,1.7\n")) == 2


def test_a_long_table_takes_its_limits_and_keeps_what_describes_the_sample(read):
    samples = read(
        "site,date,lon,lat,set,method,analyte,result,qualifier,detection limit\n"
        "A,2021-06-07,8,47,train,m1,chl,,not detected,0.6\n"
        "A,2021-06-07,8,47,train,m2,tss,5,,1\n"
        "B,2021-06-07,9,47,test,m1,chl,4,,0.6\n"
    )
    assert values(samples) == [0.3, 4]
    assert samples["set"].tolist() == ["train", "test"]
    assert "method" not in samples


def test_columns_can_be_named(read):
    text = "Ort,Tag,O,N,Stoff,Befund\nA,2021-06-07,8,47,chl,3\n"
    columns = {"site": "ort", "date": "Tag", "lon": "O", "lat": "N", "parameter": "Stoff", "value": "Befund"}
    assert read(text, columns=columns).loc[0, ["site", "lon", "chl"]].tolist() == ["A", 8, 3]
    with pytest.raises(InputError, match=r"columns\.value.*did you mean 'Befund'"):
        read(text, columns=columns | {"value": "Befunde"})


def test_bands_take_the_sensors_names(read):
    samples = read("b3,SR_B4,nir,chl\n0.03,0.02,0.01,5\n", sensor="landsat")
    assert list(samples) == ["status", "B03", "B04", "B05", "chl"]


def test_match_ups_that_were_written_read_back(read, tmp_path):
    samples = read(
        table(
            site=["=A1", "007", "C", "D"],
            date=["2021-01-08 10:30+13:00", "2021-01-08 11:00", "2021-01-09", "2021-01-09"],
            sample_depth=[0.5, 1, "", 9],
            chl=["<2 ug/L", "0.004 mg/L", "3 ug/L", "1 ug/L"],
            turbidity=["1", "oops", "3", "4"],
        )
    )
    samples.loc[2, "status"] = "cloud"
    matchups = samples.assign(
        B04=[0.02, 0.031234567891, np.nan, np.nan],
        scene=["20210107", "20210107", None, None],
        scene_time=pd.to_datetime(["2021-01-07 22:10:05.5Z"] * 2 + [None] * 2),
        sensor="sentinel-2",
        reflectance="surface",
    )
    write_csv(as_path(tmp_path / "matchups.csv"), matchups)
    again = read_samples(tmp_path / "matchups.csv")
    pd.testing.assert_frame_equal(again, matchups, check_like=True)
    assert values(again, units="mg/L") == [0.001, 0.004, 0.003, 0.001]


def test_a_latitude_settles_the_decimal_mark(read):
    assert values(read(table(lon=["8,541"], lat=["47,316"], chl=["3,125"]))) == [3.125]


def test_the_labels_of_replicates_are_not_averaged(read):
    samples = read(table(lon=[8, 8], id=[1, 2], split=[0, 1], chl=[1, 3]))
    assert samples[["id", "split", "chl"]].to_numpy().tolist() == [[1, 0, 2]]


def test_a_rejected_result_stays_out_of_the_mean(read):
    samples = read(table(lon=[8, 8], parameter=["chl"] * 2, value=[4, 90], flag=["", "Rejected"]))
    assert samples[["status", "chl"]].to_numpy().tolist() == [["ok", 4], ["rejected", 90]]


@pytest.mark.parametrize(
    ("header", "hour"),
    [("time_utc", 18), ("Time (UTC+8)", 10), ("Time (GMT-04:00)", 22), ("Time (CET)", 17), ("Time (HH)", 16)],
)
def test_a_header_gives_the_zone(read, header, hour):
    samples = read(table(**{header: ["18:30"]}), timezone="UTC+2")
    assert samples["time"][0] == pd.Timestamp(f"2021-06-07 {hour}:30Z")
    assert days(samples) == ["2021-06-07"]


@pytest.mark.parametrize(
    ("lon", "lat", "sign"),
    [("Lon (°W)", "lat_s", -1), ("Longitude (E/W)", "Latitude (N/S)", 1), ("Lon (d m s)", "Lat (d m s)", 1)],
)
def test_only_a_lone_hemisphere_in_the_header_is_a_sign(read, lon, lat, sign):
    samples = read(f"{lon},{lat},chl\n8.5,47.3,3\n")
    assert samples.loc[0, ["lon", "lat"]].tolist() == [sign * 8.5, sign * 47.3]


def test_the_letter_of_an_axis_does_not_hide_the_hemisphere(read):
    lon, lat = "GPS X (°W)", "GPS Y (°S)"
    samples = read(f"{lon},{lat},chl\n58.8,27.4,3\n", columns={"lon": lon, "lat": lat})
    assert samples.loc[0, ["lon", "lat"]].tolist() == [-58.8, -27.4]


@pytest.mark.parametrize(
    "columns", [{"chl (?g/L)": [3]}, {"chl": [3], "chl_units": ["\ufffdg/L"]}, {"chl": ["3 ?g/L"]}]
)
def test_micrograms_that_lost_their_prefix_are_not_grams(read, columns):
    with pytest.raises(InputError, match="g/L' cannot be converted"):
        values(read(table(**columns)), units="ug/L")


def test_a_depth_in_decimetres(read):
    assert read(table(**{"sample depth (dm)": [5]}))["sample_depth"].tolist() == [0.5]


def test_a_rejected_value_of_a_wide_table_is_a_gap(read):
    samples = read(table(chl=[900, 3], chl_flag=["Rejected", ""]))
    assert values(samples) == [np.nan, 3]
    assert values(samples, "tss") == [1, 1]


def test_nitrate_as_nitrogen_and_as_nitrate_stay_apart(read):
    results = {"parameter": ["nitrate"] * 2, "value": [1, 4.4], "tss": [None] * 2}
    assert values(read(table(**results, unit=["mg/L as N", "mg N/L"])), "nitrate") == [1, 4.4]
    samples = read(table(**results, unit=["mg/L as N", "mg/L as NO3"]))
    assert values(samples, "nitrate as N") == [1, np.nan]
    with pytest.raises(InputError, match="unknown column 'nitrate'"):
        values(samples, "nitrate")


def test_spellings_of_one_parameter_are_joined(read):
    names = ["chl", "Chl.", "ｃｈｌ", "chl <20 um", "chl >20 um"]
    samples = read(table(parameter=names, value=[1, 2, 3, 4, 5]))
    assert samples[["chl", *names[3:]]].sum().tolist() == [6, 4, 5]
