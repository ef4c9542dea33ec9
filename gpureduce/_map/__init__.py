"""Computed terms: `map` traces a function into a formula, which the extension runs."""

from gpureduce._map.compiler import offer_nvrtc

offer_nvrtc()
