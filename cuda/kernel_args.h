// The one argument of every kernel. It describes one slab, so positions in it are 32-bit.
#ifndef GR_KERNEL_ARGS_H
#define GR_KERNEL_ARGS_H

#include "acc/group_table.h"
#include "plan/operand.h"

enum {
    GR_BLOCK = 256, // threads
    GR_WARP = 32,
    GR_KERNEL_DIMS = 6,
    GR_PACK_BYTES = 16,      // the widest load
    GR_BYTES_IN_FLIGHT = 64, // that a thread asks for before it uses any
    GR_THREAD_COLUMNS = 4,   // the most that one thread sums
    GR_THREAD_OUTPUTS = 16,  // the most that it takes one after another
    GR_QUICK_OUTPUTS = 4,    // of those, the ones that it ends together
    GR_TOTAL_BYTES = 32,     // of a first-pass total; twice that with two sums
    GR_CACHE_ENTRIES = 4096, // words of a table of groups that a block keeps in shared memory
    GR_BUNCH = 32, // outputs whose doubts share one mask, and that a block redoes together
};

// The exact pass keeps this many states in shared memory: one for each lane of a warp, if they fit.
GR_INLINE int gr_state_lanes(int words) {
    return words <= GR_MOST_SUM_WORDS ? GR_WARP : GR_WARP / 2;
}

// An entry of that cache has a key, and a value of this many 32-bit parts.
GR_INLINE uint32_t gr_cache_parts(gr_slot_kind kind) {
    return kind == GR_SLOT_COUNT ? 1 : kind == GR_SLOT_STATE ? 4 : 2;
}

GR_INLINE uint32_t gr_cache_entries(gr_slot_kind kind) {
    return kind == GR_SLOT_STATE ? GR_CACHE_ENTRIES / 2 : GR_CACHE_ENTRIES;
}

// In 32-bit words. Counts have one more cell, for what falls in no bin.
GR_INLINE uint32_t gr_cache_room(gr_slot_kind kind) {
    return (gr_cache_parts(kind) + 1) * gr_cache_entries(kind) +
           (kind == GR_SLOT_COUNT ? GR_WARP : 0);
}

// Division by multiplication, for dividends below 2^31.
typedef struct {
    uint32_t value, magic, shift;
} gr_divisor;

// A flat position p lies Σ step[d] · (p / the product of the extents below d) bytes in. With steps
// made for that formula, no remainder is needed.
typedef struct {
    uint32_t ndim, size;
    int64_t step[GR_KERNEL_DIMS][GR_OPERANDS];
    gr_divisor extent[GR_KERNEL_DIMS - 1];
} gr_axes;

typedef struct {
    char *data; // NULL for an absent operand, and for an immediate y
    uint8_t size;
    bool swapped, unaligned;
    bool repeats; // one element stands for a whole pack
} gr_kernel_operand;

typedef enum {
    GR_TO_RESULTS,  // GR_OUT takes rounded results
    GR_TO_STATES,   // GR_OUT holds exact states to add to
    GR_TO_PARTIALS, // `partials` takes totals for the second stage
} gr_ending;

// Scratch for outputs that several blocks share.
typedef struct {
    char *partials;
    uint32_t output_step, partial_step; // from one total to another
    // A folded slab has `fold` outputs, this far apart, for each true one.
    gr_divisor outputs;
    uint32_t fold;

    int64_t *states; // [output][word], for outputs in doubt
    // The first stage clears `words_to_clear` words, starting at `listed_count`.
    uint32_t *listed_count; // how many bunches `listed` holds
    uint32_t *masks;        // [bunch]: its outputs in doubt
    uint32_t *tickets; // [bunch], or for a few outputs [output]: the parts of it that are redone
    uint32_t *listed;
    uint32_t words_to_clear;
} gr_partials;

typedef struct {
    gr_recipe recipe;
    gr_ending ending;
    gr_kernel_operand operand[GR_OPERANDS];
    uint64_t immediate;
    gr_key_masks keys;   // of x
    uint32_t first_rank; // of position 0. Ranks are logical positions, less the slab's lowest.
    bool masked;         // or NaN is skipped
    gr_axes kept, reduced;

    uint32_t splits, split_length; // blocks that share an output, and the elements of each
    // Those blocks either have ranges `split_step` apart, or share one and take turns along it.
    uint32_t split_step, split_turns;
    uint32_t turns;        // threads, of all such blocks, that take turns at an output's loads
    gr_divisor run_length; // elements in the innermost reduced dimension

    uint32_t tile_outputs;                 // of one block
    uint32_t threads_per_output;           // threads that share an output
    gr_divisor lanes;                      // threads side by side in memory
    uint32_t prefetches, prefetch_spacing; // of a tile of short outputs; outputs apart, times 2^16
    bool ends_quickly;      // short outputs: unmasked, along one dimension, of their elements' type
    uint8_t exact_together; // outputs that the exact pass reads side by side
    bool has_plain_reals;   // float32 or float64 alone, native, unmasked and along one dimension
    bool has_plain_batches; // of groups: the table has them all, and no mask array is read
    struct {
        bool holds_all;  // needs no keys, and a state's cell only one part
        uint32_t shift;  // a cell has 2^shift entries: for each lane, and for each copy
        uint32_t places; // the cells that it holds
    } cache;

    union {
        gr_partials partials;
        gr_groups groups;
    };
    unsigned long long *exact_outputs; // a counter for tests, or NULL
} gr_args;

#endif
