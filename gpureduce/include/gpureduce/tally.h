// An exact atomic add, for CUDA C (nvcc or NVRTC) and for C11 or C++ threads on the host:
//
//     gr_atomic_add(cells, index, value);    // was: atomicAdd(&grid[index], value);
//
// `cells` are those of a gpureduce.Tally, and anything else fails an assertion. `index` is flat.
// Every other name here is private.
//
// A float is an integer times a power of two, and integer additions commute. So each cell is a row
// of int64 "bins", of which each counts in units 2^16 times those of the one before (2^32 for
// float64), and a value is added to the bin that its exponent chooses. No float arithmetic is done,
// so fast-math and flush-to-zero change nothing.
#ifndef GPUREDUCE_TALLY_H
#define GPUREDUCE_TALLY_H

#ifdef __CUDACC_RTC__
typedef long long int64_t; // NVRTC has no C library
#else
#include <assert.h>
#include <stdint.h>
#endif

#ifdef __CUDACC__
#define GR_TALLY_FUNCTION static inline __host__ __device__
#else
#define GR_TALLY_FUNCTION static inline
#endif

// The cells start with a head. After it come planes, each with one word of every cell, so that bins
// which are not in use stay out of the cache. A plane has several copies of a small tally, so that
// threads seldom meet.
enum {
    // These are the words of the head. All layouts keep the first two, and the fault OTHER_LAYOUT.
    GR_TALLY_TAG = 0,
    GR_TALLY_FAULTS = 80,
    GR_TALLY_BITS = 1, // of a value: 32 or 64
    GR_TALLY_SIZE = 2,
    GR_TALLY_COPIES = 3, // a power of two
    GR_TALLY_COPY_STRIDE = 4,
    GR_TALLY_PLANE_STRIDE = 5,
    GR_TALLY_NDIM = 6,
    GR_TALLY_SHAPE = 7,
    GR_TALLY_HEAD = 96,

    // The lowest byte of the tag numbers the layout, and changes whenever that does.
    GR_TALLY_THIS_LAYOUT = 0x74616C01,

    GR_TALLY_OTHER_LAYOUT = 1,
    GR_TALLY_BAD_INDEX = 2,
    GR_TALLY_OVERFLOW = 4, // which only merges can reach

    // A cell's first word has these flags. Its bins follow, of which the last few take only
    // carries.
    GR_TALLY_NAN = 1,
    GR_TALLY_PLUS_INFINITY = 2,
    GR_TALLY_MINUS_INFINITY = 4,
    GR_TALLY_BINS32 = 20,
    GR_TALLY_BINS64 = 67,
};

#ifdef __CUDA_ARCH__
GR_TALLY_FUNCTION int64_t gr_tally_fetch_add(int64_t *word, int64_t digit) {
    return (int64_t)atomicAdd((unsigned long long *)word, (unsigned long long)digit);
}

GR_TALLY_FUNCTION void gr_tally_set_flags(int64_t *word, int64_t flags) {
    atomicOr((unsigned long long *)word, (unsigned long long)flags);
}

GR_TALLY_FUNCTION unsigned gr_tally_thread(void) {
    const unsigned block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
    return threadIdx.x +
           blockDim.x * (threadIdx.y + blockDim.y * (threadIdx.z + blockDim.z * block));
}
#else
// NOLINTBEGIN(readability-non-const-parameter): the built-in functions write
GR_TALLY_FUNCTION int64_t gr_tally_fetch_add(int64_t *word, int64_t digit) {
    return __atomic_fetch_add(word, digit, __ATOMIC_RELAXED);
}

GR_TALLY_FUNCTION void gr_tally_set_flags(int64_t *word, int64_t flags) {
    __atomic_fetch_or(word, flags, __ATOMIC_RELAXED);
}
// NOLINTEND(readability-non-const-parameter)

// Each thread has a stack of its own, so a hash of that address tells threads apart.
GR_TALLY_FUNCTION unsigned gr_tally_thread(void) {
    char on_stack = 0;
    return (unsigned)((uintptr_t)&on_stack >> 16) * 0x9E3779B1U >> 26;
}
#endif

// A bin that wraps around has lost 2^64, which is one unit of a higher bin. Only the add that wraps
// it sees that in the old value, so it carries, and no number of adds can overflow.
GR_TALLY_FUNCTION void gr_tally_add_to_bin(int64_t *cell, int64_t plane_stride, int bits, int bin,
                                           int64_t digit, int64_t *faults) {
    const int64_t most = 0x7FFFFFFFFFFFFFFF;
    for (; digit != 0 && bin < (bits == 32 ? GR_TALLY_BINS32 : GR_TALLY_BINS64);
         bin += bits == 32 ? 4 : 2) {
        const int64_t old = gr_tally_fetch_add(cell + (1 + bin) * plane_stride, digit);
        digit = digit > 0 ? old > most - digit : -(old < -most - 1 - digit);
    }
    if (digit != 0)
        gr_tally_set_flags(faults, GR_TALLY_OVERFLOW);
}

// Other memory has no place for a fault, and the add must not vanish, even under NDEBUG.
GR_TALLY_FUNCTION void gr_tally_fail(void) {
    assert(!"gr_atomic_add needs the whole of the cells of a gpureduce.Tally");
#ifdef __CUDA_ARCH__
    __trap();
#else
    __builtin_trap();
#endif
}

