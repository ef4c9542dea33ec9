"""Column sums that NumPy gets wrong, on every device of this machine."""

import numpy as np

import gpureduce

ones = np.ones((18_000_000, 2), np.float32)
print("NumPy", ones.sum(axis=0).tolist())  # stops counting at 2**24
for device in gpureduce.devices():
    print(device, gpureduce.sum_columns(ones, device=device).tolist())

print(gpureduce.explain(gpureduce.sum_columns, ones))
