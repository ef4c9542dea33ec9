// These kernels sum the floats of segments, with weights and without.
#include "device/acc/products.cuh"
#include "device/acc/real_sum.cuh"
#include "device/segments/walk.cuh"

GR_REAL_SEGMENT_KERNELS(real_sum, 3, RealSum)
GR_SEGMENT_KERNEL(real_sum_any, 3, RealSum<AnyValues>)
GR_REAL_SEGMENT_KERNELS(products, 2, Products)
GR_SEGMENT_KERNEL(products_any, 3, Products<AnyValues>)
