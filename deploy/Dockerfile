# From the repository's root:
#   docker build --file deploy/Dockerfile --tag wqscale .
#   docker run --rm --user "$(id -u)" --volume "$PWD:/study" wqscale run pipeline.yaml
FROM python:3.12-slim

# The wheels of rasterio, XGBoost and CatBoost expect these from the system.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libexpat1 libgomp1 \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md LICENSE /src/
COPY wqscale /src/wqscale
# hadolint ignore=DL3013
RUN pip install --no-cache-dir "/src[export,planetary-computer,s3,xgboost]"

# Any user may run it, so caches go where any user can write.
ENV HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba
USER 1000
WORKDIR /study
ENTRYPOINT ["wqscale"]
CMD ["--help"]
