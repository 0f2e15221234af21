"""Places where an estimator runs: the reference, the host and emulated cores."""
