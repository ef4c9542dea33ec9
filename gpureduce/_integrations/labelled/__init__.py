"""The accessor ``exact`` of pandas and xarray. The host library has the groups and the labels."""
