// These loops do the usual work of a grouped reduction. Where each addition goes is found first,
// for many at once, so that no load waits for the address of an earlier store.
#include "cpu/vector/vector.h"
#include "reducers/group_table.h"

enum { AT_ONCE = 8 };

// Unlike gr_load_bits, this vectorises. The elements of a tile are aligned.
GR_INLINE uint64_t bits_at(const void *elements, int size, int i) {
    return size == 1   ? ((const uint8_t *)elements)[i]
           : size == 2 ? ((const uint16_t *)elements)[i]
           : size == 4 ? ((const uint32_t *)elements)[i]
                       : ((const uint64_t *)elements)[i];
}

GR_INLINE int find_groups(const gr_table *table, const char *labels, gr_type type, int count,
                          uint32_t *restrict group_of) {
    const uint64_t first = (uint64_t)table->first;
    const uint32_t window = table->window;
    int missed = 0;
    GR_SIMD_REDUCE(+, missed)
    for (int i = 0; i < count; i++) {
        const uint64_t bits = bits_at(labels, gr_type_size(type), i);
        const uint64_t in_window = (uint64_t)gr_integer_value(type, bits) - first;
        group_of[i] = (uint32_t)in_window | ((uint32_t)(in_window < window) - 1);
        missed += in_window >= window;
    }
    return missed;
}

GR_INLINE double value_at(const char *labels, gr_type type, int i) {
    return type == GR_FLOAT32 ? ((const float *)labels)[i]
                              : gr_nearest_double(type, bits_at(labels, gr_type_size(type), i));
}

GR_INLINE int find_bins_by_edges(const gr_groups *groups, const char *labels, gr_type type,
                                 int count, uint32_t *restrict group_of) {
    int missed = 0;
    GR_SIMD_REDUCE(+, missed)
    for (int i = 0; i < count; i++) {
        const uint32_t in_window =
            (uint32_t)gr_bin_by_nearest_edge(&groups->spec.edges, groups->spec.size,
                                             value_at(labels, type, i)) -
            (uint32_t)groups->table.first;
        group_of[i] = in_window < groups->table.window ? in_window : GR_NO_GROUP;
        missed += in_window >= groups->table.window;
    }
    return missed;
}

// Which labels need a closer look must not depend on the table's window (cpu/groups/groups.c).
GR_INLINE int find_bins(const gr_groups *given, const char *labels, gr_type type, int count,
                        uint32_t *restrict group_of) {
    enum { MOST_UNCLEAR = 8 }; // that cost less one by one than a second pass does
    const gr_groups groups = *given;
    int missed = 0;
    int unclear = 0;
    GR_SIMD_REDUCE(+, missed, unclear)
    for (int i = 0; i < count; i++) {
        const uint64_t guess = gr_guess_bin(&groups.spec.edges, value_at(labels, type, i));
        const uint64_t in_window = (guess >> GR_GUESS_BITS) - (uint64_t)groups.table.first;
        const bool is_clear = gr_guess_is_clear(&groups.spec.edges, guess);
        const bool plain = (in_window < groups.table.window) & is_clear;
        group_of[i] = (uint32_t)in_window | ((uint32_t)plain - 1);
        missed += !plain;
        unclear += !is_clear;
    }
    return unclear > MOST_UNCLEAR && gr_guesses_are_near(&groups.spec.edges)
               ? find_bins_by_edges(&groups, labels, type, count, group_of)
               : missed;
}

// This works in 32 bits, which is right as long as the window ends by 2^31.
static int find_groups_of_int32(uint32_t first, uint32_t window, const uint32_t *labels, int count,
                                uint32_t *restrict group_of) {
    int missed = 0;
    GR_SIMD_REDUCE(+, missed)
    for (int i = 0; i < count; i++) {
        const uint32_t in_window = labels[i] - first;
        group_of[i] = in_window < window ? in_window : GR_NO_GROUP;
        missed += in_window >= window;
    }
    return missed;
}

int GR_FOR_ISA(gr_find_plain_groups)(const gr_groups *groups, const char *labels, int count,
                                     uint32_t *group_of) {
    const gr_type type = groups->spec.label_type;
    if (!gr_has_edges(&groups->spec.edges) && type == GR_INT32 &&
        groups->table.first + groups->table.window <= INT32_MAX)
        return find_groups_of_int32((uint32_t)groups->table.first, groups->table.window,
                                    (const uint32_t *)labels, count, group_of);
    if (!gr_has_edges(&groups->spec.edges))
        return type == GR_INT64 ? find_groups(&groups->table, labels, GR_INT64, count, group_of)
                                : find_groups(&groups->table, labels, type, count, group_of);
    return type == GR_FLOAT64   ? find_bins(groups, labels, GR_FLOAT64, count, group_of)
           : type == GR_FLOAT32 ? find_bins(groups, labels, GR_FLOAT32, count, group_of)
                                : find_bins(groups, labels, type, count, group_of);
}

