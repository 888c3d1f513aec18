# Chlorophyll-a and suspended matter in urban rivers, from tree ensembles tuned by Lévy sparrow search
# (Li, Kang et al.). Guide: docs/methods/lssa-ensembles.md

area: rivers.gpkg                   # the outline of the water; leave out to map all water in the image
imagery:
  source: superdove/*.dat           # 8-band surface reflectance, dated in the name: 20220607.dat
  sensor: superdove
  glint: none
samples:
  path: samples.csv                 # date, lon, lat, chl_a, tss

targets:
  chl_a: &method
    units: ug/L
    features: [bands, pairs]
    selection: {pearson: 4}         # the paper's were B2+B7, B6+B7, B4*B7, (B1+B6)/(B1+B4)
    transform: none
    split: {by: random, test: 0.3, inner_folds: 5}
    loss: r2
    map: always
    compare:
      RF: {model: random-forest, search: none}
      AdaBoost: {model: adaboost, search: none, params: {n_estimators: 50}}
      CatBoost: {model: catboost, search: none, params: {n_estimators: 1000, learning_rate: 0.03, depth: 6}}
      LSSA-RF:
        model: random-forest
        search:
          <<: &lssa {method: levy, birds: 20, iterations: 30}
          space:
            n_estimators: {low: 10, high: 200}
            min_samples_split: {low: 2, high: 10}
            max_depth: {low: 2, high: 20}
      LSSA-AdaBoost:
        model: adaboost
        search:
          <<: *lssa
          space:
            n_estimators: {low: 10, high: 200}
            learning_rate: {low: 0.01, high: 1, log: true}
      LSSA-CatBoost:
        model: catboost
        search:
          <<: *lssa
          space:
            n_estimators: {low: 50, high: 300}
            learning_rate: {low: 0.01, high: 0.3, log: true}
            depth: {low: 2, high: 8}
  tss:
    <<: *method
    units: mg/L
    selection: {pearson: 5}         # the paper's were B8/B7, nd(B8, B7), (B8-B4)/B4, B3+B8, B6+B8
