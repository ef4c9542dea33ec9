#include "device/walks.cuh"

using Float16Sum = NarrowRealSum<GR_FLOAT16, uint16_t>;
using Bfloat16Sum = NarrowRealSum<GR_BFLOAT16, uint16_t>;
using Float32Sum = NarrowRealSum<GR_FLOAT32, uint32_t>;
using Float64Sum = WideRealSum<Inputs<uint64_t, false>>;

GR_TYPED_KERNELS(real_sum_float16, Float16Sum)
GR_TYPED_KERNELS(real_sum_bfloat16, Bfloat16Sum)
GR_TYPED_KERNELS(real_sum_float32, Float32Sum)
GR_TYPED_KERNELS(real_sum_float64, Float64Sum)
GR_ELEMENT_KERNELS(real_sum_any, WideRealSum<AnyInputs<false>>)
