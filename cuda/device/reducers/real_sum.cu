// These kernels sum floats.
#include "device/reducers/in_float32.cuh"
#include "device/reducers/real_sum.cuh"

GR_REAL_KERNELS(real_sum, RealSum)
GR_KERNELS_IN_FLOAT32(real_sum, SumInFloat32)
GR_ELEMENT_KERNELS(real_sum_any, RealSum<AnyValues>)
