"""Error bounds of nonlinear specs, derived on the finished integer program."""
