// Each thread reads one variable, and a few of its rows at a time. Its type, its address and its
// scale then stay in registers, whichever way the matrix lies in memory.
#pragma once

#include "covariance_args.h"
#include "device/load/elements.cuh"

// The `lanes` threads of a column take turns along its rows.
struct Seat {
    int column, lane, lanes;

    GR_METHOD Seat(const gr_covariance_args &args, int columns) : lanes(GR_BLOCK / columns) {
        const int thread = (int)thread_index();
        column = args.rows_lie_inside ? thread / lanes : thread % columns;
        lane = args.rows_lie_inside ? thread % lanes : thread / columns;
        if (column >= columns || lane >= lanes)
            column = -1;
    }
};

// These are the elements at `row`, `row + lanes` and so on.
template <int COUNT>
struct Elements {
    uint64_t bits[COUNT];

    // Only the first `count` are there. The others repeat the first.
    template <class Word>
    GR_METHOD void load_words(const char *first, int64_t step, int count) {
        const char *at = first;
        GR_UNROLL
        for (int i = 0; i < COUNT; i++, at += step)
            bits[i] = load_element<Word>(i < count ? at : first);
    }

    GR_METHOD void load(const gr_variable &x, int row, int lanes, int count = COUNT) {
        const char *at = x.values + row * x.step;
        const int size = gr_type_size(x.type);
        if (size == 8)
            load_words<uint64_t>(at, lanes * x.step, count);
        else if (size == 4)
            load_words<uint32_t>(at, lanes * x.step, count);
        else if (size == 2)
            load_words<uint16_t>(at, lanes * x.step, count);
        else
            load_words<uint8_t>(at, lanes * x.step, count);
    }

    GR_METHOD void load_some(const gr_variable &x, int row, int lanes, int end) {
        if (row < end)
            load(x, row, lanes, (end - row + lanes - 1) / lanes);
    }

    template <gr_type TYPE>
    GR_METHOD void convert(double (&values)[COUNT]) const {
        GR_UNROLL
        for (int i = 0; i < COUNT; i++)
            values[i] = TYPE == GR_FLOAT16 ? float_of_half((uint16_t)bits[i])
                                           : gr_nearest_double(TYPE, bits[i]);
    }

    GR_METHOD void to_doubles(gr_type type, double (&values)[COUNT]) const {
        if (type == GR_FLOAT64) {
            convert<GR_FLOAT64>(values);
        } else if (type == GR_FLOAT32) {
            convert<GR_FLOAT32>(values);
        } else if (type == GR_FLOAT16) {
            convert<GR_FLOAT16>(values);
        } else if (type == GR_BFLOAT16) {
            convert<GR_BFLOAT16>(values);
        } else if (type == GR_UINT64) {
            convert<GR_UINT64>(values);
        } else {
            GR_UNROLL
            for (int i = 0; i < COUNT; i++)
                values[i] = (double)gr_integer_value(type, bits[i]);
        }
    }
};

GR_INLINE bool is_missing(const gr_variable &x, int row) {
    return x.missing && load_element<uint8_t>(x.missing + row * x.missing_step) != 0;
}

GR_INLINE int first_row_of_block(const gr_covariance_args &args) {
    return (int)split_index() * args.split_rows;
}

GR_INLINE int end_row_of_block(const gr_covariance_args &args) {
    const int first = first_row_of_block(args);
    return args.job.rows - first < args.split_rows ? args.job.rows : first + args.split_rows;
}
