# The Paraná River, Argentina: eight Sentinel-2 dates with same-day boat samples. Three have strong sun glint.
# The data's credit and licence are in CREDIT.txt.

imagery:
  source: data/*.tif
  scale: 0.0001
  offset: -0.1              # the +1000 of newer Sentinel-2 products is still in these pixels
samples:
  path: data/base_de_datos_lab.csv
  columns: {date: fecha, lon: longitud, lat: latitud, parameter: param, value: valor}

targets:
  turbidity: {column: turb, units: NTU}
  secchi: {units: cm}

monitor:
  title: Paraná River
  note: Samples and scenes by V. Gauto and GISTAQ, UTN Resistencia. Contains modified Copernicus Sentinel data.
