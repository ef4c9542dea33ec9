#include "device/walks.cuh"

GR_TYPED_KERNELS(whole_sum_8bit, WholeSum<uint8_t>)
GR_TYPED_KERNELS(whole_sum_16bit, WholeSum<uint16_t>)
GR_TYPED_KERNELS(whole_sum_32bit, WholeSum<uint32_t>)
GR_TYPED_KERNELS(whole_sum_64bit, WholeSum<uint64_t>)
GR_ELEMENT_KERNELS(whole_sum_any, AnyWholeSum)
