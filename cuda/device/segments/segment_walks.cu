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

// Narrow products are exact in a double, so two bounds on their sum prove nearly every narrow
// result. That takes two instructions for each, where a tighter enclosure takes nine.
template <class Values>
struct NarrowProducts : Running<GR_PRODUCTS, typename Values::Word, false> {
    Bounds weights, products;

    GR_METHOD void add(const gr_args &args, Element<typename Values::Word> element) {
        const double x = real_of<Values::TYPE>(element.kept_x());
        const double y = real_of<Values::TYPE>(element.keep ? element.y : 0);
        if (sums_weights(args))
            weights.add(y);
        products = {fma_down(x, y, products.lower), fma_up(x, y, products.upper)};
    }

    GR_INLINE gr_result round_to_own_type(const gr_args &args, const Total<GR_PRODUCTS> &total) {
        return sums_weights(args) ? gr_quick_weighted_mean(Values::TYPE, total.value)
                                  : gr_quick_sum(Values::TYPE, GR_TOTAL, total.value.products, 1);
    }

    GR_METHOD Total<GR_PRODUCTS> total(const gr_args &, uint32_t, uint32_t count) const {
        return {{weights.enclosure(), products.enclosure()}, count};
    }
};

template <class Values>
constexpr bool HAS_ROW_WEIGHTS<NarrowProducts<Values>> = true;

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