typedef int64_t word_pair __attribute__((vector_size(16), aligned(8)));

// Element i adds `last` to word[i], and if it has them, its `pair` to the two words before.
typedef struct {
    uint32_t word[GR_STRETCH];
    int64_t last[GR_STRETCH];
    int64_t (*pair)[2]; // only the loops that need them have them on their stack
} additions;

GR_INLINE void scatter_some(int64_t *slots, const additions *all, bool has_pair, int first,
                            int count) {
    int64_t *words[AT_ONCE];
    GR_PRAGMA(GCC unroll 8)
    for (int i = 0; i < count; i++) {
        words[i] = slots + all->word[first + i];
        __asm__("" : "+r"(words[i])); // a vector of addresses would cost more than it saves
    }
    GR_PRAGMA(GCC unroll 8)
    for (int i = 0; i < count; i++) {
        const int64_t last = *words[i] + all->last[first + i];
        if (has_pair)
            *(word_pair *)(words[i] - 2) += *(const word_pair *)all->pair[first + i];
        *words[i] = last;
    }
}

GR_INLINE void scatter(const gr_table *table, int64_t *slots, const additions *all, bool has_pair,
                       int count) {
    enum { CACHED_WORDS = 1 << 20 };
    // The misses of a large table overlap far better if they are all asked for first.
    const bool is_large = (uint64_t)table->window * table->group_stride > CACHED_WORDS;
    for (int i = 0; is_large && i < count; i++)
        __builtin_prefetch(slots + all->word[i], 1);
    int first = 0;
    for (; first + AT_ONCE <= count; first += AT_ONCE)
        scatter_some(slots, all, has_pair, first, AT_ONCE);
    for (; first < count; first++)
        scatter_some(slots, all, has_pair, first, 1);
}

// An element with no group adds zeros to the first slot of its own output.
GR_INLINE uint32_t slot_of(const gr_stretch *stretch, uint32_t group_stride, int i, bool has_gaps) {
    const uint32_t in_window = stretch->group_of[i];
    return (has_gaps && in_window == GR_NO_GROUP ? 0 : in_window) * group_stride +
           (uint32_t)i * stretch->slot_step;
}

void GR_FOR_ISA(gr_count_in_slots)(const gr_groups *groups, const gr_stretch *stretch) {
    const uint32_t group_stride = groups->table.group_stride;
    const int count = stretch->count;
    additions all;
    GR_SIMD
    for (int i = 0; i < count; i++) {
        all.word[i] = slot_of(stretch, group_stride, i, true) + GR_COUNT_WORD;
        all.last[i] = stretch->group_of[i] != GR_NO_GROUP;
    }
    scatter(&groups->table, stretch->slots, &all, false, count);
}

static void add_to_bins(const gr_groups *given, const gr_stretch *stretch, const uint32_t *values) {
    const gr_groups groups = *given;
    const int count = stretch->count;
    additions all;
    GR_SIMD
    for (int i = 0; i < count; i++) {
        const uint32_t bits = values[i] & -(uint32_t)(stretch->group_of[i] != GR_NO_GROUP);
        const gr_digit digit = gr_digit_of_float(&groups, gr_float_of_bits(bits));
        all.word[i] = slot_of(stretch, groups.table.group_stride, i, true) + digit.word;
        all.last[i] = digit.value;
    }
    scatter(&given->table, stretch->slots, &all, false, count);
}

// A state has room above its highest value, so all three digits of a term are added untested.
GR_INLINE void add_to_limbs(const gr_groups *groups, const gr_stretch *stretch,
                            const uint64_t *values, bool has_gaps) {
    const uint32_t group_stride = groups->table.group_stride;
    const int count = stretch->count;
    int64_t pairs[GR_STRETCH][2];
    additions all;
    all.pair = pairs;
    uint64_t special = 0;
    GR_SIMD_REDUCE(|, special)
    for (int i = 0; i < count; i++) {
        const uint64_t bits =
            values[i] & (uint64_t)-(int64_t)(!has_gaps || stretch->group_of[i] != GR_NO_GROUP);
        const gr_term term = gr_term_in_vector_lanes(bits);
        special |= bits << 1 >= gr_infinity_bits(GR_FLOAT64) << 1;
        all.word[i] = slot_of(stretch, group_stride, i, has_gaps) + (uint32_t)term.word + 2;
        pairs[i][0] = term.digit[0];
        pairs[i][1] = term.digit[1];
        all.last[i] = term.digit[2];
    }
    for (int i = 0; special != 0 && i < count; i++) {
        const double value = gr_double_of_bits(values[i]);
        if (stretch->group_of[i] != GR_NO_GROUP && !gr_is_finite(value)) {
            all.word[i] =
                slot_of(stretch, group_stride, i, true) + (uint32_t)gr_word_of_special(value) + 2;
            pairs[i][0] = 1;
            pairs[i][1] = all.last[i] = 0;
        }
    }
    scatter(&groups->table, stretch->slots, &all, true, count);
}

