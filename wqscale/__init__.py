"""Satellite scenes and a few field samples in, a time series of water-quality maps out.

    import wqscale as wq

    scenes = wq.find_scenes("earth-search", area="lake.geojson", time="2019/2024")
    matchups = wq.match(scenes, wq.read_samples("field.csv"))
    model = wq.train(matchups, "chl_a", units="mg m-3")
    wq.map_series(scenes, model, "out")
    series = wq.open_series("out")

`open_cube` and `compute_features` explore the imagery lazily, and `formula_model` maps without samples.
Keywords are the pipeline file's keys. Every call uses the current Dask client, or else local threads.
`run`, like the command `wqscale run`, does all of this from a pipeline file, and writes a report.
"""

from lazy_loader import attach_stub

__version__ = "0.1.0"

# The names in __init__.pyi load on first use, because the scientific stack takes seconds to import.
__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)
