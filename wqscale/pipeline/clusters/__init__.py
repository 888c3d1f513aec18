"""The cluster that a pipeline runs on."""

from wqscale.pipeline.clusters.connect import cluster_when_needed
from wqscale.pipeline.clusters.settings import ClusterSettings

__all__ = ["ClusterSettings", "cluster_when_needed"]
