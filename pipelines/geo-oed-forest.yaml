# Water depth from a random forest that also sees map coordinates (GEO), tuned by an orthogonal experimental
# design (OED) (Zhou et al. 2023, doi:10.16232/j.cnki.1001-4179.2023.04.010).
# Guide: docs/methods/geo-oed-forest.md

area: lake.gpkg
imagery:
  source: scene/*.SAFE              # one Sentinel-2 L2A scene, as a product or as rasters
  glint: none
samples:
  path: soundings.csv               # lon, lat, and either depth, or bed elevation and water level
  within: any
  window: 1

targets:
  depth:
    units: m
    # column: bed_elevation         # with one water level for the whole survey
    # water_level: 2171.7
    features: [bands, coordinates]
    transform: none
    split: {by: random, test: 0.4}  # `block` shows how well the map holds away from the soundings
    search: none
    map: always
    compare:
      Lyzenga: {model: lyzenga}
      BP: {model: bp, params: &network {hidden: 21}, features: [bands]}
      GEO+BP: {model: bp, params: *network}
      RF:
        model: random-forest
        params: &forest {n_estimators: 400, max_depth: 100, max_features: 0.1}
        features: [bands]
      GEO+RF: {model: random-forest, params: *forest}
      GEO+OED-RF:
        model: random-forest
        search:
          method: orthogonal        # three factors at five levels: L25
          space:
            n_estimators: [100, 200, 300, 400, 500]
            max_depth: [10, 20, 50, 70, 100]
            max_features: [0.1, 0.3, 0.5, 0.7, 0.9]
