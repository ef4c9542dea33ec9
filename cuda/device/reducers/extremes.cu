// These kernels find the least and the greatest element.
#include "device/reducers/extremes.cuh"

GR_WIDTH_KERNELS(extremes, Extremes)
GR_ELEMENT_KERNELS(extremes_any, AnyExtremes)
