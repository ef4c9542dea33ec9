// A kernel takes one argument, which the host fills in: a gr_args, or one of term_args.h. It
// describes one slab, so positions in it are 32-bit.
#pragma once

#include "plan/operand.h"
#include "reducers/expansions.h"
#include "reducers/group_table.h"
#include "reducers/quantile.h"
#include "reducers/scan.h"
#include "reducers/segment.h"
#include "reducers/tally_planes.h"

enum {
    GR_BLOCK = 256,       // threads
    GR_WIDE_BLOCK = 1024, // those of a block that has a multiprocessor to itself
    GR_WARP = 32,
    GR_KERNEL_DIMS = 6,
    GR_PACK_BYTES = 16,         // the widest load
    GR_BYTES_IN_FLIGHT = 64,    // that a thread asks for before it uses any
    GR_THREAD_COLUMNS = 4,      // the most columns that one thread sums
    GR_THREAD_OUTPUTS = 16,     // the most short outputs that it takes one after another
    GR_QUICK_OUTPUTS = 4,       // of those, the ones that it ends together
    GR_TOTAL_BYTES = 32,        // a total and its count take a multiple of this
    GR_CACHE_ENTRIES = 4096,    // words of a table of groups that a block keeps in shared memory
    GR_PLACED_LABELS = 4096,    // the most that a block of the sort places together
    GR_LABELS_AT_ONCE = 4,      // that one of its threads has under way
    GR_TAKEN_AT_ONCE = 4,       // elements that a thread of the gather has under way
    GR_TINY_GROUP_PACKS = 3,    // of each row, that a thread has under way
    GR_RUN_OF_PARTS = 128,      // of a long group, whose totals are merged first
    GR_SCANNED_COUNTS = 2048,   // that a block of it scans together
    GR_HELD_KEYS = 32,          // that a thread can select from in its registers
    GR_BLOCK_LINES = 8,         // the most that a block selects from together
    GR_CELL_BITS_OF_SPLIT = 13, // a block that shares its lines counts into 2^this cells
    GR_CELL_BITS_OF_BLOCK = 11, // one that must narrow them by itself takes fewer
    GR_BUNCH = 32, // outputs that share one mask of the unproved, and take the exact pass together
};

GR_CONSTANT int gr_total_bytes(gr_traits traits) {
    return (traits.total_words * 8 / GR_TOTAL_BYTES + 1) * GR_TOTAL_BYTES;
}

// The exact pass keeps this many states in shared memory: one for each lane of a warp, if they fit.
GR_INLINE int gr_state_lanes(int words) {
    return words <= GR_MOST_SUM_WORDS ? GR_WARP : GR_WARP / 2;
}

// An entry of the cache of groups has a key, and a value of this many 32-bit parts.
GR_INLINE uint32_t gr_cache_parts(gr_slot_kind kind) {
    return kind == GR_SLOT_COUNT ? 1 : kind == GR_SLOT_STATE ? 4 : 2;
}

// The cache is `halved` where a multiprocessor would otherwise hold only one block.
GR_INLINE uint32_t gr_cache_entries(gr_slot_kind kind, bool halved) {
    return GR_CACHE_ENTRIES >> ((kind == GR_SLOT_STATE) + halved);
}

// The size of that cache in 32-bit words. Counts have one more cell, for what falls in no bin.
GR_INLINE uint32_t gr_cache_room(gr_slot_kind kind, bool halved) {
    return (gr_cache_parts(kind) + 1) * gr_cache_entries(kind, halved) +
           (kind == GR_SLOT_COUNT ? GR_WARP : 0);
}

// A divisor that is applied by multiplication, for dividends below 2^31.
typedef struct {
    uint32_t value, magic, shift;
} gr_divisor;

// A flat position p lies Σ step[d] · (p / the product of the extents below d) bytes in. With steps
// made for that formula, no remainder is needed.
typedef struct {
    uint32_t ndim, size;
    int64_t step[GR_KERNEL_DIMS][GR_MOST_OPERANDS];
    gr_divisor extent[GR_KERNEL_DIMS - 1];
} gr_kernel_space;

