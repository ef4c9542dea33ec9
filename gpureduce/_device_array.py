"""A DeviceArray that release 0.2.0 pickled names this module for its loader."""

from gpureduce._arrays.device_array import to_device

__all__ = ["to_device"]
