// These are the two halves of a pass of radix selection (reducers/quantile.h): a block counts
// digits into shared memory, and a warp narrows a search to the cell that holds its rank.
#pragma once

#include "device/lines/keys.cuh"

constexpr int SELECTIVE_BITS = 18; // a shorter prefix is shared by a key of nearly every warp

// A block takes a few lines, and these are the threads that share one of them.
struct Crew {
    uint32_t line, lane, lanes;

    GR_METHOD explicit Crew(const gr_selection_args &plan) : lanes(GR_BLOCK / plan.block_lines) {
        line = plan.along_rows ? thread_index() / lanes : thread_index() % plan.block_lines;
        lane = plan.along_rows ? thread_index() % lanes : thread_index() / plan.block_lines;
    }
};

GR_INLINE void clear_cells(uint32_t *cells, uint32_t count) {
    for (uint32_t cell = thread_index(); cell < count; cell += GR_BLOCK)
        cells[cell] = 0;
}

// Returns how far the nearest key lies above `floor`. The distance of one below it wraps around.
template <class Word, int COUNT>
GR_INLINE Word least_gap(const Word (&key)[COUNT], Word floor) {
    Word gap = ~(Word)0;
    GR_UNROLL
    for (const Word held : key)
        gap = least<Word>(gap, held - floor);
    return gap;
}

// In later passes most batches have no key of the search, and one look at each key shows that.
template <class Word, int COUNT>
GR_INLINE void count_batch(const Word (&key)[COUNT], uint32_t kept, gr_radix_pass pass,
                           gr_search &search, uint32_t *cells) {
    const Word prefix = (Word)(search.prefix >> KEY_SHIFT<Word>);
    const Word span = (Word)(gr_search_span(pass) >> KEY_SHIFT<Word>);
    const int shift = gr_digit_shift(pass) - KEY_SHIFT<Word>;
    const bool needs_gap = pass.is_last && search.weight != 0;
    Word gap = pass.known < SELECTIVE_BITS ? 0 : least_gap(key, prefix);
    if (gap <= span) {
        GR_UNROLL
        for (int i = 0; i < COUNT; i++)
            if ((kept >> i & 1) && key[i] - prefix <= span)
                atomic_add(&cells[(uint32_t)((key[i] - prefix) >> shift)], 1);
        gap = needs_gap ? least_gap<Word>(key, prefix + span + 1) : 0;
    } else {
        gap -= span + 1;
    }
    const uint64_t not_gap = ~((uint64_t)gap << KEY_SHIFT<Word>);
    if (needs_gap && not_gap > load_shared(&search.not_gap))
        atomic_max(&search.not_gap, not_gap);
}

// Counts the line's entries into `cells`. Blocks that share the line take turns along it.
template <class Word>
GR_INLINE bool count_digits(const gr_args &args, const Line &line, const Crew &crew,
                            gr_radix_pass pass, gr_search *searches, uint32_t *cells, uint32_t turn,
                            uint32_t turns) {
    constexpr int COUNT = GR_BYTES_IN_FLIGHT / sizeof(Word);
    const uint32_t batch = COUNT * crew.lanes;
    bool has_nan = false;
    for (uint32_t first = line.entries.begin + turn * batch + crew.lane;
         turn < turns && first < line.entries.end; first += turns * batch) {
        Word key[COUNT];
        const uint32_t kept = load_keys<Word, COUNT>(args, line, first, crew.lanes, key, has_nan);
        GR_NO_UNROLL
        for (int s = 0; s < pass.searches; s++)
            count_batch(key, kept, pass, searches[s], cells + (s << pass.bits));
    }
    return has_nan;
}

struct Found {
    uint64_t total; // of all cells
    uint64_t rank;  // among the keys of the cell
    uint32_t cell;  // or the number of cells, if they hold too few keys
};

// A warp finds the cell that holds the key of a rank. It looks at the sums of 32 ranges, then at
// those within one range, and so on. `rank_of` is given the total.
template <class Cell, class Rank>
GR_INLINE Found find_cell(const Cell *cells, uint32_t width, Rank rank_of) {
    const Team warp(GR_WARP, true);
    const auto added = [](uint64_t a, uint64_t b) { return a + b; };
    Found found = {};
    GR_NO_UNROLL
    for (uint32_t left = width, each = 0; left > 1; left = each) {
        each = greatest<uint32_t>(left / GR_WARP, 1);
        const Cell *lane_cells = cells + found.cell + warp.lane * each;
        uint64_t sum = 0;
        // Each lane starts at another bank.
        for (uint32_t i = 0; warp.lane < left && i < each; i++)
            sum += (uint64_t)lane_cells[(i + warp.lane) & (each - 1)];
        uint64_t before = 0;
        const uint64_t total = warp.scan(sum, before, added);
        if (left == width)
            found = {total, rank_of(total), 0};
        if (found.rank >= total)
            return {total, 0, width};
        const bool is_passed = before + sum <= found.rank;
        found.cell += warp.combine<uint32_t>(is_passed ? each : 0, added);
        found.rank -= warp.combine<uint64_t>(is_passed ? sum : 0, added);
    }
    return found;
}

// Every lane gets the same search, and after the last pass the same neighbours. The first pass
// begins the search, and sets `count`. `find` is find_cell, for the cells of this search.
template <class Find>
GR_INLINE gr_neighbours narrow(const gr_args &args, gr_radix_pass pass, Find find, uint32_t which,
                               gr_search &search, int64_t &count) {
    const uint32_t width = 1U << pass.bits;
    const Found lower = find([&](uint64_t total) {
        if (pass.known == 0) {
            count = (int64_t)total;
            search = gr_begin_search(&args.recipe, count, args.selection.fraction[which]);
        }
        return search.rank;
    });
    const auto key_of = [&](uint32_t cell) {
        return search.prefix + ((uint64_t)cell << gr_digit_shift(pass));
    };
    gr_neighbours found = {key_of(lower.cell), 0, search.weight, count == 0, false};
    if (pass.is_last && search.weight != 0) {
        const uint32_t next = find([&](uint64_t) { return search.rank + 1; }).cell;
        found.upper = next < width ? key_of(next) : gr_key_beyond(&search, pass);
    }
    search.prefix = found.lower;
    search.rank = lower.rank;
    return found;
}
