"""Work on Dask collections. Only code that was given one imports this package."""
