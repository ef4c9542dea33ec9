// Keys are dealt into buckets by their leading digit, and only a bucket that holds a wanted rank is
// sorted further. A long line is first cut into ranges of keys, each of which is short enough to
// hold.
#include "cpu/lines/order.h"

#include <stdlib.h>

#include "base/integers.h"
#include "cpu/workspace.h"

enum {
    FEW_KEYS = 20,
    DIGIT_BITS = 11,
    SORT_CELLS = (64 / DIGIT_BITS + 1) << DIGIT_BITS, // for all the digits of a key
    RANGE_BITS = 16,
    RANGE_CELLS = 1 << RANGE_BITS,
    HELD_SHARE = 8, // A long line is read at most about twice so many times.
    KEYS_BETWEEN_CHECKS = 1 << 18,
};

static bool no_memory(int64_t keys, gr_error *error) {
    return GR_FAIL(error, GR_MEMORY_ERROR, "no memory for %lld keys to sort", (long long)keys);
}

static bool make_room(gr_ordering *self, int64_t keys, gr_error *error) {
    if (self->memory && keys <= self->room)
        return true;
    const int64_t fractions = self->job->result_axis.length;
    free(self->memory);
    self->room = keys;
    self->wanted = self->memory = gr_allocate_table(
        fractions * (int64_t)sizeof *self->wanted + SORT_CELLS * (int64_t)sizeof *self->cells +
            keys * (int64_t)(sizeof *self->spare + sizeof *self->is_wanted),
        false);
    if (!self->memory)
        return no_memory(keys, error);
    self->spare = (uint64_t *)(self->wanted + fractions);
    self->cells = (uint32_t *)(self->spare + keys);
    self->is_wanted = (uint8_t *)(self->cells + SORT_CELLS);
    return true;
}

static int bits_of(uint64_t number) {
    return 64 - __builtin_clzll(number);
}

// Puts the key of each wanted rank in its place. A digit is taken from the keys' own range, so ties
// and shared leading bits cost no pass.
static bool place_keys(const gr_ordering *self, uint64_t *keys, const uint8_t *is_wanted,
                       int64_t count, uint32_t *cells, gr_error *error) {
    if (count <= FEW_KEYS) {
        gr_sort_few(keys, count, keys);
        return true;
    }
    if (count >= KEYS_BETWEEN_CHECKS && !gr_may_continue(self->job, self->worker, error))
        return false;
    uint64_t low = UINT64_MAX;
    uint64_t high = 0;
    for (int64_t i = 0; i < count; i++) {
        low = keys[i] < low ? keys[i] : low;
        high = keys[i] > high ? keys[i] : high;
    }
    if (low == high)
        return true;
    const int bits = (int)gr_min(bits_of((uint64_t)count) - 1, DIGIT_BITS);
    const int shift = (int)gr_max(bits_of(high - low) - bits, 0);
    const uint32_t width = (uint32_t)((high - low) >> shift) + 1;
    memset(cells, 0, width * sizeof *cells);
    for (int64_t i = 0; i < count; i++)
        cells[(keys[i] - low) >> shift]++;
    for (uint32_t cell = 0, begin = 0; cell < width; cell++) {
        const uint32_t length = cells[cell];
        cells[cell] = begin;
        begin += length;
    }
    uint64_t *spare = self->spare;
    for (int64_t i = 0; i < count; i++)
        spare[cells[(keys[i] - low) >> shift]++] = keys[i];
    memcpy(keys, spare, (size_t)count * sizeof *keys);
    for (uint32_t cell = 0, begin = 0; shift > 0 && cell < width; begin = cells[cell++]) {
        const uint32_t length = cells[cell] - begin;
        if (length > 1 && memchr(is_wanted + begin, 1, length) &&
            !place_keys(self, keys + begin, is_wanted + begin, length, cells + width, error))
            return false;
    }
    return true;
}

static void begin_quantiles(gr_ordering *self, int64_t count) {
    const gr_job *job = self->job;
    for (int64_t which = 0; which < job->result_axis.length; which++) {
        const gr_search search =
            gr_begin_search(&job->recipe, count, job->quantiles.fraction[which]);
        self->wanted[which] =
            (gr_wanted_quantile){(int64_t)search.rank, {0, 0, search.weight, count == 0, false}};
    }
}

// The keys of the line that have `count` ranks from `below` on.
typedef struct {
    int64_t below, count;
} rank_range;

// Returns the place in the range of a quantile's lower or upper neighbour, or -1 if it has none.
static int64_t place_in(rank_range ranks, const gr_wanted_quantile *wanted, bool is_upper) {
    const int64_t place = wanted->rank + (is_upper && wanted->found.weight != 0) - ranks.below;
    return place >= 0 && place < ranks.count ? place : -1;
}

// Gives the quantiles their neighbours in the range. A `step` of 0 means that all keys are equal.
static void take_neighbours(gr_ordering *self, rank_range ranks, const uint64_t *keys, int step) {
    for (int64_t which = 0; which < self->job->result_axis.length; which++) {
        gr_wanted_quantile *wanted = &self->wanted[which];
        const int64_t lower = place_in(ranks, wanted, false);
        const int64_t upper = place_in(ranks, wanted, true);
        if (lower >= 0)
            wanted->found.lower = keys[lower * step];
        if (upper >= 0)
            wanted->found.upper = keys[upper * step];
    }
}

