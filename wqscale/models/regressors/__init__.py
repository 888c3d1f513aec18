"""The regressors: how each is tuned, fitted and turned into a compiled model."""