// Returns this thread's copy of a cell. If there is none, it records why and returns null.
GR_TALLY_FUNCTION int64_t *gr_tally_find_cell(int64_t *cells, int64_t index) {
    if (cells[GR_TALLY_TAG] != GR_TALLY_THIS_LAYOUT) {
        if (cells[GR_TALLY_TAG] >> 8 != GR_TALLY_THIS_LAYOUT >> 8)
            gr_tally_fail();
        gr_tally_set_flags(cells + GR_TALLY_FAULTS, GR_TALLY_OTHER_LAYOUT);
        return 0;
    }
    if (index < 0 || index >= cells[GR_TALLY_SIZE]) {
        gr_tally_set_flags(cells + GR_TALLY_FAULTS, GR_TALLY_BAD_INDEX);
        return 0;
    }
    const int64_t copy = gr_tally_thread() & (cells[GR_TALLY_COPIES] - 1);
    return cells + GR_TALLY_HEAD + copy * cells[GR_TALLY_COPY_STRIDE] + index;
}

// Divides by 2^shift, to nearest with ties to even.
GR_TALLY_FUNCTION int64_t gr_tally_round(int64_t significand, int shift) {
    if (shift > 60)
        return 0;
    return (significand + ((int64_t)1 << (shift - 1)) - 1 + (significand >> shift & 1)) >> shift;
}

// Adds the float32 or the float64 that `raw` encodes, as `raw_bits` says.
GR_TALLY_FUNCTION void gr_tally_add_raw(int64_t *cells, int64_t index, int64_t raw, int raw_bits) {
    // The lowest bit of a float32 is 2^-149, and that of a float64 is 2^-1074.
    enum { FLOAT32_OFFSET = 1074 - 149, TOP_FLOAT32_POSITION = 253 };
    int64_t *cell = gr_tally_find_cell(cells, index);
    if (!cell)
        return;
    const int bits = (int)cells[GR_TALLY_BITS];
    const int64_t plane_stride = cells[GR_TALLY_PLANE_STRIDE];
    const int64_t sign = raw < 0 ? -1 : 1;
    const int infinity = raw < 0 ? GR_TALLY_MINUS_INFINITY : GR_TALLY_PLUS_INFINITY;
    const int fraction_bits = raw_bits == 32 ? 23 : 52;
    const int top_exponent = raw_bits == 32 ? 255 : 2047;
    const int exponent = (int)(raw >> fraction_bits) & top_exponent;
    const int64_t fraction = raw & (((int64_t)1 << fraction_bits) - 1);
    if (exponent == top_exponent) {
        gr_tally_set_flags(cell, fraction != 0 ? GR_TALLY_NAN : infinity);
        return;
    }

    // The magnitude is significand · 2^position, counted from the lowest bit of the tally's type.
    int64_t significand = fraction | (int64_t)(exponent != 0) << fraction_bits;
    int position = exponent - (exponent != 0) + (raw_bits < bits ? FLOAT32_OFFSET : 0);
    if (raw_bits > bits) {
        const int shift = FLOAT32_OFFSET - position > 52 - 23 ? FLOAT32_OFFSET - position : 52 - 23;
        significand = gr_tally_round(significand, shift);
        position += shift - FLOAT32_OFFSET;
        if (position + (significand >> 24) > TOP_FLOAT32_POSITION) {
            gr_tally_set_flags(cell, infinity);
            return;
        }
    }

    int64_t *faults = cells + GR_TALLY_FAULTS;
    if (bits == 32) {
        gr_tally_add_to_bin(cell, plane_stride, 32, position / 16,
                            sign * (significand << position % 16), faults);
    } else { // it is too long for one bin
        const int64_t high = significand >> (32 - position % 32);
        const int64_t low = (significand - (high << (32 - position % 32))) << position % 32;
        gr_tally_add_to_bin(cell, plane_stride, 64, position / 32, sign * low, faults);
        gr_tally_add_to_bin(cell, plane_stride, 64, position / 32 + 1, sign * high, faults);
    }
}

GR_TALLY_FUNCTION void gr_tally_add_float(int64_t *cells, int64_t index, float value) {
    const union {
        float value;
        int raw;
    } same = {value};
    gr_tally_add_raw(cells, index, same.raw, 32);
}

GR_TALLY_FUNCTION void gr_tally_add_double(int64_t *cells, int64_t index, double value) {
    const union {
        double value;
        int64_t raw;
    } same = {value};
    gr_tally_add_raw(cells, index, same.raw, 64);
}

// Any other number is converted straight to the tally's type, so that it is rounded only once. A
// float holds those of 16 bits, whose way to a double would flush subnormals under fast-math.
#ifdef __cplusplus
template <class gr_tally_number>
#else
typedef long double gr_tally_number; // which holds every integer
#endif
GR_TALLY_FUNCTION void gr_tally_add_number(int64_t *cells, int64_t index, gr_tally_number value) {
    if (sizeof value <= 2 || cells[GR_TALLY_BITS] == 32)
        gr_tally_add_float(cells, index, (float)value);
    else
        gr_tally_add_double(cells, index, (double)value);
}

#ifdef __cplusplus
GR_TALLY_FUNCTION void gr_atomic_add(int64_t *cells, int64_t index, float value) {
    gr_tally_add_float(cells, index, value);
}

GR_TALLY_FUNCTION void gr_atomic_add(int64_t *cells, int64_t index, double value) {
    gr_tally_add_double(cells, index, value);
}

template <class Number>
GR_TALLY_FUNCTION void gr_atomic_add(int64_t *cells, int64_t index, Number value) {
    gr_tally_add_number(cells, index, value);
}
#else
#define gr_atomic_add(cells, index, value)                                                         \
    _Generic((value),                                                                              \
        float: gr_tally_add_float,                                                                 \
        double: gr_tally_add_double,                                                               \
        default: gr_tally_add_number)(cells, index, value)
#endif

#endif
