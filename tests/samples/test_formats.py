"""Layouts and file formats, and exports as agencies make them."""

import datetime as dt

import geopandas as gpd
import openpyxl
import pandas as pd
import pytest
import shapely

from wqscale.core.errors import InputError
from wqscale.samples import files
from wqscale.samples.read import read_samples
from wqscale.samples.values import target_values

HEADER = "site,date,lon,lat,chl (µg/L)\n"
ROWS = "Zürich,2021-06-07,8.54,47.31,3.5\nStäfa,2021-07-19,8.72,47.23,14\n"
CLEAN = pd.DataFrame(
    {
        "site": ["Zürich", "Stäfa"],
        "date": pd.to_datetime(["2021-06-07", "2021-07-19"]),
        "lon": [8.54, 8.72],
        "lat": [47.31, 47.23],
        "chl (µg/L)": [3.5, 14],
    }
)


def assert_clean(samples):
    assert (samples["status"] == "ok").all()
    pd.testing.assert_frame_equal(samples.drop(columns=["time", "status"]), CLEAN)


def workbook(path, sheets, merged=()):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    book.save(path)
    return path


@pytest.mark.parametrize(
    "content",
    [
        (HEADER + ROWS).encode("utf-8-sig"),
        (HEADER + ROWS).encode("cp1252"),
        (HEADER + ROWS).replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        ("sep=;\n" + (HEADER + ROWS).replace(",", ";").replace(".", ",")).encode(),
        (
            "Lake survey, 2021\nDate:,2024-01-31\n\n" + HEADER + ",,,,\n" + ROWS + "\nSource: our boat\n"
        ).encode(),
        (HEADER + ROWS.replace("\nS", "\n# second trip\n" + HEADER + "S") + "Mean,,,,8.75\n").encode(),
        (HEADER + ",yyyy-mm-dd,°E,°N,\n" + ROWS).encode(),
        (HEADER + ROWS).replace(",", " , ").replace("\n", ",,\n").replace("ü", "u\u0308").encode(),
    ],
)
def test_resavings_read_alike(tmp_path, content):
    (tmp_path / "field.csv").write_bytes(content)
    assert_clean(read_samples(tmp_path / "field.csv"))


def test_the_encoding_can_be_named(tmp_path):
    (tmp_path / "field.csv").write_bytes("site,lon,lat,chl\nБайкал,108,53,1\n".encode("cp1251"))
    assert read_samples(tmp_path / "field.csv", encoding="windows-1251")["site"][0] == "Байкал"


def test_a_stated_order_holds_for_month_names(tmp_path):
    (tmp_path / "field.csv").write_text("date,lon,lat,chl\n21-Jun-07,8,47,1\n")
    years = [read_samples(tmp_path / "field.csv", date_order=o)["date"][0].year for o in (None, "ymd")]
    assert years == [2007, 2021]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "", "no samples"),
        ("a.csv", HEADER, "no samples"),
        ("a.csv", HEADER + ROWS.replace("3.5", "3,5"), "row 2 has 6 cells"),
        ("a.csv", HEADER + '"' + ROWS, "row 2.*quotation mark"),
        ("a.csv", "date,date,lon,lat,chl\n2021-06-07,2021-06-08,8,47,1\n", "2 columns called 'date'"),
        ("a.csv", "site,date,chl\nA,2021-06-07,1\n", "no coordinates.*`sites`"),
        ("a.xlsx", "text", "as a workbook"),
        ("a.parquet", "text", "as Parquet"),
        ("a.gpkg", "text", "as a point layer"),
    ],
)
def test_broken_files_are_named(tmp_path, name, text, message):
    (tmp_path / name).write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_samples(tmp_path / name)


def test_tables_past_the_limits_are_refused(tmp_path):
    (tmp_path / "long.csv").write_text("a\n" * (files.MAX_ROWS + 2))
    with (tmp_path / "big.csv").open("wb") as big:
        big.truncate(files.MAX_BYTES + 1)
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1000000"] = "site", "stray"
    book.save(tmp_path / "sparse.xlsx")
    for name in ("long.csv", "big.csv", "sparse.xlsx"):
        with pytest.raises(InputError, match=f"{name}.*too large"):
            read_samples(tmp_path / name)


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.gpkg", "a.geojson", "a.geoparquet"])
def test_formats_read_alike(tmp_path, name):
    points = gpd.points_from_xy(CLEAN["lon"], CLEAN["lat"], crs=4326)
    layer = gpd.GeoDataFrame(CLEAN.drop(columns=["lon", "lat"]), geometry=points).to_crs(2056)
    writers = {"a.xlsx": CLEAN.to_excel, "a.parquet": CLEAN.to_parquet, "a.geoparquet": layer.to_parquet}
    writers.get(name, layer.to_file)(tmp_path / name, index=False)
    assert_clean(read_samples(tmp_path / name))


