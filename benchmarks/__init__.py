"""Benchmarks. Each bench_*.py has a docstring that gives its title and method, and `measure()`."""
