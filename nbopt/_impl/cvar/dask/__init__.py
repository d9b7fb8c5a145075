"""CVaR of Dask collections: workers scan and reduce, and the driver holds a bounded sample."""
