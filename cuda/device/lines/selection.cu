// There are three ways to select, by the length of the lines. A team holds a short line in
// registers. A block reads a longer one once for each digit of its keys. The longest are shared
// among blocks, and take two launches for each digit, or one in all if they are among many groups.
#include "device/lines/long_lines.cuh"

namespace {

constexpr int CHUNK = 8; // keys, of which a thread holds only as many as it must

template <class Word, class Visit>
GR_INLINE void for_each_key(const gr_args &args, const Word (&key)[GR_HELD_KEYS], Visit visit) {
    GR_UNROLL
    for (int first = 0; first < GR_HELD_KEYS; first += CHUNK) {
        if (first < (int)args.selection.items) {
            GR_UNROLL
            for (int i = first; i < first + CHUNK; i++)
                visit(key[i]);
        }
    }
}

// Finds the key of a rank bit by bit, by counting those below a guess. It stops once just that many
// lie below.
template <class Word>
GR_INLINE void bisect(const gr_args &args, const Team &team, const Word (&key)[GR_HELD_KEYS],
                      uint32_t rank, gr_neighbours &found) {
    const auto count_below = [&](Word limit) {
        uint32_t count = 0;
        for_each_key(args, key, [&](Word held) { count += held < limit; });
        return team.combine(count, [](uint32_t a, uint32_t b) { return a + b; });
    };
    const auto least_from = [&](Word floor) {
        Word gap = ~(Word)0;
        for_each_key(args, key, [&](Word held) { gap = least<Word>(gap, held - floor); });
        return floor + team.combine(gap, [](Word a, Word b) { return least(a, b); });
    };
    Word floor = 0;
    bool is_found = rank == 0;
    Word bit = (Word)1 << (8 * sizeof(Word) - 1);
    GR_NO_UNROLL
    for (int left = 8 * args.slab.operand[GR_VALUES].size; left > 0 && !all_in_warp(is_found);
         left--, bit >>= 1) {
        const uint32_t below = count_below(floor | bit);
        floor |= below <= rank ? bit : 0;
        is_found |= below == rank;
    }
    const Word lower = least_from(floor);
    found.lower = found.upper = (uint64_t)lower << KEY_SHIFT<Word>;
    if (all_in_warp(found.weight == 0))
        return;
    const Word next = least_from(lower + 1);
    if (count_below(lower + 1) == rank + 1)
        found.upper = (uint64_t)next << KEY_SHIFT<Word>;
}

template <class Word>
GR_INLINE void select_in_registers(const gr_args &args) {
    const gr_selection_args &plan = args.selection;
    const Team team(plan.lanes, plan.along_rows);
    if (plan.shared.counts && output_of_thread() == 0)
        *plan.shared.counts = {};
    Line line = line_of(args, team.number);
    if (line.length() > plan.lanes * plan.items)
        line = {};
    Word key[GR_HELD_KEYS] = {};
    bool has_nan = false;
    uint32_t count = 0;
    GR_UNROLL
    for (int first = 0; first < GR_HELD_KEYS; first += CHUNK) {
        if (first < (int)plan.items)
            count += count_ones(load_keys<Word, CHUNK>(
                args, line, line.entries.begin + first * plan.lanes + team.lane, plan.lanes,
                key + first, has_nan));
    }
    count = team.combine(count, [](uint32_t a, uint32_t b) { return a + b; });
    has_nan = team.combine<uint32_t>(has_nan, [](uint32_t a, uint32_t b) { return a | b; });
    GR_NO_UNROLL
    for (uint32_t which = 0; which < plan.fractions; which++) {
        const gr_search search = gr_begin_search(&args.recipe, count, plan.fraction[which]);
        gr_neighbours found = {0, 0, search.weight, count == 0, has_nan};
        bisect(args, team, key, (uint32_t)search.rank, found);
        if (line.out && team.lane == 0)
            store_quantile(args, line.out, which, found);
    }
}

// Selects from the lines that start at output `first`, for the fraction that the split names.
template <class Word>
GR_INLINE void select_by_digits(const gr_args &args, uint32_t first) {
    GR_SHARED gr_search searches[GR_BLOCK_LINES];
    GR_SHARED uint32_t nans[GR_BLOCK_LINES];
    const gr_selection_args &plan = args.selection;
    const Crew crew(plan);
    const Line line = line_of(args, first + crew.line);
    const uint32_t warp = thread_index() / GR_WARP;
    const int width = 8 * args.slab.operand[GR_VALUES].size;
    const int most_bits = plan.pass.bits;
    uint32_t *cells = shared_array<uint32_t>();
    if (thread_index() < plan.block_lines) {
        searches[thread_index()] = {};
        nans[thread_index()] = 0;
    }
    int64_t count = 0;
    GR_NO_UNROLL
    for (int known = 0; known < width; known += most_bits) {
        const gr_radix_pass pass = {known, least(most_bits, width - known), 1,
                                    known + most_bits >= width};
        clear_cells(cells, plan.block_lines << most_bits);
        sync_block();
        if (count_digits<Word>(args, line, crew, pass, &searches[crew.line],
                               cells + (crew.line << most_bits), 0, 1))
            atomic_or(&nans[crew.line], 1);
        sync_block();
        if (warp < plan.block_lines) {
            gr_search search = searches[warp];
            const auto find = [&](auto rank_of) {
                return find_cell(cells + (warp << most_bits), 1U << pass.bits, rank_of);
            };
            gr_neighbours found = narrow(args, pass, find, split_index(), search, count);
            found.has_nan = nans[warp] != 0;
            sync_warp();
            if (thread_index() % GR_WARP == 0) {
                searches[warp] = search;
                if (pass.is_last && first + warp < plan.outputs)
                    store_quantile(args, line_of(args, first + warp).out, split_index(), found);
            }
        }
        sync_block();
    }
}

// Of groups, it takes those that were too long for registers.
template <class Word>
GR_INLINE void select_in_blocks(const gr_args &args) {
    const gr_selection_args &plan = args.selection;
    for_each_long_line(args, plan.block_lines, plan.lanes * plan.items, [&](uint32_t first) {
        if (!list_long_line(args, first))
            select_by_digits<Word>(args, first);
    });
}

GR_INLINE gr_line_searches *searches_of(const gr_args &args, int operand, uint32_t line) {
    return reinterpret_cast<gr_line_searches *>(origin_of(args, operand, line));
}

template <class Word>
GR_INLINE void count_keys(const gr_args &args) {
    GR_SHARED gr_search searches[GR_BLOCK_LINES][GR_MOST_FRACTIONS];
    const gr_selection_args &plan = args.selection;
    const Crew crew(plan);
    const Line line = line_of(args, tile_index() * plan.block_lines + crew.line);
    // A short group leaves most of its blocks with nothing to do.
    const uint32_t turns = least(args.grid.splits, line.length() / plan.items + 1);
    if (!any_in_block(split_index() < turns))
        return;
    gr_line_searches *all = reinterpret_cast<gr_line_searches *>(line.out);
    const uint32_t width = (uint32_t)plan.pass.searches << plan.pass.bits;
    uint32_t *cells = shared_array<uint32_t>() + crew.line * width;
    const bool leads = all && crew.lane < (uint32_t)plan.pass.searches;
    gr_search &mine = searches[crew.line][crew.lane % GR_MOST_FRACTIONS];
    if (leads)
        mine = {all->search[crew.lane].prefix, 0, all->search[crew.lane].weight, 0};
    clear_cells(shared_array<uint32_t>(), plan.block_lines * width);
    sync_block();
    const bool has_nan = count_digits<Word>(args, line, crew, plan.pass, searches[crew.line], cells,
                                            split_index(), turns);
    if (has_nan && load_fresh(&all->nans) == 0)
        atomic_add(&all->nans, 1);
    sync_block();
    if (leads && mine.not_gap != 0)
        atomic_max(&all->search[crew.lane].not_gap, mine.not_gap);
    for (uint32_t cell = crew.lane; all && cell < width; cell += crew.lanes)
        if (cells[cell] != 0)
            atomic_add(reinterpret_cast<int64_t *>(all + 1) + cell, (int64_t)cells[cell]);
}

} // namespace

