"""However a table is spelled, the reader gives its values back, or says why not."""

import contextlib
import csv
import datetime as dt

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wqscale.core.errors import InputError
from wqscale.samples.read import read_samples
from wqscale.samples.values import target_values

SAMPLES = st.lists(
    st.tuples(
        st.text("abcé湖 ,;\"'-", max_size=6).map(lambda name: f"S{name}1"),
        st.dates(dt.date(1985, 1, 1), dt.date(2030, 1, 1)),
        st.integers(-1_790_000, 1_790_000).map(lambda lon: lon / 10_000),
        st.integers(1, 800_000).map(lambda lat: lat / 10_000),
        st.integers(1, 500_000).map(lambda chl: chl / 100),
        st.booleans(),
    ),
    min_size=1,
    max_size=8,
    unique_by=lambda sample: sample[2],
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("tables") / "field.csv"


def write(path, rows, separator=",", encoding="utf-8"):
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, delimiter=separator).writerows(rows)


@given(
    samples=SAMPLES,
    separator=st.sampled_from(",;\t|"),
    mark=st.sampled_from(".,"),
    date_format=st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y", "%Y%m%d"]),
    case=st.sampled_from([str.lower, str.upper, str.title]),
    title=st.sampled_from([[], [["Lake survey"], []]]),
    long=st.booleans(),
    order=st.permutations(range(5)),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_any_spelling_gives_the_same_samples(
    path, samples, separator, mark, date_format, case, title, long, order, encoding
):
    rows = [[case(name) for name in ("site", "date", "longitude", "latitude", "value" if long else "chl")]]
    for site, date, lon, lat, chl, censored in samples:
        numbers = (f"{lon:.4f}", f"{lat:.4f}", f"{'<' * censored}{chl:.2f}")
        rows.append([site, date.strftime(date_format), *(text.replace(".", mark) for text in numbers)])
    rows = [[row[at] for at in order] + long * ["chl" if n else "parameter"] for n, row in enumerate(rows)]
    write(path, title + rows, separator, encoding)
    try:
        found = read_samples(path)
    except InputError as error:
        assert "date_order" in str(error)
        assert "/" in date_format and all(sample[1].day <= 12 for sample in samples)
        return
    sites, dates, lons, lats, values, censored = map(list, zip(*samples, strict=True))
    assert (found["site"].tolist(), found["date"].dt.date.tolist()) == (sites, dates)
    assert (found["lon"].tolist(), found["lat"].tolist()) == (lons, lats)
    assert target_values(found, "chl")[0].tolist() == [
        v / (1 + c) for v, c in zip(values, censored, strict=True)
    ]


HEADERS = (
    "site date time lon lat x y depth sample_depth parameter value unit chl B04 status wavelength rrs tz"
)
CELLS = st.sampled_from(
    ["", "8", "47.5", "1,234", "<2", "ND", "2021-06-07", "9:30", "mg/L", "ok", "1e999", "UTC"]
)


@given(
    header=st.lists(st.sampled_from(HEADERS.split()), max_size=5),
    rows=st.lists(st.lists(CELLS | CELLS | st.text(max_size=5), min_size=5, max_size=5), max_size=4),
)
def test_any_table_is_read_or_refused_with_a_message(path, header, rows):
    write(path, [["lon", "lat", *header]] + [[8, 47, *row[: len(header)]] for row in rows])
    with contextlib.suppress(InputError):
        found = read_samples(path)
        assert 0 < len(found) <= len(rows)
        assert found["status"].notna().all()
