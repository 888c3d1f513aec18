# A reef in the Seribu Islands, Indonesia: depth from one image and undated soundings.
# The data's credit and licence are in CREDIT.txt.

imagery:
  source: data/image.tif
  date: 2020-01-01          # a stand-in: the image's date is unknown
  bands: [B02, B03, B04, B08]     # the file names none; that it is Sentinel-2 is inferred
  scale: 0.0001
  offset: 0
samples:
  path: data/depth_sample.shp
  window: 1

targets:
  depth:
    column: Z_Koreksi
    units: m
    range: [0, 10]
    split: note             # the survey's own train and test soundings

monitor:
  title: Seribu Islands
  note: Soundings and image from R. M. Harrys. The image's date is unknown. Contains modified Copernicus Sentinel data.
