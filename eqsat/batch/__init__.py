"""Transforming many files, on local processes or a Dask cluster. docs/batch.md is the guide."""
