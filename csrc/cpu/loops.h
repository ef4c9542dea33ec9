// This is the boundary between the CPU's walk and its vector loops, which are compiled once for
// each instruction set. The walk hands over tiles: dense rows of aligned, native, unmasked
// elements. A lane is one running total, and takes either one row or one column of a tile.
#pragma once

#include "base/bytes.h"
#include "expr/program.h"
#include "reducers/expansions.h"
#include "reducers/group_table.h"
#include "reducers/quantile.h"
#include "reducers/scatter.h"
#include "reducers/total.h"

enum {
    GR_LANES = 1024,
    // No lane gets more than this many elements from one tile, and no packed tile holds more.
    GR_TILE_ELEMENTS = 8192,
    // Arrays exactly 4 KiB apart would stall on each other's stores.
    GR_LANE_ROOM = GR_LANES + 16,
    // A tile has at most so many rows of this length or more.
    GR_LONG_ROW = 512,
    GR_MOST_LONG_ROWS = GR_TILE_ELEMENTS / GR_LONG_ROW,
    GR_LEVELS = 4,
    GR_PAGE_BYTES = 4096,
};

typedef struct {
    double head[GR_LANE_ROOM], tail[GR_LANE_ROOM], error_bound[GR_LANE_ROOM];
} gr_enclosures;

GR_INLINE gr_enclosure gr_get_enclosure(const gr_enclosures *all, int i) {
    return gr_enclosure_of(all->head[i], all->tail[i], all->error_bound[i]);
}

GR_INLINE void gr_set_enclosure(gr_enclosures *all, int i, gr_enclosure enclosure) {
    all->head[i] = enclosure.head;
    all->tail[i] = enclosure.tail;
    all->error_bound[i] = enclosure.error_bound;
}

GR_INLINE void gr_merge_enclosure(gr_enclosures *all, int i, gr_enclosure other) {
    gr_set_enclosure(all, i, gr_enclosure_merge(gr_get_enclosure(all, i), other));
}

GR_INLINE void gr_clear_enclosures(gr_enclosures *all, int count) {
    memset(all->head, 0, (size_t)count * sizeof *all->head);
    memset(all->tail, 0, (size_t)count * sizeof *all->tail);
    memset(all->error_bound, 0, (size_t)count * sizeof *all->error_bound);
}

// The running totals of up to GR_LANES outputs. Each word of a reducer's total has an array.
typedef struct {
    union {
        uint64_t word[GR_MOST_TOTAL_WORDS][GR_LANE_ROOM];
        struct { // the same words, for a total of enclosures
            gr_enclosures first, second;
            double shift[GR_LANE_ROOM];
        };
    };
    int32_t count[GR_LANE_ROOM];     // of the tiles before the one that is being added
    gr_enclosures levels[GR_LEVELS]; // Σx² in exact parts, when it is bound for a state
} gr_lanes;

// The loops' working arrays, which would overflow a small stack.
typedef struct {
    // For the loop that is running, to lay out as it likes. Calling another loop destroys it.
    _Alignas(64) uint64_t any[10 * GR_LANE_ROOM];
    gr_enclosures row_columns; // for gr_add_enclosures
} gr_loop_scratch;

// A tile is the elements that a loop takes at once. Those that go to one lane are called its steps.
typedef struct {
    const char *x, *y;
    int64_t x_pitch, y_pitch; // bytes from one row to the next
    int64_t x_ahead, y_ahead; // bytes from an element to one worth prefetching, or 0
    int rows, width;
    bool by_rows; // lane i takes row i; otherwise column i
    bool masked;
    bool is_careful;  // enclosures must be as tight as a loop can make them
    bool tests_truth; // x is compared with zero, for being equal or unequal, and there is no y
    gr_type x_type, y_type;
    const gr_recipe *recipe;
    gr_loop_scratch *scratch;
    // The loops read these from a copy of the tile, which no store can change.
    int relations;
    gr_key_masks keys;
    int64_t position, position_step; // the position of step 0, and from one step to the next
    const void *of_lanes;            // a value for each lane, if a loop needs one
} gr_tile;

GR_INLINE int gr_tile_lanes(const gr_tile *tile) {
    return tile->by_rows ? tile->rows : tile->width;
}

GR_INLINE int gr_tile_steps(const gr_tile *tile) {
    return tile->by_rows ? tile->width : tile->rows;
}

typedef void gr_add_tile(gr_lanes *lanes, const gr_tile *tile);
// This asks for the results of `count` lanes.
typedef struct {
    const gr_recipe *recipe;
    gr_finalizer finalizer;
    int count;
    void *results;
    uint8_t *proved;
    gr_loop_scratch *scratch;
} gr_rounding;

