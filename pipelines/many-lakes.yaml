# A region's lakes over many years: one model for each target, maps of every pass, trends and alerts.
# `wqscale check` gives the size of the job first. Each later run adds only the new passes.

area: lakes.gpkg                    # a polygon for each lake, named by its `name` column
time: 2017/..
imagery:
  source: earth-search
  resolution: 20                    # a quarter of the pixels of 10 m, and the red edge's own size
  max_cloud: 80
samples:
  path: samples.csv                 # date, lon, lat, chl_a, secchi, from as many of the lakes as you have
  within: 2d

targets:
  chl_a:
    units: mg m-3
    split: waterbody                # scored on lakes that the model has not seen, as most mapped lakes are
  secchi:
    units: m
    split: waterbody
  turbidity: {formula: tur_dogliotti}     # needs no samples, and is labelled as uncalibrated

monitor:
  title: Regional lakes
  thresholds:
    chl_a:
      - {name: Watch, above: 12}
      - {name: Alert, above: 24}
    secchi: {below: 1}
  min_observed: 0.3                 # the share of a lake that a pass must show to count
  composites: year

cluster: local                      # or a scheduler's address, such as tcp://scheduler:8786
output: out
