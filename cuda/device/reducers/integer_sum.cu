// These kernels sum integers.
#include "device/reducers/integer_sum.cuh"

GR_WIDTH_KERNELS(integer_sum, IntegerSum)
GR_ELEMENT_KERNELS(integer_sum_any, AnyIntegerSum)