def test_a_dataframe_is_read_and_left_unchanged():
    given = CLEAN.set_index("site")
    assert_clean(read_samples(given))
    pd.testing.assert_frame_equal(given, CLEAN.set_index("site"))


def test_a_layer_of_outlines_is_refused():
    with pytest.raises(InputError, match="row 1 is a Polygon"):
        read_samples(gpd.GeoDataFrame({"chl": [1]}, geometry=[shapely.box(0, 0, 1, 1)], crs=4326))


def chinese_rows(chl):
    return [
        ["太湖水质监测结果"],
        ["湖泊", "点位", "坐标", None, "叶绿素a", "化学需氧量", None, "总磷"],
        [None, None, "经度", "纬度", "μg/L", "CODCr", "CODMn", "mg/L"],
        ["太湖", "梅梁湾", "120°10′30″", "31°28′48″", chl, 18, 4.2, "0.01L"],
        [None, "贡湖", "120°19′12″", "31°24′00″", 8.5, 15, 3.9, "未检出"],
        [None, "湖心", "120°12′00″", "31°13′30″", 6, 12, 3.1, 0.08],
        ["注：L表示低于检出限"],
    ]


def assert_taihu(samples):
    first = samples[:3]
    assert (samples["status"] == "ok").all()
    assert (samples["waterbody"] == "太湖").all()
    assert (first["date"] == "2022-06-07").all()
    assert first.loc[0, ["lon", "lat"]].tolist() == pytest.approx([120.175, 31.48])
    assert target_values(first, "chl_a", units="mg/L")[0].tolist() == pytest.approx([0.021, 0.0085, 0.006])
    assert target_values(first, "cod")[0].tolist() == [18, 15, 12]
    assert target_values(first, "cod_mn")[0].tolist() == [4.2, 3.9, 3.1]
    assert target_values(first, "tp", "总磷")[0].tolist() == [0.005, 0.005, 0.08]


def test_a_chinese_laboratory_workbook(tmp_path):
    sheets = {"2022年6月7日": chinese_rows(21), "2022.7.5": chinese_rows(33), "说明": [["方法见国家标准"]]}
    path = workbook(tmp_path / "lab.xlsx", sheets, ["A1:H1", "A2:A3", "B2:B3", "C2:D2", "F2:G2", "A4:A6"])
    samples = read_samples(path)
    assert_taihu(samples)
    assert samples.loc[3, ["date", "叶绿素a"]].tolist() == [pd.Timestamp("2022-07-05"), 33]
    assert len(samples) == 6
    assert len(read_samples(path, sheet="2022.7.5")) == 3


def test_the_same_sheet_saved_as_gb18030_text(tmp_path):
    rows = chinese_rows(21)
    rows.insert(1, ["采样日期：2022年6月7日"])
    pd.DataFrame(rows).to_csv(tmp_path / "lab.csv", index=False, header=False, encoding="gb18030")
    assert_taihu(read_samples(tmp_path / "lab.csv"))


def test_a_workbook_with_its_sites_on_another_sheet(tmp_path):
    sheets = {
        "Sites": [["site", "lon", "lat"], ["A", 8.5, 47.3]],
        "Results": [["site", "date", "time", "chl"], ["A", dt.date(2021, 6, 7), dt.time(9, 30), 4]],
    }
    samples = read_samples(workbook(tmp_path / "a.xlsx", sheets), timezone="Europe/Zurich")
    assert samples.loc[0, ["lon", "time", "chl"]].tolist() == [8.5, pd.Timestamp("2021-06-07 07:30Z"), 4]


def test_sheets_that_repeat_the_samples_are_not_averaged(tmp_path):
    sheets = {
        name: [["date", "lon", "lat", "chl"], ["2021-06-07", 8, 47, chl]]
        for name, chl in (("raw", 9), ("final", 4))
    }
    with pytest.raises(InputError, match=r"sheet 'final', row 2.*`sheet`"):
        read_samples(workbook(tmp_path / "a.xlsx", sheets))


def test_portal_quality_control_depths_limits_and_zones():
    columns = {
        "ActivityTypeCode": ["Sample-Routine", "Quality Control Sample-Field Blank", *["Sample-Routine"] * 3],
        "ActivityDepthHeightMeasure/MeasureValue": [3, "", 9, "", ""],
        "ResultMeasureValue": [8, 0.1, 2, "", 99],
        "ResultDetectionConditionText": ["", "", "", "Not Detected", ""],
        "ResultStatusIdentifier": ["Final"] * 4 + ["Rejected"],
        "MonitoringLocationIdentifier": list("AAABB"),
        "ActivityStartDate": "2019-01-07",
        "ActivityStartTime/Time": "10:00:00",
        "ActivityStartTime/TimeZoneCode": "CST",
        "ActivityDepthHeightMeasure/MeasureUnitCode": "ft",
        "ActivityLocation/LatitudeMeasure": 43.1,
        "ActivityLocation/LongitudeMeasure": -89.4,
        "CharacteristicName": "Chlorophyll a",
        "ResultMeasure/MeasureUnitCode": "ug/l",
        "DetectionQuantitationLimitMeasure/MeasureValue": 0.001,
        "DetectionQuantitationLimitMeasure/MeasureUnitCode": "mg/l",
    }
    samples = read_samples(pd.DataFrame(columns))
    assert samples["status"].tolist() == ["ok", "quality_control", "too_deep", "ok", "rejected"]
    assert target_values(samples, "chl_a", units="ug/L")[0].tolist() == [8, 0.1, 2, 0.5, 99]
    assert (samples["time"] == pd.Timestamp("2019-01-07 16:00Z")).all()


