"""Fits to rows that are not in this process: Dask's blocks, or an accumulator's sums."""
