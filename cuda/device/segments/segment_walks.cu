// These are the walks over segments. Only the common types have kernels of their own, as
// host/segments.c knows.
#include "device/reducers/count.cuh"
#include "device/reducers/extremes.cuh"
#include "device/reducers/integer_sum.cuh"
#include "device/reducers/moments.cuh"
#include "device/reducers/position.cuh"
#include "device/reducers/products.cuh"
#include "device/reducers/real_sum.cuh"
#include "device/segments/walk.cuh"

#define NARROW_KERNELS(name, ...)                                                                  \
    GR_SEGMENT_KERNELS(real_sum_##name, 3, RealSum<Reals<__VA_ARGS__>>)                            \
    GR_SEGMENT_KERNELS(products_##name, 3, NarrowProducts<Reals<__VA_ARGS__>>)

NARROW_KERNELS(float16, GR_FLOAT16, uint16_t)
NARROW_KERNELS(bfloat16, GR_BFLOAT16, uint16_t)
NARROW_KERNELS(float32, GR_FLOAT32, uint32_t)
GR_SEGMENT_KERNELS(real_sum_float64, 3, RealSum<Reals<GR_FLOAT64, uint64_t>>)
GR_SEGMENT_KERNELS(products_float64, 2, Products<Reals<GR_FLOAT64, uint64_t>>)
GR_SEGMENT_KERNEL(real_sum_any, 3, RealSum<AnyValues>)
GR_SEGMENT_KERNEL(products_any, 3, Products<AnyValues>)

GR_SEGMENT_KERNELS(moments_float32, 2, Moments<Reals<GR_FLOAT32, uint32_t>>)
GR_SEGMENT_KERNELS(moments_float64, 2, Moments<Reals<GR_FLOAT64, uint64_t>>)
GR_SEGMENT_KERNEL(moments_any, 3, Moments<AnyValues>)

GR_SEGMENT_KERNELS(extremes_16bit, 3, Extremes<uint16_t>)
GR_SEGMENT_KERNELS(extremes_32bit, 3, Extremes<uint32_t>)
GR_SEGMENT_KERNELS(extremes_64bit, 3, Extremes<uint64_t>)
GR_SEGMENT_KERNEL(extremes_any, 4, AnyExtremes)

GR_SEGMENT_KERNELS(position_float32, 3, Position<uint32_t>)
GR_SEGMENT_KERNELS(position_float64, 3, Position<uint64_t>)
GR_SEGMENT_KERNEL(position_any, 4, AnyPosition)
GR_SEGMENT_KERNEL(ends, 4, Ends)

GR_SEGMENT_KERNEL(integer_sum_any, 4, AnyIntegerSum)
GR_SEGMENT_KERNEL(count_any, 4, Members)