// These two write the results that need no general rounding, and return how many. Unless that is
// none or all, they mark which. The second is for an unmasked tile with all of its lanes' elements.
typedef int gr_round_lanes(const gr_rounding *wanted, const gr_lanes *lanes);
typedef int gr_round_tile(const gr_rounding *wanted, const gr_tile *tile);
// Whether no further element can change the results of these lanes.
typedef bool gr_are_decided(const gr_recipe *recipe, const gr_lanes *lanes, int count);

// A reducer's own loops. It needs only the first; the others are shortcuts, or NULL.
typedef struct {
    gr_add_tile *add;
    gr_add_tile *add_in_levels; // takes the place of `add` when the totals are bound for states
    gr_round_lanes *round_lanes;
    gr_round_tile *round_tile;
    gr_round_tile *round_cancelled; // tries again when many lanes were left unproved
    gr_are_decided *are_decided;
    bool heeds_care; // `add` is faster for a tile that is not careful, and proves less
} gr_reducer_loops;

// Makes only exact conversions, and a bool becomes 0 or 1. A 64-bit integer that a double may not
// hold becomes NaN (see gr_double_of_element).
typedef void gr_convert(void *to, gr_type to_type, const void *from, gr_type from_type, int count);
// Copies `count` elements, with `neutral` in place of those whose `keep` byte is 0.
typedef void gr_blank(void *to, const void *from, int size, const uint8_t *keep, uint64_t neutral,
                      int count);
// to[i] is whether keep[i] is nonzero and missing[i] is zero. A NULL `keep` keeps all.
typedef void gr_exclude(char *to, const char *keep, const char *missing, int count);
// nan[i] is whether element i, of a float type, is NaN.
typedef void gr_mark_nan(char *nan, const void *elements, gr_type type, int count);

// Copies dense rows of `width` elements to `width` rows of `count`. Returns false, having done
// nothing, for a width or a size that it has no loop for.
typedef bool gr_transpose(void *to, const void *from, int size, int width, int count);

enum { GR_STRETCH = 256 };
#define GR_NO_GROUP UINT32_MAX

// A stretch is some neighbours along a row of a tile, on their way into a table of groups.
typedef struct {
    int64_t *slots;     // of the first element's output
    uint32_t slot_step; // from one element's output to the next
    int count;
    uint32_t group_of[GR_STRETCH];
    bool has_gaps; // some element may have no group
} gr_stretch;

// Finds each label's group. Labels that are not in the table, or need a closer look, get
// GR_NO_GROUP, and their number is returned.
typedef int gr_find_groups(const gr_groups *groups, const char *labels, int count,
                           uint32_t *group_of);
typedef void gr_count_stretch(const gr_groups *groups, const gr_stretch *stretch);
// Slots of bins take float32 values. Other slots take the recipe's type, except that the sum of a
// state takes no float narrower than float64.
typedef void gr_add_stretch(const gr_groups *groups, const gr_recipe *recipe,
                            const gr_stretch *stretch, const void *values);

// Element c of a listed row r is at data + row[r] · pitch + c · stride.
typedef struct {
    const char *data;
    const uint32_t *row;
    int64_t pitch, stride;
} gr_factor_rows;

// These rows are on their way into a scatter's slots. Together they have at most GR_STRETCH
// elements, and word w of the slot of a row's column c is table[w · plane + slot[r] + c].
typedef struct {
    const gr_recipe *recipe;
    gr_scatter_format format;
    gr_factor_rows x, y;
    const uint8_t *keep; // NULL, or whether the masks keep each element
    int count, columns;
    bool are_neighbours; // the rows, and the entries, follow one another
    gr_loop_scratch *scratch;
    double *table;
    ptrdiff_t plane;
    uint32_t slot[GR_STRETCH];
} gr_scattered_rows;

// These are at most GR_STRETCH slots. Word w of slot i is first[w · plane + i].
typedef struct {
    const gr_recipe *recipe;
    gr_scatter_format format;
    gr_loop_scratch *scratch;
    double *first;
    ptrdiff_t plane;
    char *out;
    int64_t out_step;
    int count;
} gr_scattered_slots;

typedef void gr_add_scattered(const gr_scattered_rows *rows);
// Numbers the slots that it cannot prove from `unproved` on, and returns the next number.
typedef uint32_t gr_round_scattered(const gr_scattered_slots *slots, uint32_t unproved);

