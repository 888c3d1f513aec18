"""Regressors, their tuning and validation, and the compiled form that maps."""
