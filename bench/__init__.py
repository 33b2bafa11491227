"""Benchmarks: an asv suite, and a race against other solvers (``python -m bench.race``)."""
