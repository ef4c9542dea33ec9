// These loops make ordered keys, and select among them. They count instead of swapping, so they
// work in vector lanes, and no order of the keys is worse than another.
#include "cpu/vector/vector.h"

enum { FEW_KEYS = 12, STRETCH = 64 };

GR_INLINE int make_keys(uint64_t *keys, const char *from, int64_t stride, int size, gr_type type,
                        int count) {
    const int shift = 64 - 8 * size;
    gr_key_masks masks = gr_key_masks_of(type, false);
    masks.bias <<= shift;
    const uint64_t infinity = masks.infinity << shift;
    int64_t nans = 0;
    GR_SIMD_REDUCE(+, nans)
    for (int i = 0; i < count; i++) {
        const char *at = from + i * stride;
        uint64_t bits = size == 1   ? *(const uint8_t *)at
                        : size == 2 ? *(const uint16_t *)at
                        : size == 4 ? *(const uint32_t *)at
                                    : *(const uint64_t *)at;
        bits = (size == 1 && bits > masks.largest ? 1 : bits) << shift;
        nans += (bits & ~masks.bias) > infinity;
        keys[i] = gr_ordered_key64(masks, bits);
    }
    if (nans == 0)
        return count;
    // The keys of NaNs lie beyond those of the two infinities.
    const uint64_t least = gr_ordered_key64(masks, infinity | masks.bias);
    const uint64_t span = gr_ordered_key64(masks, infinity) - least;
    int kept = 0;
    for (int i = 0; i < count; i++) {
        const uint64_t key = keys[kept] = keys[i];
        kept += key - least <= span;
    }
    return kept;
}

#define MAKE_KEYS(size)                                                                            \
    (stride == (size) ? make_keys(keys, from, size, size, type, count)                             \
                      : make_keys(keys, from, stride, size, type, count))

int GR_FOR_ISA(gr_make_keys)(uint64_t *keys, const char *from, int64_t stride, gr_type type,
                             int count) {
    switch (gr_type_size(type)) {
    case 1: return MAKE_KEYS(1);
    case 2: return MAKE_KEYS(2);
    case 4: return MAKE_KEYS(4);
    default: return MAKE_KEYS(8);
    }
}

// Returns how far above `floor` the nearest key lies. One below it counts as farther than any.
GR_INLINE uint64_t least_distance(const uint64_t *keys, int64_t count, uint64_t floor) {
    uint64_t least = UINT64_MAX;
    for (int64_t i = 0; i < count; i++)
        least = keys[i] - floor < least ? keys[i] - floor : least;
    return least;
}

GR_INLINE uint64_t least_depth(const uint64_t *keys, int64_t count, uint64_t ceiling) {
    uint64_t least = UINT64_MAX;
    for (int64_t i = 0; i < count; i++)
        least = ceiling - keys[i] < least ? ceiling - keys[i] : least;
    return least;
}

GR_INLINE int64_t count_up_to(const uint64_t *keys, int64_t count, uint64_t limit) {
    int64_t found = 0;
    GR_SIMD_REDUCE(+, found)
    for (int64_t i = 0; i < count; i++)
        found += keys[i] <= limit;
    return found;
}

// Halves the range of the keys until just `rank` of them lie below it. Once the range has few of
// the keys, those move to `spare`.
static uint64_t key_of_rank(const uint64_t *keys, int64_t count, int64_t rank, uint64_t *spare) {
    uint64_t low = UINT64_MAX;
    uint64_t high = 0;
    for (int64_t i = 0; i < count; i++) {
        low = keys[i] < low ? keys[i] : low;
        high = keys[i] > high ? keys[i] : high;
    }
    for (int64_t below = 0, up_to_high = count; low < high && below < rank;) {
        if (count > STRETCH && (up_to_high - below) * 8 <= count) {
            int64_t kept = 0;
            for (int64_t i = 0; i < count; i++) {
                const uint64_t key = spare[kept] = keys[i];
                kept += key - low <= high - low;
            }
            return key_of_rank(spare, kept, rank - below, spare);
        }
        const uint64_t middle = low + (high - low) / 2;
        const int64_t found = count_up_to(keys, count, middle);
        // A half with no key is a sign of ties or of a wide gap, which one step can cross.
        if (found <= rank) {
            low = middle + 1 + (found == below ? least_distance(keys, count, middle + 1) : 0);
            below = found;
        } else {
            high = middle - (found == up_to_high ? least_depth(keys, count, middle) : 0);
            up_to_high = found;
        }
    }
    return low + least_distance(keys, count, low);
}

void GR_FOR_ISA(gr_select_keys)(const uint64_t *keys, int64_t count, int64_t rank, uint64_t *spare,
                                gr_neighbours *found) {
    if (count <= FEW_KEYS) {
        gr_sort_few(keys, count, spare);
        found->lower = spare[rank];
        found->upper = spare[rank + (rank + 1 < count)];
        return;
    }
    found->lower = found->upper = key_of_rank(keys, count, rank, spare);
    if (found->weight != 0 && count_up_to(keys, count, found->lower) == rank + 1)
        found->upper += 1 + least_distance(keys, count, found->lower + 1);
}

// After the first pass few keys have the prefix, so most stretches need no closer look.
uint64_t GR_FOR_ISA(gr_count_digits)(const uint64_t *keys, int count, gr_radix_pass pass,
                                     uint64_t prefix, uint32_t *cells) {
    const uint64_t span = gr_search_span(pass);
    const int shift = gr_digit_shift(pass);
    for (int first = 0; first < count; first += STRETCH) {
        const int length = count - first < STRETCH ? count - first : STRETCH;
        if (pass.known > 0 && least_distance(keys + first, length, prefix) > span)
            continue;
        for (int i = first; i < first + length; i++) {
            const uint64_t distance = keys[i] - prefix;
            // The others are counted as zeros, in cells that differ so that no add waits for one.
            cells[distance <= span ? distance >> shift : (uint64_t)i % 16] += distance <= span;
        }
    }
    return pass.is_last ? least_distance(keys, count, prefix + span + 1) : UINT64_MAX;
}
