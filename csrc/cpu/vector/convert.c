// Turns a row of any type, with or without a mask, into one that the tile loops take.
#include "base/bytes.h"
#include "cpu/vector/vector.h"
#include "reducers/two_sums.h"

#ifdef __F16C__
#include <immintrin.h>
#endif

GR_INLINE void convert_from(void *to, gr_type to_type, const char *from, gr_type from_type,
                            int count) {
    const int size = gr_type_size(from_type);
    GR_SIMD
    for (int i = 0; i < count; i++) {
        uint64_t bits = gr_load_bits(from + (ptrdiff_t)i * size, size);
        // 32-bit conversions vectorise.
        int64_t integer = gr_integer_value(from_type, bits);
        double real = gr_is_real(from_type) || size == 8 ? gr_double_of_element(from_type, bits)
                      : from_type == GR_UINT32           ? (double)(uint32_t)integer
                                                         : (double)(int32_t)integer;
        if (to_type == GR_FLOAT32)
            ((float *)to)[i] = (float)real;
        else if (to_type == GR_FLOAT64)
            ((double *)to)[i] = real;
        else
            ((int64_t *)to)[i] = integer;
    }
}

GR_INLINE void convert_to(void *to, gr_type to_type, const char *from, gr_type from_type,
                          int count) {
    switch (from_type) {
    case GR_BOOL: convert_from(to, to_type, from, GR_BOOL, count); break;
    case GR_INT8: convert_from(to, to_type, from, GR_INT8, count); break;
    case GR_UINT8: convert_from(to, to_type, from, GR_UINT8, count); break;
    case GR_INT16: convert_from(to, to_type, from, GR_INT16, count); break;
    case GR_UINT16: convert_from(to, to_type, from, GR_UINT16, count); break;
    case GR_INT32: convert_from(to, to_type, from, GR_INT32, count); break;
    case GR_UINT32: convert_from(to, to_type, from, GR_UINT32, count); break;
    case GR_FLOAT16: convert_from(to, to_type, from, GR_FLOAT16, count); break;
    case GR_BFLOAT16: convert_from(to, to_type, from, GR_BFLOAT16, count); break;
    default: convert_from(to, to_type, from, GR_FLOAT32, count); break;
    }
}

// Returns how many it converted: compilers do not find this instruction by themselves.
static int convert_halves(float *to, const uint16_t *from, int count) {
    int done = 0;
#ifdef __F16C__
    for (; done + 8 <= count; done += 8)
        _mm256_storeu_ps(to + done, _mm256_cvtph_ps(_mm_loadu_si128((const void *)(from + done))));
#else
    (void)to, (void)from, (void)count;
#endif
    return done;
}

void GR_FOR_ISA(gr_convert_elements)(void *to, gr_type to_type, const void *from, gr_type from_type,
                                     int count) {
    if (to_type == GR_UINT8) {
        GR_SIMD
        for (int i = 0; i < count; i++)
            ((uint8_t *)to)[i] = ((const uint8_t *)from)[i] != 0;
    } else if (to_type == GR_FLOAT32) {
        int done = from_type == GR_FLOAT16 ? convert_halves(to, from, count) : 0;
        convert_to((float *)to + done, GR_FLOAT32, (const char *)((const uint16_t *)from + done),
                   from_type, count - done);
    } else if (from_type == GR_INT64) {
        convert_from(to, GR_FLOAT64, from, GR_INT64, count);
    } else if (from_type == GR_UINT64) {
        convert_from(to, GR_FLOAT64, from, GR_UINT64, count);
    } else if (to_type == GR_FLOAT64) {
        convert_to(to, GR_FLOAT64, from, from_type, count);
    } else {
        convert_to(to, GR_INT64, from, from_type, count);
    }
}

#define BLANK(Word)                                                                                \
    GR_SIMD                                                                                        \
    for (int i = 0; i < count; i++) {                                                              \
        Word element = ((const Word *)from)[i];                                                    \
        ((Word *)to)[i] = keep[i] ? element : (Word)neutral;                                       \
    }

void GR_FOR_ISA(gr_blank_elements)(void *to, const void *from, int size, const uint8_t *keep,
                                   uint64_t neutral, int count) {
    // NOLINTBEGIN(bugprone-branch-clone): the types differ
    switch (size) {
    case 1: BLANK(uint8_t) break;
    case 2: BLANK(uint16_t) break;
    case 4: BLANK(uint32_t) break;
    default: BLANK(uint64_t) break;
    }
    // NOLINTEND(bugprone-branch-clone)
}

void GR_FOR_ISA(gr_exclude_missing)(char *to, const char *keep, const char *missing, int count) {
    const bool keeps_all = !keep;
    keep = keeps_all ? missing : keep;
    GR_SIMD
    for (int i = 0; i < count; i++)
        to[i] = (char)((keeps_all | (keep[i] != 0)) & (missing[i] == 0));
}

GR_INLINE void add_to_count(gr_lanes *lanes, int lane, int64_t kept) {
    lanes->count[lane] += (int32_t)kept;
}

GR_DEFINE_ADD_INTEGERS(count_kept, uint8_t, uint16_t, GR_TRUTH, add_to_count)

void GR_FOR_ISA(gr_count_kept)(gr_lanes *lanes, const gr_tile *tile) {
    count_kept(lanes, tile);
}

#define MARK_NAN(Word)                                                                             \
    GR_SIMD                                                                                        \
    for (int i = 0; i < count; i++)                                                                \
        nan[i] = (char)((Word)(((const Word *)elements)[i] << 1) > (Word)(infinity << 1));

void GR_FOR_ISA(gr_mark_nan_elements)(char *nan, const void *elements, gr_type type, int count) {
    const uint64_t infinity = gr_infinity_bits(type);
    // NOLINTBEGIN(bugprone-branch-clone): the types differ
    switch (gr_type_size(type)) {
    case 2: MARK_NAN(uint16_t) break;
    case 4: MARK_NAN(uint32_t) break;
    default: MARK_NAN(uint64_t) break;
    }
    // NOLINTEND(bugprone-branch-clone)
}

// Compilers turn these into shuffles, for the widths below.
#define TRANSPOSE(Word, width)                                                                     \
    GR_SIMD                                                                                        \
    for (int i = 0; i < count; i++) {                                                              \
        GR_PRAGMA(GCC unroll 8)                                                                                  \
        for (int row = 0; row < (width); row++)                                                    \
            ((Word *)to)[row * count + i] = ((const Word *)from)[i * (width) + row];               \
    }

GR_INLINE bool transpose(void *restrict to, const void *restrict from, int size, int width,
                         int count) {
    // NOLINTBEGIN(bugprone-branch-clone, bugprone-implicit-widening-of-multiplication-result)
    switch (size) {
    case 1: TRANSPOSE(uint8_t, width) break;
    case 2: TRANSPOSE(uint16_t, width) break;
    case 4: TRANSPOSE(uint32_t, width) break;
    default: TRANSPOSE(uint64_t, width) break;
    }
    // NOLINTEND(bugprone-branch-clone, bugprone-implicit-widening-of-multiplication-result)
    return true;
}

bool GR_FOR_ISA(gr_transpose_elements)(void *to, const void *from, int size, int width, int count) {
    switch (width) {
    case 2: return transpose(to, from, size, 2, count);
    case 3: return transpose(to, from, size, 3, count);
    case 4: return transpose(to, from, size, 4, count);
    case 8: return transpose(to, from, size, 8, count);
    default: return false;
    }
}