// Returns whether the range holds any neighbour, and marks their places if there are `marks`.
static bool find_wanted(const gr_ordering *self, rank_range ranks, uint8_t *marks) {
    bool any = false;
    for (int64_t neighbour = 0; neighbour < 2 * self->job->result_axis.length; neighbour++) {
        const int64_t place = place_in(ranks, &self->wanted[neighbour / 2], neighbour % 2);
        any |= place >= 0;
        if (marks && place >= 0)
            marks[place] = 1;
    }
    return any;
}

static bool order_held(gr_ordering *self, rank_range ranks, uint64_t *keys, gr_error *error) {
    if (ranks.count > FEW_KEYS)
        find_wanted(self, ranks, memset(self->is_wanted, 0, (size_t)ranks.count));
    if (!place_keys(self, keys, self->is_wanted, ranks.count, self->cells, error))
        return false;
    take_neighbours(self, ranks, keys, 1);
    return true;
}

bool gr_order_keys(gr_ordering *self, uint64_t *keys, int64_t count, gr_error *error) {
    if (!make_room(self, count, error))
        return false;
    begin_quantiles(self, count);
    return order_held(self, (rank_range){0, count}, keys, error);
}

typedef struct {
    gr_ordering *ordering;
    gr_key_reader *read;
    void *context;
    int64_t entries;
    uint64_t *held; // with room for one more block
    gr_error *error;
} long_line;

// Reads the keys from `low` to `low + span`. It counts their digits if there are `cells`, and
// otherwise holds them. Returns how many there are, or -1 if the call must stop.
static int64_t read_range(const long_line *line, uint64_t low, uint64_t span, uint32_t *cells) {
    const gr_ordering *ordering = line->ordering;
    const int shift = cells ? bits_of(span) - RANGE_BITS : 0;
    int64_t total = 0;
    for (int64_t first = 0; first < line->entries; first += GR_KEY_BLOCK) {
        if (first % KEYS_BETWEEN_CHECKS == 0 &&
            !gr_may_continue(ordering->job, ordering->worker, line->error))
            return -1;
        // Only a write to the input by another thread could make the keys outgrow their room.
        uint64_t *keys = line->held + (cells ? 0 : gr_min(total, ordering->room));
        int kept = 0;
        for (int i = 0, count = line->read(line->context, first, keys); i < count; i++) {
            const uint64_t key = keys[kept] = keys[i];
            kept += key - low <= span;
        }
        for (int i = 0; cells && i < kept; i++)
            cells[(keys[i] - low) >> shift]++;
        total += kept;
    }
    return total;
}

// Finds the neighbours among the keys that share all but their last `bits` with `low`.
static bool order_range(const long_line *line, uint64_t low, int bits, int64_t below,
                        uint32_t *cells) {
    gr_ordering *ordering = line->ordering;
    memset(cells, 0, RANGE_CELLS * sizeof *cells);
    const int64_t count = read_range(line, low, UINT64_MAX >> (64 - bits), cells);
    if (count < 0)
        return false;
    if (bits == 64)
        begin_quantiles(ordering, count);
    const int shift = bits - RANGE_BITS;
    bool ok = true;
    for (uint64_t cell = 0, end = 1; ok && cell < RANGE_CELLS; cell = end++) {
        rank_range ranks = {below, cells[cell]};
        while (end < RANGE_CELLS && ranks.count + cells[end] <= ordering->room)
            ranks.count += cells[end++];
        below += ranks.count;
        if (!find_wanted(ordering, ranks, NULL))
            continue;
        const uint64_t least = low + (cell << shift);
        if (ranks.count <= ordering->room)
            ok = read_range(line, least, ((end - cell) << shift) - 1, NULL) >= 0 &&
                 order_held(ordering, ranks, line->held, line->error);
        else if (64 - shift >= 8 * gr_type_size(ordering->job->recipe.x_type))
            take_neighbours(ordering, ranks, &least, 0);
        else
            ok = order_range(line, least, shift, ranks.below, cells + RANGE_CELLS);
    }
    return ok;
}

bool gr_order_long_line(gr_ordering *self, gr_key_reader *read, void *context, int64_t entries,
                        gr_error *error) {
    if (!make_room(self, gr_max(entries / HELD_SHARE, GR_MOST_HELD_KEYS), error))
        return false;
    const int64_t keys = self->room + GR_KEY_BLOCK;
    const int64_t cell_bytes = (int64_t)sizeof(uint32_t) * RANGE_CELLS * (64 / RANGE_BITS);
    uint64_t *held = gr_allocate_table(keys * (int64_t)sizeof *held + cell_bytes, false);
    if (!held)
        return no_memory(keys, error);
    const long_line line = {self, read, context, entries, held, error};
    const bool ok = order_range(&line, 0, 64, 0, (uint32_t *)(held + keys));
    free(held);
    return ok;
}
