// These kernels sum floats.
#include "device/acc/real_sum.cuh"

GR_REAL_KERNELS(real_sum, RealSum)
GR_ELEMENT_KERNELS(real_sum_any, RealSum<AnyValues>)
