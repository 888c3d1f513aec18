import numpy as np
import pandas as pd
import pytest

from wqscale.core.errors import InputError
from wqscale.core.sensors import get_sensor
from wqscale.samples.read import read_samples, read_spectra

NM = np.arange(400, 905, 5)
VISITS = pd.DataFrame({"site": ["A", "B"], "date": "2021-06-07", "chl": [4.0, 9.0]})


def rrs(nm, site="A"):
    """A simulated lake: a green peak, and a smaller one at the red edge."""
    shape = 0.002 + 0.01 * np.exp(-(((nm - 565) / 70) ** 2)) + 0.003 * np.exp(-(((nm - 705) / 20) ** 2))
    return shape * {"A": 1, "B": 2}[site]


def scans():
    """Two scans at each site, 10% either side of its Rrs and under different light."""
    parts = []
    for site in "AB":
        for minute, (error, light) in enumerate([(0.9, 1.0), (1.1, 0.6)]):
            down, sky, true = light * (1500 - NM), light * 2e7 / NM**2, rrs(NM, site) * error
            columns = {
                "wavelength": NM,
                "Rrs": true,
                "Lt": true * down + 0.028 * sky,
                "Lsky": sky,
                "Ed": down,
            }
            parts.append(pd.DataFrame({"site": site, "time": f"10:0{minute}", **columns}))
    return pd.concat(parts, ignore_index=True)


def wide(*channels):
    table = scans().pivot(index=["site", "time"], columns="wavelength", values=list(channels))
    return table.set_axis([f"{channel}_{nm}" for channel, nm in table], axis=1).reset_index()


def channel_rows():
    table = scans().melt(["site", "time", "wavelength"], ["Lt", "Lsky", "Ed"], "channel")
    table = table[table["time"] == "10:00"].pivot(
        index=["site", "channel"], columns="wavelength", values="value"
    )
    return table.reset_index()


LAYOUTS = {
    "wide Rrs": lambda: wide("Rrs"),
    "wide channels": lambda: wide("Lt", "Lsky", "Ed"),
    "long Rrs": lambda: scans()[["site", "wavelength", "Rrs"]],
    "long channels": lambda: scans().drop(columns="Rrs"),
}


@pytest.mark.parametrize("separate", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_mean_rrs(tmp_path, layout, separate):
    table, keys = VISITS.merge(LAYOUTS[layout]()), {}
    if separate:
        LAYOUTS[layout]().to_csv(tmp_path / "spectra.csv", index=False)
        table, keys = VISITS, {"spectra": tmp_path / "spectra.csv"}
    spectra = read_spectra(table, **keys)
    assert spectra["site"].tolist() == ["A"] * len(NM) + ["B"] * len(NM)
    np.testing.assert_allclose(spectra["rrs"], np.r_[rrs(NM), rrs(NM, "B")])
    samples = read_samples(table, **keys)
    assert samples["chl"].tolist() == [4, 9]
    assert samples.loc[0, ["status", "sensor", "reflectance"]].tolist() == ["ok", "sentinel-2", "water"]
    assert samples["B03"].tolist() == pytest.approx([np.pi * rrs(560, site) for site in "AB"], rel=0.03)


def test_a_row_for_each_channel_and_another_rho():
    table = VISITS.merge(channel_rows())
    np.testing.assert_allclose(read_spectra(table)["rrs"][: len(NM)], 0.9 * rrs(NM))
    glint = 0.028 * 2e7 / NM**2 / (1500 - NM)
    np.testing.assert_allclose(
        read_spectra(table, spectra={"rho": 0})["rrs"][: len(NM)], 0.9 * rrs(NM) + glint
    )


def test_channels_on_wavelengths_of_their_own():
    parts = [("Lt", NM, rrs(NM) * (1500 - NM) + 0.028 * 50), ("Lsky", NM - 2, 50), ("Ed", NM + 1, 1499 - NM)]
    table = pd.concat(pd.DataFrame({"site": "A", "type": c, "nm": nm, "value": v}) for c, nm, v in parts)
    np.testing.assert_allclose(read_spectra(table)["rrs"], rrs(NM[1:-1]))


def test_a_column_for_each_scan_must_say_what_it_holds(tmp_path):
    columns = {"Wavelength": NM, "A_1": np.pi * rrs(NM) * 0.9, "A_2": np.pi * rrs(NM) * 1.1}
    pd.DataFrame(columns).to_csv(tmp_path / "asd.txt", index=False, sep="\t")
    with pytest.raises(InputError, match="quantity"):
        read_samples(VISITS, spectra=tmp_path / "asd.txt")
    spectra = {"path": tmp_path / "asd.txt", "quantity": "reflectance"}
    np.testing.assert_allclose(read_spectra(VISITS, spectra=spectra)["rrs"], rrs(NM))
    assert read_samples(VISITS, spectra=spectra)["status"].tolist() == ["ok", "no_spectrum"]


def test_bands_that_a_spectrum_does_not_cover_are_left_out():
    table = VISITS.merge(wide("Rrs")).drop(columns=[f"Rrs_{nm}" for nm in NM[NM > 850]])
    table.loc[table["site"] == "B", "Rrs_640":"Rrs_690"] = np.nan
    bands = read_samples(table).filter(regex=r"^B\d")
    assert list(bands) == ["B01", "B02", "B03", "B04", "B05", "B06", "B07"]
    assert bands.isna().sum().to_dict() == dict.fromkeys(bands, 0) | {"B04": 1}


def test_a_declared_sensor_takes_centres_and_widths():
    camera = {"name": "camera", "resolution": 1, "bands": {"G": [550, 40], "SWIR": [1600, 90]}}
    samples = read_samples(pd.DataFrame({"site": "A", "wavelength": NM, "rrs": NM * 1e-5}), sensor=camera)
    assert samples["G"][0] == pytest.approx(np.pi * 550e-5)
    assert "SWIR" not in samples


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (lambda: wide("Lt", "Ed"), "no Lsky"),
        (lambda: scans()[["site", "wavelength"]].assign(rrs=1.2), "row 1.*percent"),
        (lambda: wide("Rrs").assign(Rrs_500=["1e-3", "x", "0", "0"]), "row 2: 'x' in column 'Rrs_500'"),
        (lambda: pd.DataFrame({"site": "A", "wavelength": [443, 560, 665], "rrs": 0.01}), "cover no band"),
    ],
)
def test_mistakes_in_spectra(table, message):
    with pytest.raises(InputError, match=message):
        read_samples(table())