// An integer of up to 32 bits is one digit, and a wider one two.
GR_INLINE void add_integers(const gr_groups *groups, const gr_stretch *stretch, const char *values,
                            gr_type type) {
    const uint32_t group_stride = groups->table.group_stride;
    const int count = stretch->count;
    const int size = gr_type_size(type);
    int64_t pairs[GR_STRETCH][2];
    additions all;
    all.pair = pairs;
    GR_SIMD
    for (int i = 0; i < count; i++) {
        const int64_t value = gr_integer_value(type, bits_at(values, size, i)) &
                              -(int64_t)(stretch->group_of[i] != GR_NO_GROUP);
        all.word[i] = slot_of(stretch, group_stride, i, true) + GR_FIRST_LIMB + (size == 8);
        all.last[i] = size < 8           ? value
                      : type == GR_INT64 ? value >> 32
                                         : (int64_t)((uint64_t)value >> 32);
        if (size == 8) {
            pairs[i][0] = 0;
            pairs[i][1] = (uint32_t)value;
        }
    }
    scatter(&groups->table, stretch->slots, &all, size == 8, count);
}

// No key is below zero, so that is what an element with no group offers.
GR_INLINE void keep_extremes(const gr_groups *groups, const gr_stretch *stretch, const char *values,
                             gr_type type, gr_finalizer finalizer) {
    const gr_recipe recipe = {.x_type = type, .finalizer = {finalizer}};
    const uint32_t group_stride = groups->table.group_stride;
    const int count = stretch->count;
    const int size = gr_type_size(type);
    uint32_t word[GR_STRETCH];
    uint64_t key[GR_STRETCH];
    GR_SIMD
    for (int i = 0; i < count; i++) {
        word[i] = slot_of(stretch, group_stride, i, true);
        key[i] = gr_extreme_of_element(&recipe, bits_at(values, size, i)) &
                 -(uint64_t)(stretch->group_of[i] != GR_NO_GROUP);
    }
    uint64_t *slots = (uint64_t *)stretch->slots;
    for (int i = 0; i < count; i++)
        slots[word[i]] = key[i] > slots[word[i]] ? key[i] : slots[word[i]];
}

GR_INLINE void add_of_type(const gr_groups *groups, const gr_recipe *recipe,
                           const gr_stretch *stretch, const char *values, gr_type type) {
    if (groups->slot.kind == GR_SLOT_EXTREME)
        keep_extremes(groups, stretch, values, type, recipe->finalizer[0]);
    else if (!gr_is_real(type))
        add_integers(groups, stretch, values, type);
    else if (stretch->has_gaps)
        add_to_limbs(groups, stretch, (const uint64_t *)values, true);
    else
        add_to_limbs(groups, stretch, (const uint64_t *)values, false);
}

void GR_FOR_ISA(gr_add_to_slots)(const gr_groups *groups, const gr_recipe *recipe,
                                 const gr_stretch *stretch, const void *values) {
    if (groups->slot.kind == GR_SLOT_BINS) {
        add_to_bins(groups, stretch, values);
        return;
    }
    switch (recipe->x_type) {
    case GR_BOOL: add_of_type(groups, recipe, stretch, values, GR_BOOL); break;
    case GR_INT8: add_of_type(groups, recipe, stretch, values, GR_INT8); break;
    case GR_UINT8: add_of_type(groups, recipe, stretch, values, GR_UINT8); break;
    case GR_INT16: add_of_type(groups, recipe, stretch, values, GR_INT16); break;
    case GR_UINT16: add_of_type(groups, recipe, stretch, values, GR_UINT16); break;
    case GR_INT32: add_of_type(groups, recipe, stretch, values, GR_INT32); break;
    case GR_UINT32: add_of_type(groups, recipe, stretch, values, GR_UINT32); break;
    case GR_INT64: add_of_type(groups, recipe, stretch, values, GR_INT64); break;
    case GR_UINT64: add_of_type(groups, recipe, stretch, values, GR_UINT64); break;
    case GR_FLOAT64: add_of_type(groups, recipe, stretch, values, GR_FLOAT64); break;
    case GR_FLOAT32:
        keep_extremes(groups, stretch, values, GR_FLOAT32, recipe->finalizer[0]);
        break;
    case GR_FLOAT16:
        keep_extremes(groups, stretch, values, GR_FLOAT16, recipe->finalizer[0]);
        break;
    default: keep_extremes(groups, stretch, values, GR_BFLOAT16, recipe->finalizer[0]);
    }
}
