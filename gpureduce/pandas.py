"""Importing this module gives each Series and DataFrame the accessor ``exact``."""

from pandas.api import extensions

from gpureduce._integrations.labelled.pandas_accessor import Exact

__all__: list[str] = []

extensions.register_series_accessor("exact")(Exact)
extensions.register_dataframe_accessor("exact")(Exact)
