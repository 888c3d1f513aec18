"""The mapping task and the stored series."""
