"""Polars, xarray and numba, each with its settings."""

# %%
import numba
import numpy as np
import polars as pl
import xarray as xr

pl.Config.set_float_precision(2)
xr.set_options(arithmetic_join="outer")
table = pl.DataFrame({"site": ["a", "b", "a", "b"], "rain": [1.0, 2.5, 4.0, 8.25]})
query = table.lazy().group_by("site", maintain_order=True).agg(pl.col("rain").mean())
field = xr.DataArray(np.arange(4.0), coords={"day": range(4)}, name="rain")
data = field.to_dataset()

# %% offload
WEIGHT = 0.5


@numba.njit
def smooth(values):
    return np.cumsum(values) * WEIGHT


@numba.njit
def draw(seed):
    if seed:
        np.random.seed(seed)
    return np.random.random()


@numba.vectorize(["float64(float64)"])
def halve(value):
    return value * WEIGHT


means = query.collect()
print(">", draw(1), (field[:2] + field[1:]).values, ascii(str(means)))

# %% offload
data["smooth"] = "day", smooth(field.values)
field[0] = 9

# %%
data["smooth"].plot()
print(">", data["rain"].values, halve(data["smooth"].values), draw(0), means.rows())

# %% release
# %% offload
table.insert_column(2, pl.Series("half", halve(table["rain"].to_numpy())))
print(">", smooth(data["rain"].values), draw(0), (field[:2] + field[1:]).size)

# %%
print(">", table.rows())
