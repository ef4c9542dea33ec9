// These running values are for GPUs that run few float64 instructions, as most do. They enclose
// narrow floats in float32 arithmetic, and turn to float64 only once in many elements. Their totals
// are the usual ones. A term that leaves the range of float32 makes its output unproved.
#pragma once

#include "device/load/values.cuh"
#include "device/reducers/enclosures.cuh"
#include "device/walk/kernels.cuh"

// The true sum is `flushed` + `head` + `errors` + `product_errors`. The errors of additions are
// multiples of the elements' last bits, so their own sum is nearly always exact. Those of products
// never are, and would spoil that.
template <bool HAS_PRODUCTS>
struct FloatSum {
    float head = 0;
    BoundsOf<float> errors, product_errors;
    float witness = 0; // the IEEE sum if any term is truly NaN or infinite, and otherwise finite
    Bounds flushed;

    GR_METHOD void add_finite(float value) {
        const gr_pair32 sum = gr_two_sum32(head, value);
        head = sum.high;
        errors.add(sum.low);
    }

    GR_METHOD void watch(float value) {
        witness = fmaf(value, 0x1p-64F, witness);
    }

    GR_METHOD void add(float value) {
        add_finite(value);
        watch(value);
    }

    GR_METHOD void add_product(float x, float y) {
        const float product = x * y;
        add_finite(product);
        product_errors.lower = add_down(product_errors.lower, fma_down(x, y, -product));
        product_errors.upper = add_up(product_errors.upper, fma_up(x, y, -product));
    }

    GR_METHOD Bounds bounds() const {
        BoundsOf<float> tail = errors;
        if constexpr (HAS_PRODUCTS)
            tail = {add_down(tail.lower, product_errors.lower),
                    add_up(tail.upper, product_errors.upper)};
        const double wide_head = head;
        return {add_down(flushed.lower, add_down(wide_head, (double)tail.lower)),
                add_up(flushed.upper, add_up(wide_head, (double)tail.upper))};
    }

    GR_METHOD void flush() {
        flushed = bounds();
        head = 0;
        errors = product_errors = {};
    }

    GR_METHOD gr_enclosure enclosure() const {
        if (!(fabsf(witness) < INFINITY))
            return {witness, 0, 0};
        const gr_enclosure sum = bounds().enclosure();
        return gr_is_finite(sum.error_bound) ? sum : gr_enclosure{0, 0, (double)INFINITY};
    }
};

template <gr_reducer REDUCER, class Values>
struct InFloat32 : Running<REDUCER, typename Values::Word> {
    // An enclosure's width grows with the heads, so they start again after this many elements.
    static constexpr uint32_t FLUSHED_ELEMENTS = 128;
    static constexpr bool HEAVY = sizeof(typename Values::Word) == 2;
    uint32_t unflushed = 0;

    GR_METHOD bool is_due(uint32_t added) {
        unflushed += added;
        const bool due = unflushed >= FLUSHED_ELEMENTS;
        unflushed = due ? 0 : unflushed;
        return due;
    }
};

template <class Values>
struct SumInFloat32 : InFloat32<GR_REAL_SUM, Values> {
    FloatSum<false> sum;

    GR_METHOD void add(const gr_args &args, Element<typename Values::Word> element) {
        sum.add(Values::value(args.recipe.x_type, element.kept_x()));
    }

    GR_METHOD void end_batch(const gr_args &, uint32_t added) {
        if (this->is_due(added))
            sum.flush();
    }

    GR_METHOD Total<GR_REAL_SUM> total(const gr_args &, uint32_t, uint32_t count) const {
        return {sum.enclosure(), count};
    }
};

template <class Values>
struct ProductsInFloat32 : InFloat32<GR_PRODUCTS, Values> {
    static constexpr int ROW_BLOCKS = 2;
    FloatSum<false> weights;
    FloatSum<true> products;

    GR_METHOD void add(const gr_args &args, Element<typename Values::Word> element) {
        const float x = Values::value(args.recipe.x_type, element.kept_x());
        const float y = Values::value(args.recipe.y_type, element.keep ? element.y : 0);
        products.add_product(x, y);
        products.witness += fabsf(x) < INFINITY && fabsf(y) < INFINITY ? 0 : x * y;
        if (sums_weights(args))
            weights.add(y);
    }

    GR_METHOD void end_batch(const gr_args &args, uint32_t added) {
        if (!this->is_due(added))
            return;
        products.flush();
        if (sums_weights(args))
            weights.flush();
    }

    GR_METHOD Total<GR_PRODUCTS> total(const gr_args &args, uint32_t, uint32_t count) const {
        return {{sums_weights(args) ? weights.enclosure() : gr_enclosure{}, products.enclosure()},
                count};
    }
};

template <class Values>
struct MomentsInFloat32 : InFloat32<GR_MOMENTS, Values> {
    static constexpr int ROW_BLOCKS = 2;
    FloatSum<false> sum;
    FloatSum<true> squares;
    float shift = 0;
    bool started = false;

    GR_METHOD void add(const gr_args &args, Element<typename Values::Word> element) {
        const float value = Values::value(args.recipe.x_type, element.kept_x());
        shift = (started | !gr_shifts(&args.recipe)) ? shift : value;
        started |= element.keep;
        sum.add(value);
        squares.watch(fabsf(value));
        // The square of high + low has three parts, of which the lower bound can leave out low².
        const auto [high, low] = gr_two_sum32(element.keep ? value : shift, -shift);
        squares.add_product(high, high);
        BoundsOf<float> &errors = squares.product_errors;
        errors.lower = fma_down(high, 2 * low, errors.lower);
        errors.upper = fma_up(high, 2 * low, fma_up(low, low, errors.upper));
    }

    GR_METHOD void end_batch(const gr_args &, uint32_t added) {
        if (!this->is_due(added))
            return;
        sum.flush();
        squares.flush();
    }

    GR_METHOD Total<GR_MOMENTS> total(const gr_args &, uint32_t, uint32_t count) const {
        return {{sum.enclosure(), squares.enclosure(), shift}, count};
    }
};

// Only the walks that stream long outputs have such kernels (host/launch_config.c).
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
#define GR_TYPE_IN_FLOAT32(name, ...)                                                              \
    using Kind_##name = __VA_ARGS__;                                                               \
    GR_COLUMN_KERNEL(name, Kind_##name)                                                            \
    GR_PACK_KERNELS(name, Kind_##name)

#define GR_KERNELS_IN_FLOAT32(name, Kind)                                                          \
    GR_TYPE_IN_FLOAT32(in_float32_##name##_float16, Kind<Reals<GR_FLOAT16, uint16_t>>)             \
    GR_TYPE_IN_FLOAT32(in_float32_##name##_bfloat16, Kind<Reals<GR_BFLOAT16, uint16_t>>)           \
    GR_TYPE_IN_FLOAT32(in_float32_##name##_float32, Kind<Reals<GR_FLOAT32, uint32_t>>)
// NOLINTEND(bugprone-macro-parentheses)