typedef struct {
    char *data; // NULL for an absent operand, and for an immediate one
    uint8_t size;
    bool swapped, unaligned;
    bool is_missing; // a mask marks the elements that do not count
    bool by_entry;   // it lies along the entries of segments, and not along their rows
    bool repeats;    // one element stands for a whole pack
} gr_kernel_operand;

// The memory that a kernel works on.
typedef struct {
    gr_kernel_operand operand[GR_MOST_OPERANDS];
    int operands;
    bool masked; // some elements may be left out, by a mask or for being NaN
    uint64_t immediate;
    gr_key_masks keys;   // of the values
    uint32_t first_rank; // of element 0. A rank is a position, less the lowest in the slab.
    gr_kernel_space kept, reduced;
    gr_divisor run_length; // elements in the innermost reduced dimension
} gr_slab_args;

// How blocks and threads share it. The grid is tiles of outputs by splits of their elements.
typedef struct {
    uint32_t tile_outputs;
    uint32_t threads_per_output;
    gr_divisor lanes; // threads that are side by side in memory
    bool along_rows;  // those share an output

    uint32_t splits, split_length; // blocks that share an output, and the elements of each
    // Those blocks either have ranges `split_step` apart, or share one and take turns along it.
    uint32_t split_step, split_turns;
    uint32_t turns; // threads, of all such blocks, that take turns at an output's loads
} gr_grid;

// Where a block's totals go.
typedef enum {
    GR_TO_RESULTS,  // GR_OUT takes rounded results
    GR_TO_STATES,   // GR_OUT holds exact states to add to
    GR_TO_PARTIALS, // scratch takes them, for a second stage to merge
} gr_ending;

// The scratch of outputs that several blocks share.
typedef struct {
    char *totals;
    uint32_t output_step, partial_step; // from one total to another
    // A folded slab has `fold` outputs, this far apart, for each true one.
    gr_divisor outputs;
    uint32_t fold;

    int64_t *states; // [output][word], for the exact pass
    // The first stage clears `words_to_clear` words, starting at `listed_count`.
    uint32_t *listed_count; // how many bunches `listed` holds
    uint32_t *masks;        // [bunch]: its outputs that are unproved
    uint32_t *tickets;      // [bunch], or for a few outputs [output]: its parts that are done
    uint32_t *listed;       // the bunches that have an unproved output
    uint32_t words_to_clear;
} gr_partials;

typedef struct {
    uint32_t prefetches;       // that a tile takes
    uint32_t prefetch_spacing; // the outputs from one to the next, times 2^16
    bool ends_quickly; // each output is unmasked, and has one result of their elements' type
} gr_short_walk_args;

typedef struct {
    uint8_t together;            // outputs that it reads side by side
    bool has_plain_reals;        // the input is of floats, native, unmasked and in one dimension
    unsigned long long *counter; // of the outputs that take it, for tests; or NULL
} gr_exact_pass_args;

// How a block caches the table of groups (device/groups/cache.cuh).
typedef struct {
    uint32_t entries, entry_bits, room;
    bool holds_all;         // it needs no keys, and a state's cell only one part
    bool has_plain_batches; // the table has every group, and no mask array is read
    uint32_t shift;         // a cell has 2^shift entries: for each lane, and for each copy
    uint32_t places;        // the cells that it holds
} gr_cache_args;

// A group that is too long for one warp is cut into parts, which are numbered through all groups.
typedef struct {
    uint32_t group, first_part;
    gr_range entries;
    uint32_t states; // its place among the groups that have some, or GR_NO_STATES
} gr_long_group;

#define GR_NO_STATES UINT32_MAX

