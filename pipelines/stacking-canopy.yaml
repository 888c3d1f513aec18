# Mangrove canopy chlorophyll from a stack of seven models, on Zhuhai-1 OHS against Sentinel-2, beside SNAP's
# biophysical processor (Fu et al.). Guide: docs/methods/stacking-canopy.md
# Training needs XGBoost: pip install ".[xgboost]"

area: mangroves.gpkg
imagery:
  source: sentinel-2/*.SAFE         # one L2A scene; SL2P takes the sun and view angles from its metadata
  surface: vegetation
other_imagery:
  ohs:
    source: ohs/*.tif               # 32 bands of surface reflectance, dated in the name: 20201105.tif
    sensor: zhuhai-1
    scale: 0.0001
    surface: vegetation
samples:
  path: plots.csv                   # date, lon, lat, and canopy_chlorophyll: leaf chlorophyll x LAI
  within: 84d
  window: 1

targets:
  canopy_chlorophyll:
    units: ug cm-2
    model: stacking
    features: [vegetation_indices, differences, ratios, normalised_differences]
    selection: {normality: true, pearson: 11, xgboost: 8}
    transform: box-cox
    split: {by: random, test: 0.274}      # 60 plots of 219
    search:
      method: grid
      space:
        lasso.alpha: [0.0001, 0.001, 0.01, 0.1]
        ridge.alpha: [0.01, 0.05, 0.25, 1, 5]
        elastic-net.alpha: [0.0001, 0.001, 0.01, 0.1]
        knn.n_neighbors: [3, 5, 10, 15, 20]
        random-forest.n_estimators: &trees [50, 100, 150, 200, 250, 300]
        gradient-boosting.n_estimators: *trees
        gradient-boosting.max_depth: [1, 2, 3]
        xgboost.n_estimators: *trees
        xgboost.max_depth: [1, 2, 3]
    map: always
    compare:
      OHS stack: {imagery: ohs}
      Sentinel-2 stack: {}
      SL2P:
        model: sl2p
        params: {coefficients: snap/3_0/S2A}      # your own copy of SNAP's folder that holds LAI_Cab
