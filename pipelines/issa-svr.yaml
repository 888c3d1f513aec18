# Coastal COD and chlorophyll-a from an SVR that is trained on field spectra and tuned by annealed sparrow
# search (Liu et al. 2024, doi:10.12347/j.ycyk.20240120001). Guide: docs/methods/issa-svr.md

area: bay.gpkg
imagery:
  source: c2rcc/*.tif               # Sentinel-2 after a correction for water, with layers rrs_B1, rrs_B2, ...
  # bands: [B01, B02, B03, B04, B05, B06, B07, B8A]     # if the layers have no names
  reflectance: rrs                  # `water` if they are rhow
  glint: none
samples:
  path: samples.csv                 # site, date, lon, lat, cod, chl_a
  spectra:
    path: spectra.csv               # site, date, wavelength, and Lt, Lsky and Ed, or Rrs
    rho: 0.028
validation:
  path: samples.csv                 # the same stations, scored again from the satellite's pixels

targets:
  cod: &method
    units: mg/L
    normalise: true
    features: [ratios, differences, products]
    selection: {pearson: 2}         # the paper's were B1/B2, B7/B6
    transform: none
    split: {per_date: 5, repeats: 100}    # the slow part; try `repeats: 5` first
    map: always
    compare:
      MLR: {model: linear}
      SVR: {model: svr, search: none}
      SSA-SVR:
        model: svr
        search: &swarm
          method: original
          birds: 50
          iterations: 200
          space:
            C: {low: 0.01, high: 100, log: true}
            gamma: {low: 0.001, high: 100, log: true}
      ISSA-SVR:
        model: svr
        search: {<<: *swarm, method: annealed}
  chl_a:
    <<: *method
    units: ug/L
    selection: {pearson: 3}         # the paper's were B1/B3, B3/B2, B4*B3