// Each of these takes one step of a covariance, for a piece of a tile (cpu/covariance/panel.h).
typedef struct gr_panel gr_panel;
typedef void gr_panel_loop(gr_panel *panel);

// Terms are computed in whole blocks, in a buffer for each temporary and four more.
enum { GR_TERM_BLOCK = 32, GR_TERM_BUFFERS = GR_MOST_TEMPORARIES + 4 };

typedef struct {
    gr_block block;
    int size;
    bool swapped;
    bool is_long; // it is worth reading ahead
} gr_chunk_source;

// A chunk is some rows of terms, which together fit one buffer.
typedef struct {
    const gr_program *program;
    int words; // how many of them to run
    int loops; // about how many of those compute something
    int sources;
    int rows, width;
    char *buffers, *spare; // the spare one is as large as the others
    int64_t buffer_bytes;
    gr_chunk_source source[GR_MOST_SOURCES];
} gr_chunk;

// Writes the terms densely to `to`, and may fill up their last block.
typedef void gr_compute_chunk(const gr_chunk *chunk, char *to);

// These are the expansions of some neighbouring outputs, before and after they take a value each.
typedef struct {
    const double *before; // which may be `after`
    double *after;
    ptrdiff_t pitch; // from one level to the next
    int levels, count;
    double *lost; // grows for an output whose levels cannot hold its sum
} gr_expansion_step;

typedef void gr_expand(const gr_expansion_step *step, gr_expansion_kind kind, const double *values);

// Extends the running sums in `first`, or for integers in word 0, over a tile of at most GR_LANES
// elements. It rounds their prefixes in the tile's own order, whose enclosures it leaves in
// `second`.
typedef int gr_extend_sums(gr_lanes *lanes, const gr_tile *tile, const gr_rounding *wanted);

// Works on a batch of the tiles of rolling windows (cpu/lines/windows.h).
typedef struct gr_window_batch gr_window_batch;
typedef void gr_window_loop(gr_window_batch *batch);
// These move some steps of some of its lanes. A row of the block is a step.
typedef struct {
    double *first;
    int lanes, steps;
} gr_cells;
typedef void gr_cell_mover(gr_window_batch *batch, gr_cells cells, gr_block block);
typedef void gr_cell_masker(const gr_window_batch *batch, gr_cells cells, gr_block marks,
                            bool is_missing);

// Each key sinks through all before it, with no test of where it could stop. `sorted` may be
// `keys`.
GR_INLINE void gr_sort_few(const uint64_t *keys, int64_t count, uint64_t *sorted) {
    for (int64_t i = 0; i < count; i++) {
        uint64_t key = keys[i];
        for (int64_t j = 0; j < i; j++) {
            const uint64_t other = sorted[j];
            sorted[j] = other < key ? other : key;
            key = other < key ? key : other;
        }
        sorted[i] = key;
    }
}

// Writes the ordered keys of the elements that are not NaN, at the top of their words, and returns
// how many. `keys` may be `from`.
typedef int gr_key_maker(uint64_t *keys, const char *from, int64_t stride, gr_type type, int count);
// Finds the key of a rank, and the next if that has a weight. `spare` has room for all the keys.
typedef void gr_key_selector(const uint64_t *keys, int64_t count, int64_t rank, uint64_t *spare,
                             gr_neighbours *found);
// Counts the digits of the keys that have the prefix. In the last pass it returns the search's gap.
typedef uint64_t gr_digit_counter(const uint64_t *keys, int count, gr_radix_pass pass,
                                  uint64_t prefix, uint32_t *cells);

typedef struct {
    const char *name;
    const gr_reducer_loops *of[GR_REDUCERS];
    gr_add_tile *count_kept; // adds the nonzero bytes of a mask to the lanes' counts
    gr_convert *convert;
    gr_blank *blank;
    gr_exclude *exclude;
    gr_mark_nan *mark_nan;
    gr_transpose *transpose;
    gr_find_groups *find_groups;
    gr_count_stretch *count_stretch;
    gr_add_stretch *add_stretch;
    gr_add_scattered *add_scattered;
    gr_round_scattered *round_scattered;
    gr_panel_loop *survey_panel, *multiply_panel, *round_panel;
    gr_compute_chunk *compute_chunk;
    gr_expand *expand;
    gr_extend_sums *extend_scan;
    gr_window_loop *total_tiles, *roll_tiles;
    gr_cell_mover *load_tiles, *store_tiles;
    gr_cell_masker *mask_tiles;
    gr_key_maker *make_keys;
    gr_key_selector *select_keys;
    gr_digit_counter *count_digits;
} gr_loops;
