// These kernels sum the products of integers.
#include "device/reducers/integer_dot.cuh"

GR_WIDTH_KERNELS(integer_dot, IntegerDot)
GR_ELEMENT_KERNELS(integer_dot_any, AnyIntegerDot)
