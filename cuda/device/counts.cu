#include "device/walks.cuh"

using Float16Count = Count<CompareReals<GR_FLOAT16, uint16_t>>;
using Bfloat16Count = Count<CompareReals<GR_BFLOAT16, uint16_t>>;
using Float32Count = Count<CompareReals<GR_FLOAT32, uint32_t>>;
using Float64Count = Count<CompareReals<GR_FLOAT64, uint64_t>>;

GR_TYPED_KERNELS(count_float16, Float16Count)
GR_TYPED_KERNELS(count_bfloat16, Bfloat16Count)
GR_TYPED_KERNELS(count_float32, Float32Count)
GR_TYPED_KERNELS(count_float64, Float64Count)
GR_TYPED_KERNELS(count_8bit, Count<CompareWholes<uint8_t>>)
GR_TYPED_KERNELS(count_16bit, Count<CompareWholes<uint16_t>>)
GR_TYPED_KERNELS(count_32bit, Count<CompareWholes<uint32_t>>)
GR_TYPED_KERNELS(count_64bit, Count<CompareWholes<uint64_t>>)
GR_ELEMENT_KERNELS(count_any, Count<CompareAny>)