def test_undated_spectra_cannot_be_shared_between_visits(tmp_path):
    wide("Rrs").to_csv(tmp_path / "spectra.csv", index=False)
    visits = pd.concat([VISITS, VISITS.assign(date="2021-07-05")])
    with pytest.raises(InputError, match="several days"):
        read_samples(visits, spectra=tmp_path / "spectra.csv")
    wide("Rrs").assign(date="2021-07-05").to_csv(tmp_path / "spectra.csv", index=False)
    assert read_samples(visits, spectra=tmp_path / "spectra.csv")["B03"].notna().tolist() == [0, 0, 1, 1]


def test_a_response_file_with_a_column_for_each_band(tmp_path):
    (tmp_path / "srf.csv").write_text("SR_WL,S2C_SR_AV_B3,S2C_SR_AV_B10\n0.55,0,0\n0.57,1,0\n0.59,0,1\n")
    table = pd.DataFrame({"site": "A", "wavelength": NM, "rrs": NM * 1e-5})
    assert read_samples(table, spectra={"response": tmp_path / "srf.csv"})["B03"][0] == pytest.approx(
        np.pi * 570e-5
    )
    with pytest.raises(InputError, match="centres B03 on 570 nm"):
        read_samples(table, sensor="zhuhai-1", spectra={"response": tmp_path / "srf.csv"})


@pytest.mark.parametrize(
    ("satellite", "sensor", "tolerance"),
    [("S2A", "sentinel-2", 0.005), ("L8", "landsat", 0.005), ("SuperDove", "superdove", 0.05)],
)
def test_bands_agree_with_the_published_responses(real_data, tmp_path, satellite, sensor, tolerance):
    published = pd.read_csv(real_data / "srf/srf_long.csv").query("sensor == @satellite")
    published.to_csv(tmp_path / "srf.csv", index=False)
    names = list(get_sensor(sensor).band_names)
    weighted = published.assign(product=published["response"] * rrs(published["wavelength_nm"])).groupby(
        "band"
    )
    expected = (np.pi * weighted["product"].sum() / weighted["response"].sum())[names].tolist()
    nm = np.arange(350, 2500)
    table = pd.DataFrame({"site": "A", "wavelength": nm, "rrs": rrs(nm)})
    assert read_samples(table, sensor=sensor).loc[0, names].tolist() == pytest.approx(expected, rel=tolerance)
    from_file = read_samples(table, sensor=sensor, spectra={"response": tmp_path / "srf.csv"})
    assert from_file.loc[0, names].tolist() == pytest.approx(expected, rel=0.002)


def test_a_spectrum_is_not_mistaken_for_its_spread():
    table = pd.DataFrame({"site": "A", "wavelength": NM, "Rrs": rrs(NM), "Rrs (sd)": 0.001})
    with pytest.raises(InputError, match=r"'Rrs' or in 'Rrs \(sd\)'"):
        read_samples(table)
