"""A simulated lake, for trying wqscale without a network."""
