// These kernels sum floats.
#include "device/acc/in_float32.cuh"
#include "device/acc/real_sum.cuh"

template <class Values>
using Sum = RealSum<Values>;

GR_PACK_KERNELS(real_sum, RealKinds<Sum>)
GR_ELEMENT_KERNELS(real_sum, RealKinds<Sum, Sum<AnyValues>>)
GR_KERNELS_IN_FLOAT32(real_sum, SumInFloat32)
