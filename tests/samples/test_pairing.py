from datetime import UTC, datetime, timedelta

import pandas as pd
import shapely
from hypothesis import given
from hypothesis import strategies as st

from wqscale.core.grid import Grid
from wqscale.core.sensors import get_sensor
from wqscale.imagery.area import WaterBody
from wqscale.imagery.scenes import Asset, Overpass, Scenes, Tile
from wqscale.imagery.settings import ImagerySettings
from wqscale.samples.pairing import MatchSettings, pair

START = datetime(2021, 6, 1, tzinfo=UTC)
LON, LAT = 171.0, -43.0  # where the local day is often not that of UTC
LAKE = WaterBody("lake", shapely.Point(LON, LAT).buffer(0.01))
BANDS = {"B04": Asset("", Grid("EPSG:32759", 499_980.0, 5_300_020.0, 10.0, 10.0, 10_980, 10_980))}
times = st.integers(0, 24 * 40).map(lambda hours: START + timedelta(hours=hours))


def local_day(time):
    return (time + timedelta(hours=LON / 15)).date()


@given(st.lists(times, min_size=1, unique=True).map(sorted), times, st.integers(0, 60), st.sampled_from("hd"))
def test_the_candidates_are_all_passes_within_reach_and_the_nearest_first(passes, time, reach, unit):
    overpasses = tuple(Overpass((Tile(str(at), at, BANDS, LAKE.lonlat.envelope),)) for at in passes)
    scenes = Scenes(overpasses, (LAKE,), get_sensor(), ImagerySettings(source="none"))
    samples = pd.DataFrame({"lon": [LON], "lat": LAT, "date": local_day(time), "time": time})
    pairing = pair(scenes, samples, MatchSettings(within=f"{reach}{unit}"))[0]

    days = {at: abs((local_day(at) - local_day(time)).days) for at in passes}
    hours = {at: abs(at - time) / timedelta(hours=1) for at in passes}
    near = [at for at in passes if (hours if unit == "h" else days)[at] <= reach]
    assert [overpass.time for overpass in pairing.candidates] == sorted(near, key=hours.get)
    assert pairing.days_to_next == min((days[at] for at in passes if at not in near), default=float("inf"))
