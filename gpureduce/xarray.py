"""Importing this module gives each DataArray and Dataset the accessor ``exact``."""

import xarray

from gpureduce._integrations.labelled.xarray_accessor import Exact

__all__: list[str] = []

xarray.register_dataarray_accessor("exact")(Exact)
xarray.register_dataset_accessor("exact")(Exact)
