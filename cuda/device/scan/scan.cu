// These kernels make running sums, and read their data once. A block holds a tile (tile.cuh). Each
// thread adds up its run, learns the sum before it from the other threads and from earlier tiles
// (look_back.cuh), and adds the run again, rounding as it goes.
#include "device/scan/exact.cuh"
#include "device/scan/look_back.cuh"
#include "device/scan/tile.cuh"

namespace {

// Returns the value of the lane that is `distance` before this one, if there is such a lane.
template <class T>
GR_INLINE T value_before(T value, uint32_t distance) {
    uint32_t words[sizeof(T) / 4];
    memcpy(words, &value, sizeof words);
    GR_UNROLL
    for (uint32_t &word : words)
        word = shuffle(word, thread_index() - distance);
    memcpy((void *)&value, words, sizeof words);
    return value;
}

// Calls visit(index, pack) for the packs of this thread's run, starting at the one that has `from`.
template <class Word, class Visit>
GR_INLINE void for_each_pack(const Tile &tile, uint32_t from, Visit visit) {
    const uint32_t end = least((thread_index() + 1) * RUN<Word>, tile.end);
    GR_NO_UNROLL
    for (uint32_t pack = from / PACK<Word>; pack * PACK<Word> < end; pack++)
        visit(pack * PACK<Word>, pack_at<Word>(pack));
}

template <class Prefix, class Word = typename Prefix::Word>
GR_INLINE void clear_nans(const gr_args &args, const Tile &tile) {
    for_each_pack<Word>(tile, thread_index() * RUN<Word>, [&](uint32_t, TilePack<Word> &held) {
        const TilePack<Word> x = held;
        TilePack<Word> cleared;
        GR_UNROLL
        for (uint32_t i = 0; i < PACK<Word>; i++)
            cleared.set(i, Prefix::is_nan(args, x[i]) ? 0 : x[i]);
        held = cleared;
    });
}

template <class Word, class Sum>
GR_INLINE Sum add_up_from(const gr_args &args, const Tile &tile, uint32_t from, Sum sum) {
    for_each_pack<Word>(tile, from, [&](uint32_t index, const TilePack<Word> x) {
        const int skipped = (int)(from - index);
        GR_UNROLL
        for (int i = 0; i < (int)PACK<Word>; i++)
            sum.add(args, i < skipped ? 0 : x[i]);
    });
    return sum;
}

// Returns the sum of this thread's run, from the index `from` on.
template <class Prefix, class Word = typename Prefix::Word>
GR_INLINE Prefix sum_of_run(const gr_args &args, const Tile &tile, uint32_t from) {
    if constexpr (Prefix::NARROW) {
        const Bounds quick = add_up_from<Word>(args, tile, from, quick_form_of(Prefix{})).sum;
        if (quick.lower == quick.upper)
            return {{quick.upper, {}}};
    }
    return add_up_from<Word>(args, tile, from, Prefix{});
}

// Returns the sum of all that comes before this thread's run in its line. The whole block calls it.
template <class Prefix, class Word = typename Prefix::Word>
GR_INLINE Prefix sum_before_run(const gr_scan_args &scan, const Tile &tile, bool &proved) {
    GR_SHARED Words of_warp[GR_BLOCK / GR_WARP], carried[GR_MOST_CARRIED_LINES];
    const uint32_t thread = thread_index();
    const uint32_t lane = thread % GR_WARP;
    const uint32_t begin = thread * RUN<Word>;
    const uint32_t nth = tile.line_at(scan, begin);
    const uint32_t first_start = tile.start_of(scan, nth);
    const uint32_t last_start = tile.start_of(scan, tile.line_at(scan, begin + RUN<Word> - 1));

    // This becomes the sum of what the warp has of the run's last line, up to the end of the run.
    Prefix total = sum_of_run<Prefix>(scan.job, tile, greatest(begin, last_start));
    const uint32_t reach = least(thread - last_start / RUN<Word>, lane);
    GR_NO_UNROLL
    for (uint32_t distance = 1; !all_in_warp(distance > reach); distance *= 2) {
        const Prefix other = value_before(total, distance);
        if (distance <= reach)
            total = Prefix::added(other, total);
    }
    if (lane == GR_WARP - 1)
        of_warp[thread / GR_WARP] = total.words();
    Prefix before = value_before(total, 1);
    if (lane == 0 || first_start == begin)
        before = {};
    sync_block();
    Prefix of_warps = {};
    GR_NO_UNROLL
    for (uint32_t warp = first_start / RUN<Word> / GR_WARP; warp < thread / GR_WARP; warp++)
        of_warps = Prefix::added(of_warps, Prefix::of_words(of_warp[warp]));
    before = Prefix::added(of_warps, before);
    if (scan.parts == 1 && !scan.carry_ins)
        return before;

    // Each line now has whole runs. Its threads form teams, which each find some of its carry-in.
    const uint32_t runs = scan.pitch.value / RUN<Word>;
    const bool ends_line = (~thread & (runs - 1)) == 0;
    const Tree<Prefix> tree = {scan, tile.line + nth, least<uint32_t>(runs, GR_WARP)};
    Prefix carry_in = {};
    if (scan.parts > 1) {
        if (!all_in_warp(!ends_line))
            tree.add_part(tile.part, Prefix::added(of_warps, total));
        carry_in = tree.look_back(tile.part, runs);
    }
    if (scan.carry_ins && ends_line && nth < tile.lines)
        carry_in = Prefix::added(start_of_line<Prefix>(scan, tree.line, proved), carry_in);
    const uint32_t team_bits = count_ones(tree.branches - 1);
    if ((~thread & (tree.branches - 1)) == 0)
        carried[thread >> team_bits] = carry_in.words();
    sync_block();
    GR_NO_UNROLL
    for (uint32_t team = nth * runs >> team_bits; team < (nth + 1) * runs >> team_bits; team++)
        if (const Words sum = carried[team]; (sum.word[0] | sum.word[1] | sum.word[2]) != 0)
            before = Prefix::added(Prefix::of_words(sum), before);
    return before;
}

// Returns how far into this thread's run the next line starts.
template <class Word>
GR_INLINE uint32_t distance_to_next_line(const gr_scan_args &scan, const Tile &tile) {
    const uint32_t begin = thread_index() * RUN<Word>;
    return tile.start_of(scan, tile.line_at(scan, begin) + 1) - begin;
}

// Replaces the elements of this thread's run by their prefixes. Returns whether all are proved.
template <class Word, bool MAY_RESTART = true, class Sum>
GR_INLINE bool round_run(const gr_scan_args &scan, const Tile &tile, Sum sum) {
    const uint32_t begin = thread_index() * RUN<Word>;
    uint32_t next_line = distance_to_next_line<Word>(scan, tile);
    bool proved = true;
    for_each_pack<Word>(tile, begin, [&](uint32_t, TilePack<Word> &held) {
        const TilePack<Word> x = held;
        TilePack<Word> prefixes;
        GR_UNROLL
        for (uint32_t i = 0; i < PACK<Word>; i++) {
            if (MAY_RESTART && i == next_line) {
                sum = {};
                next_line += scan.pitch.value;
            }
            const gr_result result = sum.extend(scan.job, x[i]);
            proved &= result.proved;
            prefixes.set(i, (Word)result.bits);
        }
        next_line -= PACK<Word>;
        held = prefixes;
    });
    return proved;
}

template <class Prefix>
GR_INLINE void hold_tile(const gr_scan_args &scan, const Tile &tile) {
    load_tile<Prefix>(scan, tile);
    sync_block();
    if (scan.job.recipe.skips_nan)
        clear_nans<Prefix>(scan.job, tile);
}

// It is a call, since few tiles need it.
template <class Prefix>
GR_NOINLINE bool round_run_carefully(const gr_scan_args &scan, Tile tile, Prefix before) {
    hold_tile<Prefix>(scan, tile);
    return round_run<typename Prefix::Word>(scan, tile, before);
}

// Whole lines take the exact pass at once. Parts are marked for a later kernel.
template <class Word>
GR_INLINE void leave_to_exact_pass(const gr_scan_args &scan, const Tile &tile, bool proved) {
    if (scan.parts > 1) {
        const uint32_t nth = tile.line_at(scan, thread_index() * RUN<Word>);
        if (proved || nth >= tile.lines)
            return;
        atomic_or(&scan.marks[(tile.line + nth) * scan.stretches + tile.part / scan.stretch_parts],
                  GR_IS_UNPROVED);
        atomic_or(&scan.counts->is_unproved, 1);
        return;
    }
    uint32_t lanes = GR_WARP;
    while (lanes > 1 && lanes * tile.lines > GR_BLOCK)
        lanes /= 2;
    for (uint32_t done = 0; done < tile.lines; done += GR_BLOCK / lanes) {
        const uint32_t nth = done + thread_index() / lanes;
        sum_line_exactly(scan, tile.line + nth, nth < tile.lines ? tile.length : 0, lanes);
    }
}

template <class Prefix, class Word = typename Prefix::Word>
GR_INLINE void scan_tile(const gr_scan_args &scan) {
    GR_SHARED uint32_t ticket;
    if (scan.parts > 1) {
        let_next_kernel_start();
        const uint32_t taken = thread_index() == 0 ? atomic_add(&scan.counts->tiles, 1) : 0;
        if (scan.ahead != 0 && tile_index() + scan.ahead < tile_count())
            prefetch_tile<Word>(scan, tile_index() + scan.ahead);
        if (thread_index() == 0)
            ticket = taken;
        sync_block();
    }
    const Tile tile = tile_of<Word>(scan, scan.parts > 1 ? ticket : tile_index());
    hold_tile<Prefix>(scan, tile);
    bool can_start = !gr_scan_needs_states(&scan.job.recipe);
    const Prefix before = sum_before_run<Prefix>(scan, tile, can_start);
    // Narrow elements come so fast that looking out for the next line counts.
    const bool is_in_one_line =
        Prefix::NARROW && all_in_warp(distance_to_next_line<Word>(scan, tile) >= RUN<Word>);
    bool proved =
        can_start && (is_in_one_line ? round_run<Word, false>(scan, tile, quick_form_of(before))
                                     : round_run<Word>(scan, tile, quick_form_of(before)));
    bool is_unproved = any_in_block(!proved);
    if constexpr (Prefix::NARROW) {
        if (is_unproved) {
            proved = round_run_carefully(scan, tile, before) && can_start;
            is_unproved = any_in_block(!proved);
        }
    }
    if (!is_unproved || scan.parts > 1)
        store_tile<Prefix>(scan, tile);
    if (is_unproved)
        leave_to_exact_pass<Word>(scan, tile, proved);
}

// A thread sums a few short lines from end to end. Down columns, nothing need be shared.
template <class Prefix, int LINES, class Word = typename Prefix::Word>
GR_INLINE void scan_short_lines(const gr_scan_args &scan) {
    constexpr int BATCH = (sizeof(Word) == 8 ? 8 : 16) / LINES;
    const gr_args &args = scan.job;
    const uint32_t length = args.slab.reduced.size;
    uint32_t line[LINES];
    int count[LINES];
    bool proved[LINES];
    decltype(quick_form_of(Prefix{})) sum[LINES];
    GR_UNROLL
    for (int j = 0; j < LINES; j++) {
        line[j] = (tile_index() * LINES + j) * GR_BLOCK + thread_index();
        count[j] = line[j] < args.slab.kept.size ? (int)length : 0;
        proved[j] = !gr_scan_needs_states(&args.recipe);
        if (scan.carry_ins && count[j] > 0)
            sum[j] = quick_form_of(start_of_line<Prefix>(scan, line[j], proved[j]));
    }
    int64_t from[LINES];
    int64_t to[LINES];
    locate(args.slab.kept, GR_VALUES, line, from);
    locate(args.slab.kept, GR_OUT, line, to);
    GR_NO_UNROLL
    for (int done = 0; done < (int)length; done += BATCH) {
        Word x[LINES][BATCH];
        GR_UNROLL
        for (int j = 0; j < LINES; j++)
            load_along<Prefix>(args, line[j], args.slab.operand[GR_VALUES].data + from[j], done,
                               count[j] - done, x[j]);
        GR_UNROLL
        for (int j = 0; j < LINES; j++) {
            GR_UNROLL
            for (Word &element : x[j]) {
                const bool is_skipped = args.recipe.skips_nan && Prefix::is_nan(args, element);
                const gr_result result = sum[j].extend(args, is_skipped ? 0 : element);
                proved[j] &= result.proved;
                element = (Word)result.bits;
            }
            store_along<Prefix>(scan, args.slab.operand[GR_OUT].data + to[j], done, count[j] - done,
                                x[j]);
        }
    }
    GR_UNROLL
    for (int j = 0; j < LINES; j++)
        if (count[j] > 0 && !proved[j])
            sum_line_exactly(scan, line[j], length, 1);
}

template <class Prefix>
GR_INLINE void scan_lines(const gr_scan_args &scan) {
    if (scan.walk != GR_SHORT_LINES)
        scan_tile<Prefix>(scan);
    else if (scan.tile_lines == GR_BLOCK)
        scan_short_lines<Prefix, 1>(scan);
    else
        scan_short_lines<Prefix, gr_lines_side_by_side(sizeof(typename Prefix::Word))>(scan);
}

} // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a type
#define GR_SCAN_KERNEL(name, ...)                                                                  \
    GR_KERNEL_OF(gr_scan_args, gr_scan_##name, 4) {                                                \
        scan_lines<__VA_ARGS__>(args);                                                             \
    }
// NOLINTEND(bugprone-macro-parentheses)

GR_SCAN_KERNEL(float16, RealPrefix<GR_FLOAT16, uint16_t>)
GR_SCAN_KERNEL(bfloat16, RealPrefix<GR_BFLOAT16, uint16_t>)
GR_SCAN_KERNEL(float32, RealPrefix<GR_FLOAT32, uint32_t>)
GR_SCAN_KERNEL(float64, RealPrefix<GR_FLOAT64, uint64_t>)
GR_SCAN_KERNEL(any, RealPrefix<GR_TYPES, uint64_t>)
GR_SCAN_KERNEL(integers, IntegerPrefix)

GR_KERNEL_OF(gr_scan_args, gr_scan_exactly, 4) {
    wait_for_earlier_kernel();
    if (load_shared(&args.counts->is_unproved) != 0)
        sum_stretches_exactly(args);
}
