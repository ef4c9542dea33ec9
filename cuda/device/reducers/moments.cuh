// These running values sum elements and their squared distances from a shift. Each thread shifts by
// the first element that it keeps, and merging brings the totals to one shift.
#pragma once

#include "device/load/values.cuh"
#include "device/reducers/enclosures.cuh"
#include "device/walk/kernels.cuh"
#include "numeric/squares.h"

// Sums squares in one double, which is plenty for a narrow result. Each step rounds the distance
// and the sum.
struct NarrowSquares {
    double sum = 0;
    uint32_t bits = 0, smallest = 0; // a gr_grain of floats

    GR_METHOD void add(float value, double shift, bool keep) {
        double distance = keep ? value - shift : 0;
        sum = fma(distance, distance, sum);
        bits |= gr_bits_of_float(value);
        smallest = greatest(smallest, 0 - 2 * gr_bits_of_float(value));
    }

    GR_METHOD gr_enclosure rough_enclosure(double count) const {
        return {sum, 0, sum * (count + 3) * 0x1p-53};
    }

    GR_METHOD gr_enclosure enclosure(double count, double least_grain) const {
        gr_grain grain = gr_grain_of(gr_float_of_bits((0 - smallest) / 2));
        grain.bits = (uint64_t)bits << (52 - 23);
        // Multiples of the squared grain are exact up to 2^53 of it.
        bool exact = sum < 0x1p52 * gr_grain_squared(grain, least_grain);
        return {sum, 0, exact ? 0 : rough_enclosure(count).error_bound};
    }
};

struct WideSquares {
    gr_squares sum = {0, 0};
    uint64_t bits = 0;
    uint32_t smallest = 0; // the upper half of a gr_grain's, which holds the exponent

    GR_METHOD void add(double value, double shift, bool keep) {
        sum = gr_squares_add(sum, gr_two_sum64(keep ? value : shift, -shift));
        note_grain(value);
    }

    GR_METHOD void note_grain(double value) {
        const uint64_t word = gr_bits_of_double(value);
        bits |= word;
        smallest = greatest(smallest, 0 - (2 * (uint32_t)(word >> 32) + least((uint32_t)word, 1U)));
    }

    GR_METHOD gr_enclosure enclosure(double count, double least_grain) const {
        return gr_squares_enclosure(
            sum, count, gr_grain_squared({bits, (uint64_t)smallest << 32}, least_grain));
    }
};

template <bool NARROW>
struct SquaresOf : NarrowSquares {};

template <>
struct SquaresOf<false> : WideSquares {};

template <class Values>
struct Moments : Running<GR_MOMENTS, typename Values::Word, Values::GENERIC> {
    static constexpr int ROW_BLOCKS = 3;
    static constexpr bool HEAVY = !Values::NARROW, PREFETCHES = HEAVY;
    static constexpr bool ROUNDS_QUICKLY = Values::REAL;
    SumOf<Values::NARROW> sum;
    SquaresOf<Values::NARROW> squares;
    double shift = 0;
    bool started = false;

    GR_METHOD void add_long_integer(const gr_args &args, Element<uint64_t> element) {
        const gr_pair64 halves =
            gr_halves_of_integer(args.recipe.x_type == GR_INT64, element.kept_x());
        shift = (started | !gr_shifts(&args.recipe)) ? shift : halves.high + halves.low;
        started |= element.keep;
        sum.sum.add(halves.high);
        sum.sum.errors.add(halves.low);
        squares.sum =
            gr_squares_add(squares.sum, gr_distance_of_halves(halves, element.keep ? shift : 0));
        squares.note_grain(1);
    }

    GR_METHOD void add(const gr_args &args, Element<typename Values::Word> element) {
        if constexpr (sizeof(element.x) == 8 && !Values::REAL)
            if (!Values::GENERIC || gr_is_long_integer(args.recipe.x_type))
                return add_long_integer(args, element);
        const auto value = Values::value(args.recipe.x_type, element.kept_x());
        shift = (started | !gr_shifts(&args.recipe)) ? shift : value;
        started |= element.keep;
        sum.add(value);
        squares.add(value, shift, element.keep);
    }

    // Only a tie needs to know that narrow squares are exact, and no quick rounding proves one.
    GR_METHOD Total<GR_MOMENTS> rough_total(const gr_args &args, uint32_t count) const {
        if constexpr (Values::NARROW)
            return {{sum.enclosure(), squares.rough_enclosure(count), shift}, count};
        else
            return total(args, 0, count);
    }

    GR_METHOD gr_result round_quickly(const gr_args &args) const {
        const uint32_t count = args.slab.reduced.size;
        const gr_finalizer finalizer = args.recipe.finalizer[0];
        const gr_moments_total sums = rough_total(args, count).value;
        if (gr_is_half_distance(&args.recipe, finalizer, (int32_t)count))
            return Values::NARROW
                       ? gr_quick_narrow(Values::TYPE, GR_MEAN, gr_enclose_distance(sums), 2)
                       : gr_quick_float64(GR_MEAN, gr_enclose_distance(sums), 2);
        return gr_quick_moments(Values::TYPE, finalizer, sums, count, args.recipe.ddof);
    }

    GR_METHOD Total<GR_MOMENTS> total(const gr_args &args, uint32_t, uint32_t count) const {
        return {{sum.enclosure(), squares.enclosure(count, gr_is_real(args.recipe.x_type) ? 0 : 1),
                 shift},
                count};
    }
};