#define GR_SELECTION_KERNELS(bits, blocks)                                                         \
    GR_KERNEL(gr_select_in_registers_##bits##bit, blocks) {                                        \
        select_in_registers<uint##bits##_t>(args);                                                 \
    }                                                                                              \
    GR_KERNEL(gr_select_in_blocks_##bits##bit, 4) {                                                \
        select_in_blocks<uint##bits##_t>(args);                                                    \
    }                                                                                              \
    GR_KERNEL(gr_select_long_lines_##bits##bit, 4) {                                               \
        select_long_lines<uint##bits##_t>(args);                                                   \
    }                                                                                              \
    GR_KERNEL(gr_count_keys_##bits##bit, 4) {                                                      \
        count_keys<uint##bits##_t>(args);                                                          \
    }

GR_SELECTION_KERNELS(32, 3)
GR_SELECTION_KERNELS(64, 2)

// A block takes a line, and each of its warps one search. A warp would wait long for so many cells
// of global memory, so the whole block first adds them up in ranges.
GR_KERNEL(gr_narrow_searches, 2) {
    GR_SHARED int64_t sums[(1 << GR_CELL_BITS_OF_SPLIT) / GR_WARP];
    const gr_selection_args &plan = args.selection;
    gr_line_searches *all = searches_of(args, GR_VALUES, tile_index());
    int64_t *cells = reinterpret_cast<int64_t *>(all + 1);
    const uint32_t which = thread_index() / GR_WARP;
    gr_search search = all->search[which];
    int64_t count = all->count;
    const uint32_t width = 1U << plan.pass.bits;
    const uint32_t range = least<uint32_t>(GR_WARP, width / 2);
    if (thread_index() * range < plan.pass.searches * width) {
        int64_t sum = 0;
        GR_UNROLL
        for (uint32_t i = 0; i < GR_WARP; i++)
            sum += i < range ? cells[thread_index() * range + i] : 0;
        sums[thread_index()] = sum;
    }
    sync_block();
    const auto find = [&](auto rank_of) {
        const uint32_t first = plan.pass.known == 0 ? 0 : which * width;
        Found found = find_cell(sums + first / range, width / range, rank_of);
        found.cell *= range;
        if (found.cell == width)
            return found;
        const Found within =
            find_cell(cells + first + found.cell, range, [&](uint64_t) { return found.rank; });
        found.cell += within.cell;
        found.rank = within.rank;
        return found;
    };
    gr_neighbours found = {};
    if (which < plan.fractions)
        found = narrow(args, plan.pass, find, which, search, count);
    found.has_nan = all->nans != 0;
    sync_block();
    for (int cell = (int)thread_index(); cell < plan.pass.searches << plan.pass.bits;
         cell += GR_BLOCK)
        cells[cell] = 0;
    if (thread_index() == 0)
        all->count = count;
    if (which >= plan.fractions || thread_index() % GR_WARP != 0)
        return;
    all->search[which] = search;
    if (plan.pass.is_last)
        store_quantile(args, origin_of(args, GR_OUT, tile_index()), which, found);
}
