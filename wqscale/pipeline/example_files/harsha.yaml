# Harsha Lake, Ohio: one Sentinel-2 date, and chlorophyll-a at 42 sites.
# The data's credit and licence are in CREDIT.txt.

area: data/Harsha_Lake.gpkg
imagery:
  source: data/S2_Harsha_08082016.tif
  date: 2016-08-08
  bands: [null, B02, B03, B04, B05, B06, B07, B11, B12]     # the file names none; this order is inferred
  scale: 0.0001
  offset: 0
samples:
  path: data/Harsha_wq_points_sub.gpkg

targets:
  chl_a: {column: Chl_ugL, units: ug/L}

monitor:
  title: Harsha Lake
  note: Samples and scene from R. A. Johansen, doi:10.5281/zenodo.2003619. Contains modified Copernicus Sentinel data.
