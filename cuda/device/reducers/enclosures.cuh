// These are the running sums from which a thread makes an enclosure. The GPU can round in either
// direction, so it bounds an error by adding twice.
#pragma once

#include "device/intrinsics.cuh"

// Keeps the sum rounded down and the sum rounded up. NaN and infinity take care of themselves.
template <class Real>
struct BoundsOf {
    Real lower = 0, upper = 0;

    GR_METHOD void add(Real value) {
        lower = add_down(lower, value);
        upper = add_up(upper, value);
    }

    GR_METHOD gr_enclosure enclosure() const {
        return {upper, 0, upper - lower};
    }
};

using Bounds = BoundsOf<double>;

// Keeps the rounded sum, and bounds on its rounding errors.
struct LongSum {
    double head = 0;
    Bounds errors;

    GR_METHOD void add(double value) {
        gr_pair64 sum = gr_two_sum64(head, value);
        head = sum.high;
        errors.add(sum.low);
    }

    // `witness` is the IEEE sum of the terms if any is truly NaN or infinite, and otherwise finite.
    GR_METHOD gr_enclosure enclosure(double witness) const {
        if (!gr_is_finite(witness))
            return {witness, 0, 0};
        if (!(fabs(head) <= GR_LARGEST_HEAD) || !gr_is_finite(errors.upper - errors.lower))
            return {0, 0, (double)INFINITY};
        return {head, errors.upper, errors.upper - errors.lower};
    }
};

// The same for float64 terms, whose sum may overflow although they are all finite.
struct WideSum {
    LongSum sum;
    double scaled = 0; // cannot overflow

    GR_METHOD void add(double value) {
        sum.add(value);
        scaled = fma(value, 0x1p-64, scaled);
    }

    GR_METHOD gr_enclosure enclosure() const {
        return sum.enclosure(scaled);
    }
};

// A dot product has no use for the sum of its weights.
GR_INLINE bool sums_weights(const gr_args &args) {
    return args.recipe.finalizer[0] != GR_DOT;
}

template <bool NARROW>
struct SumOf : Bounds {};

template <>
struct SumOf<false> : WideSum {};
