// These kernels find the first position of the least or of the greatest element.
#include "device/reducers/position.cuh"

GR_REAL_KERNELS(position, RealPosition)
GR_WIDTH_KERNELS(position, Position)
GR_ELEMENT_KERNELS(position_any, AnyPosition)
