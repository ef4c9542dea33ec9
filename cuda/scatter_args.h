// This is the argument of the kernels of a scatter (device/scatter/). It describes one pass, which
// takes a window of the groups and some of their columns.
#pragma once

#include "kernel_args.h"
#include "reducers/scatter.h"

enum {
    GR_SCATTER_ITEMS = 4, // elements that a thread has under way
    // A block keeps a sum in this many limbs of 32 bits, and a word for what those cannot take.
    GR_FIXED_LIMBS = 4,
    GR_FIXED_WORDS = GR_FIXED_LIMBS + 1,
    GR_POPULAR_BITS = 10, // a block that cannot hold all slots has 2^this entries
};

// The kernels of one pass tell one another these words, which start at zero.
typedef struct {
    uint32_t levels_in_use; // a bit for the tails, and one for the error bounds
    uint32_t has_bad_label;
    uint32_t unproved;
    uint32_t tasks_taken, tasks_done; // of the exact pass
} gr_scatter_progress;

typedef struct {
    // The table of its groups is that of the exact pass, with a state for each of `window` slots.
    gr_args reduction;
    gr_scatter_format format;

    // Elements and slots both count through the columns first, or else both through the other axis.
    bool rows_lie_inside;
    gr_divisor inner_elements, inner_slots;
    uint32_t elements, slots, window;
    uint32_t block_elements;
    bool checks_early;  // the labels are checked as the table is cleared, and not as they are used
    int64_t group_step; // between results

    // Word w of slot s is table[w · plane + s], so that the rare levels take no room in the cache.
    double *table;
    uint32_t plane;
    gr_scatter_progress *progress;
    const gr_scatter_progress *earlier; // of the pass that last used the table, or NULL

    // A block has 2^copy_bits copies of each of its entries.
    bool holds_all;
    uint32_t entries, copy_bits;
} gr_scatter_args;

GR_INLINE uint32_t gr_words_of_entry(const gr_scatter_format *format) {
    return (uint32_t)(format->sums * GR_FIXED_WORDS + format->counts);
}

// This is the argument of a scatter of few labels. A block has 2^lane_bits columns of `window`
// groups, which lie `shares` apart.
typedef struct {
    gr_args reduction;
    gr_scatter_format format;
    uint64_t nothing; // the result of a group with no element
    int64_t group_step;
    gr_divisor shares;
    uint32_t window, lane_bits;
    uint32_t longest; // the members of a group that one thread sums
    uint32_t states;  // that each warp has for the exact pass
} gr_few_labels_args;

enum { GR_PARTIAL_SUM_BYTES = 32 };
