"""The pipeline file, its stages and the clusters that run them."""
