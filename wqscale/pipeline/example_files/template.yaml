# A wqscale pipeline. Paths are relative to this file.
# Try `wqscale check pipeline.yaml`, then `wqscale run pipeline.yaml`.

area: lakes.gpkg            # a vector file with a polygon for each water body, or [west, south, east, north]
time: 2019/..               # an open end adds the new passes on every run

imagery:
  source: earth-search      # or planetary-computer, cdse, a STAC URL or file, or a glob such as scenes/*.tif
  # resolution: 20          # in m; 20 is four times less work than 10
  # bands: [B02, B03, B04]  # for rasters that don't name their layers
  # scale: 0.0001           # for rasters that don't say
  # offset: -0.1

samples:                    # leave out if every target is a formula
  path: field.csv           # needs a date, coordinates, and what was measured
  # columns: {date: fecha, lon: longitud, lat: latitud}    # only those that are not recognised
  # within: 1d              # how far a sample may be from a pass
  # window: 3               # pixels on a side

targets:
  chl_a:
    # column: chl_ug_l      # default: the target's name
    units: mg m-3
    # model: auto           # or a name from `wqscale list models`
    # split: date           # what is held out for the scores
  # ndci: {formula: ndci}   # mapped without training; see `wqscale list features`

cluster: local              # or a scheduler's address, such as tcp://scheduler:8786
output: out