def test_portal_results_on_different_bases_stay_apart():
    columns = {
        "Location_Identifier": list("ABC"),
        "Activity_StartDate": "2019-01-07",
        "Location_Latitude": 43.1,
        "Location_Longitude": -89.4,
        "Result_Characteristic": "Nitrate",
        "Result_Measure": [1, 4.4, 2],
        "Result_MeasureUnit": "mg/L",
        "Result_MethodSpeciation": ["as N", "as NO3", ""],
    }
    samples = read_samples(pd.DataFrame(columns))
    assert samples[["Nitrate as N", "Nitrate as NO3", "Nitrate as not stated"]].sum().tolist() == [1, 4.4, 2]


def test_a_real_portal_export(real_data):
    path = real_data / "sample_files/wqp_region5_may2019.csv"
    samples, raw = read_samples(path), pd.read_csv(path)
    assert set(samples["site"]) == set(raw["MonitoringLocationIdentifier"])
    assert (samples["lon"].between(-98, -80) | (samples["status"] != "ok")).all()
    secchi = target_values(samples, "secchi", units="m")[0].groupby(samples["site"]).mean()
    once = raw[raw["CharacteristicName"].str.contains("Secchi")].drop_duplicates(
        "MonitoringLocationIdentifier", keep=False
    )
    metres = pd.to_numeric(once["ResultMeasureValue"], errors="coerce")
    metres *= once["ResultMeasure/MeasureUnitCode"].map({"m": 1, "ft": 0.3048, "in": 0.0254})
    assert secchi[once["MonitoringLocationIdentifier"]].tolist() == pytest.approx(
        metres.tolist(), nan_ok=True
    )
    with pytest.raises(InputError, match="corrected for pheophytin"):
        target_values(samples, "chl_a")


def test_a_real_export_in_the_newer_header_style(real_data):
    samples = read_samples(real_data / "sample_files/wqp3_results.csv")
    assert samples.loc[0, ["lat", "time"]].tolist() == [43.102665, pd.Timestamp("2011-08-08 18:55Z")]
    assert target_values(samples, "conductivity", units="mS/cm")[0][:2].tolist() == pytest.approx(
        [0.471, 0.86]
    )


def test_a_real_dutch_table_with_its_site_list(real_data):
    folder = real_data / "sample_files"
    samples = read_samples(folder / "dutch_results.csv", sites=folder / "dutch_sites.csv", crs=28992)
    assert samples[["Cl", "Ntot", "Ptot", "imdcpd"]].count().sum() == 1155
    assert samples.loc[0, ["lon", "lat", "Cl"]].tolist() == pytest.approx([4.584, 52.01, 150], abs=1e-3)
    assert (samples["imdcpd_qualifier"] == "<").sum() == 3


@pytest.mark.parametrize(
    ("name", "sites", "message"),
    [
        ("dutch_results.csv", None, "no coordinates.*`sites`"),
        ("dutch_results.csv", "dutch_sites.csv", "dutch_sites.csv, row 2.*`crs`"),
        ("dutch_sites.csv", None, "no measurements"),
        ("title_row.xlsx", None, r"no coordinates.*Fecha y Hora, Altura \[m\]"),
        ("wqp_results.csv", None, "no coordinates.*`sites`"),
        ("wqp_results.csv", "wqp_sites.csv", "is not in .*wqp_sites.csv"),
        ("wqp_sites.csv", None, "no results"),
    ],
)
def test_real_files_that_lack_something_say_what(real_data, name, sites, message):
    folder = real_data / "sample_files"
    with pytest.raises(InputError, match=message):
        read_samples(folder / name, sites=sites and folder / sites)


def test_the_long_and_the_wide_parana_tables_agree(real_data):
    long = read_samples(real_data / "parana/base_de_datos_lab.csv").set_index(["date", "lon", "lat"])
    wide = read_samples(real_data / "parana/samples_wide.csv").set_index(["date", "lon", "lat"])
    turbidity = (target_values(table, "turbidity", units="NTU")[0].sort_index() for table in (long, wide))
    pd.testing.assert_series_equal(*turbidity)


def test_real_undated_soundings(real_data):
    samples = read_samples(real_data / "seribu/depth_sample.shp")
    assert len(samples) == 10_085
    assert "date" not in samples
    assert set(samples["note"]) == {"train", "test"}
    assert samples["lat"].between(-5.8, -5.6).all()
