# Conductivity and turbidity in a lake, from a BP network and an SVR, each tuned by sparrow search and then
# coupled (Ren). Guide: docs/methods/ssa-bp-svm.md

area: lake.gpkg
time: 2021/2022                     # the period to map, which must hold the sampling dates
imagery:
  source: earth-search              # Sentinel-2 L2A; or your own, such as scenes/*.SAFE
  resolution: 10
  glint: none
samples:
  path: samples.csv                 # date, lon, lat, conductivity, turbidity, from many dates

targets:
  conductivity: &method
    units: uS/cm
    features: [bands, sums, differences, products, ratios, water_indices, "nd(B08, B04)"]
    selection: {pearson: 6}
    transform: none
    # Three dates of fifteen. To choose them: {dates: [2021-05-03, 2021-11-09, 2022-04-08], inner_folds: 3}
    split: {by: date, test: 0.2, inner_folds: 3}
    map: always
    compare:
      BP:
        model: bp
        params: &network {goal: 0.001, alpha: 0, validation_fraction: 0.33}
        search: grid                # tries the numbers of hidden nodes; the starting weights are random
      SVM: {model: svr, search: none}
      SSA-BP:
        model: bp
        params: *network
        search: &ssa {method: original, birds: 20, iterations: 50}
      SSA-SVM:
        model: svr
        search: &ssa-svm
          <<: *ssa
          space:
            C: {low: 0.01, high: 100, log: true}
            gamma: {low: 0.001, high: 100, log: true}
      SSA-BP-SVM: {model: bp-svm, params: *network, search: *ssa-svm}
  turbidity:
    <<: *method
    units: NTU
