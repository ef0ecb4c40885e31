"""What Dask's tasks need beyond Dask: output, the user's modules, stored results, and stalls."""
