"""The base estimator, and the one interface of a fitted model."""