// The kernels of one job of segments tell one another these counts, which start at zero.
typedef struct {
    uint64_t listed; // the long groups times 2^32, plus their parts
    uint32_t with_states;
    uint32_t overflowed; // the groups overlap, and the lists cannot hold all the long ones
    uint32_t bunches;    // that have an unproved output, apart from the groups with states
    uint32_t has_unproved_parts;
} gr_segment_counts;

// This is for the walk over segments (device/segments/). Its outputs count through the columns, and
// then through the groups.
typedef struct {
    gr_segments lists;
    uint64_t nothing;   // the result of a group with no element
    gr_divisor columns; // the outputs of a group
    gr_divisor packs;   // the threads that cover them
    gr_divisor groups;
    bool groups_lie_inside; // so neighbouring threads take neighbouring groups, not columns
    bool stores_packs;
    bool takes_parts; // this launch is for the long groups
    bool takes_runs;  // this one merges the runs of their parts
    uint32_t lanes;   // threads of a warp that have different outputs; the rest share them
    uint32_t part_lanes;

    uint32_t shortest;             // a group of fewer entries is tiny
    uint32_t longest, part_length; // the entries of a group that is not long, and of a part
    uint32_t longest_stateless;    // one block can give a group of this length the exact pass
    uint32_t most_long, most_parts, most_with_states;
    gr_segment_counts *counts;
    gr_long_group *long_groups;
    char *totals;                    // [part][column]
    uint32_t *masks, *bunches;       // as in gr_partials
    uint32_t *state_masks, *tickets; // [group with states][bunch of its columns]
    int64_t *states;                 // [group with states][column][word]
} gr_segment_args;

// The argument of the kernels that scan the counts of a sort. Each block has a range of them.
typedef struct {
    int64_t *counts;
    uint32_t *sums; // of each range
    uint32_t size, range;
} gr_count_scan_args;

// The search of a line that is too long for one block (device/lines/long_lines.cuh).
typedef struct {
    gr_search search;
    int64_t nans, count;
    uint32_t output;
    uint32_t steps; // that are done: in each pass, one for each part and then one to narrow
    uint32_t cells[1 << GR_CELL_BITS_OF_BLOCK];
} gr_long_line;

// Long lines are cut into parts, which are numbered through all of them. The counts start at zero.
typedef struct {
    uint64_t asked;          // parts, with those of the lines that found no room
    uint32_t parts, tickets; // that are listed, and that blocks have taken in all passes
} gr_long_line_counts;

typedef struct {
    gr_long_line_counts *counts; // or NULL, if no line is to be shared
    gr_long_line *lines;         // [first part / 2], since each has at least two
    uint32_t *first_parts;       // [part]: the first part of its line
    uint32_t part_length, most_parts;
} gr_long_lines;

typedef struct {
    double fraction[GR_MOST_FRACTIONS];
    int64_t step, group_step; // between results
    gr_segments lists;        // with no groups, if the job has none
    gr_divisor lines;
    uint32_t fractions, outputs;
    uint32_t lanes, items; // of a team that selects in registers, or `items` of a block that counts
    uint32_t block_lines;
    gr_radix_pass pass;
    bool along_rows;
    bool is_plain; // the elements fill their words, and there are no masks and no indices
    gr_long_lines shared;
} gr_selection_args;

typedef struct {
    int64_t groups, group_step;
} gr_take_args;

typedef struct {
    gr_expansion_job job;
    int64_t *states; // [thread][word], for rounding
} gr_expansion_args;

// NOLINTNEXTLINE(bugprone-tagged-union-member-count): the kernel, not `ending`, chooses the member
typedef struct {
    gr_recipe recipe;
    gr_slab_args slab;
    gr_grid grid;
    gr_ending ending;
    gr_short_walk_args short_walk;
    gr_exact_pass_args exact;
    gr_cache_args cache;
    union {
        gr_partials partials;
        gr_groups groups;
        gr_segment_args segments;
        gr_tally_planes tally;
        gr_selection_args selection;
        gr_take_args take;
        gr_expansion_args expansions;
    };
} gr_args;
