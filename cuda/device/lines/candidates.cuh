// This is radix selection for many ranks at once. Each pass counts the next digit of the
// candidates, and keeps only those in the cells that hold a rank. The digit is as wide as the cells
// allow. Once the candidates fit shared memory, a last pass gathers them there, to be sorted.
#pragma once

#include "device/lines/bitonic.cuh"
#include "device/lines/radix.cuh"
#include "quantile_args.h"

constexpr uint32_t CELLS = 1 << GR_CELL_BITS_OF_SPLIT;
constexpr uint32_t THREAD_RANKS = GR_RANKS / GR_BLOCK; // two for each of a thread's fractions

template <class Word>
constexpr uint32_t MOST_SORTED = GR_SORTED_BYTES / sizeof(Word);

GR_INLINE gr_search search_for(const gr_quantile_args &args, uint32_t which, uint32_t count) {
    return gr_begin_search(&args.job.recipe, count,
                           args.fractions ? args.fractions[which]
                                          : args.job.selection.fraction[which]);
}

GR_INLINE uint32_t power_of_two_at_least(uint32_t least_power, uint32_t value) {
    while (least_power < value)
        least_power *= 2;
    return least_power;
}

// Returns the sum over the threads before this one, and sets `total` to that over the whole block.
GR_NOINLINE uint64_t sum_before_thread(uint64_t value, uint64_t &total) {
    GR_SHARED uint64_t of_warp[GR_BLOCK / GR_WARP];
    uint64_t before = 0;
    value = Team(GR_WARP, true).scan(value, before, [](uint64_t a, uint64_t b) { return a + b; });
    sync_block();
    if (thread_index() % GR_WARP == 0)
        of_warp[thread_index() / GR_WARP] = value;
    sync_block();
    total = 0;
    for (uint32_t warp = 0; warp < GR_BLOCK / GR_WARP; warp++) {
        before += warp < thread_index() / GR_WARP ? of_warp[warp] : 0;
        total += of_warp[warp];
    }
    return before;
}

// One pass of a block over one line, for one batch of the fractions. The whole block calls each
// function, and `searches` is in shared memory.
template <class Word>
struct ManyPass {
    const gr_quantile_args &args;
    gr_many_searches &searches;
    Word *prefix;
    uint32_t known, prefixes, bits, shift;
    bool gathers;

    GR_METHOD ManyPass(const gr_quantile_args &args, gr_many_searches &searches)
        : args(args), searches(searches), prefix(reinterpret_cast<Word *>(searches.prefix)),
          known(searches.known), prefixes(searches.prefixes),
          gathers(searches.candidates <= MOST_SORTED<Word>) {
        bits = least(count_ones(CELLS / power_of_two_at_least(1, prefixes) - 1), width() - known);
        shift = 8 * sizeof(Word) - known - bits;
    }

    GR_METHOD uint32_t width() const {
        return 8 * args.job.slab.operand[GR_VALUES].size;
    }

    // Counts the candidates into shared memory, or else lists them, in turns with other blocks.
    // Returns whether any thread has met a NaN.
    GR_METHOD bool read(const Line &line, uint32_t turn, uint32_t turns, Word *list,
                        uint32_t *listed) const {
        constexpr int COUNT = 8;
        uint32_t *cells = shared_array<uint32_t>();
        if (!gathers)
            clear_cells(cells, skewed(CELLS));
        sync_block();
        bool has_nan = false;
        for (uint32_t first = line.entries.begin + turn * COUNT * GR_BLOCK + thread_index();
             first < line.entries.end; first += turns * COUNT * GR_BLOCK) {
            Word key[COUNT];
            const uint32_t kept =
                load_keys<Word, COUNT>(args.job, line, first, GR_BLOCK, key, has_nan);
            uint32_t nearest[COUNT] = {};
            GR_NO_UNROLL
            for (uint32_t left = prefixes; left > 1; left -= left / 2) {
                GR_UNROLL
                for (int i = 0; i < COUNT; i++)
                    nearest[i] += prefix[nearest[i] + left / 2] <= key[i] ? left / 2 : 0;
            }
            GR_UNROLL
            for (int i = 0; i < COUNT; i++) {
                const Word rest = key[i] - prefix[nearest[i]];
                if (!(kept >> i & 1) || rest > ~(Word)0 >> known)
                    continue;
                if (gathers)
                    list[skewed(atomic_add(listed, 1) % MOST_SORTED<Word>)] = key[i];
                else
                    atomic_add(&cells[skewed(nearest[i] << bits | (uint32_t)(rest >> shift))], 1);
            }
        }
        return any_in_block(has_nan);
    }

    GR_METHOD uint32_t fraction_of(uint32_t batch, uint32_t nth_rank) const {
        return batch * GR_BATCH_FRACTIONS + nth_rank / 2 * GR_BLOCK + thread_index();
    }

    // A rank that no fraction needs is that of the last one.
    GR_METHOD uint32_t rank_of(uint32_t batch, uint32_t nth, uint32_t count) const {
        if (known > 0)
            return searches.rank[nth * GR_BLOCK + thread_index()];
        const gr_search search = search_for(
            args, least(fraction_of(batch, nth), args.job.selection.fractions - 1), count);
        return (uint32_t)search.rank + (nth % 2 == 1 && search.weight != 0);
    }

    GR_METHOD void store(char *out, uint32_t batch, uint32_t count,
                         const Word (&key)[THREAD_RANKS]) const {
        GR_UNROLL
        for (uint32_t nth = 0; nth < THREAD_RANKS; nth += 2)
            if (const uint32_t which = fraction_of(batch, nth);
                which < args.job.selection.fractions)
                store_quantile(args.job, out, which,
                               {(uint64_t)key[nth] << KEY_SHIFT<Word>,
                                (uint64_t)key[nth + 1] << KEY_SHIFT<Word>,
                                search_for(args, which, count).weight, count == 0,
                                searches.has_nan != 0});
    }

    // Returns the line's count.
    GR_METHOD uint32_t sort_candidates(uint32_t batch, Word (&key)[THREAD_RANKS]) const {
        const uint32_t gathered = least(searches.gathered, MOST_SORTED<Word>);
        const uint32_t count = known == 0 ? gathered : searches.count;
        const uint32_t length = power_of_two_at_least(HELD, gathered);
        for (uint32_t at = gathered + thread_index(); at < length; at += GR_BLOCK)
            shared_array<Word>()[skewed(at)] = ~(Word)0;
        sort_keys<Word>(length, length);
        GR_UNROLL
        for (uint32_t nth = 0; nth < THREAD_RANKS; nth++)
            key[nth] = shared_array<Word>()[skewed(least(rank_of(batch, nth, count), length - 1))];
        return count;
    }

    // Finds the prefix of each rank's cell, and makes those the new prefixes. Each thread has 32
    // neighbouring cells, with a bit for each that is wanted. Returns the line's count.
    GR_METHOD uint32_t narrow(uint32_t batch, Word (&key)[THREAD_RANKS]) const {
        GR_SHARED uint32_t wanted[GR_BLOCK], wanted_before[GR_BLOCK];
        const uint32_t thread = thread_index();
        uint32_t *cells = shared_array<uint32_t>();
        uint32_t *own = cells + skewed(thread * GR_WARP);
        uint32_t sum = 0;
        for (int i = 0; i < GR_WARP; i++)
            sum += own[i];
        uint64_t total = 0;
        const uint32_t before = (uint32_t)sum_before_thread(sum, total);
        const uint32_t count = known == 0 ? (uint32_t)total : searches.count;
        // Each cell now tells how many candidates come before it.
        for (uint32_t i = 0, so_far = before; i < GR_WARP; i++) {
            so_far += own[i];
            own[i] = so_far - own[i];
        }
        wanted[thread] = 0;
        sync_block();

        uint32_t cell[THREAD_RANKS] = {};
        uint32_t rank[THREAD_RANKS];
        bool leads[THREAD_RANKS];
        GR_UNROLL
        for (uint32_t nth = 0; nth < THREAD_RANKS; nth++)
            rank[nth] = rank_of(batch, nth, count);
        GR_NO_UNROLL
        for (uint32_t step = CELLS / 2; step > 0; step /= 2) {
            GR_UNROLL
            for (uint32_t nth = 0; nth < THREAD_RANKS; nth++)
                cell[nth] += cells[skewed(cell[nth] + step)] <= rank[nth] ? step : 0;
        }
        GR_UNROLL
        for (uint32_t nth = 0; nth < THREAD_RANKS; nth++) {
            const uint32_t bit = 1U << cell[nth] % GR_WARP;
            rank[nth] -= cells[skewed(cell[nth])];
            key[nth] = prefix[least(cell[nth] >> bits, prefixes - 1)] +
                       ((Word)(cell[nth] & ((1U << bits) - 1)) << shift);
            leads[nth] = (atomic_or(&wanted[cell[nth] / GR_WARP], bit) & bit) == 0;
        }
        sync_block();

        // From here on a wanted cell tells how many of the thread's new candidates come before it.
        uint32_t kept = 0;
        for (uint32_t left = wanted[thread]; left != 0; left &= left - 1) {
            const uint32_t i = count_ones(~left & (left - 1));
            const uint32_t size = (i + 1 < GR_WARP ? own[i + 1] : before + sum) - own[i];
            own[i] = kept;
            kept += size;
        }
        const uint64_t earlier =
            sum_before_thread((uint64_t)count_ones(wanted[thread]) << 32 | kept, total);
        own[GR_WARP] = (uint32_t)earlier; // in the gap
        wanted_before[thread] = (uint32_t)(earlier >> 32);
        sync_block();
        GR_UNROLL
        for (uint32_t nth = 0; nth < THREAD_RANKS; nth++) {
            const uint32_t owner = cell[nth] / GR_WARP;
            searches.rank[nth * GR_BLOCK + thread] =
                cells[skewed(owner * GR_WARP) + GR_WARP] + cells[skewed(cell[nth])] + rank[nth];
            if (leads[nth])
                prefix[wanted_before[owner] +
                       count_ones(wanted[owner] & ((1U << cell[nth] % GR_WARP) - 1))] = key[nth];
        }
        if (thread == 0) {
            searches.known = known + bits;
            searches.prefixes = (uint32_t)(total >> 32);
            searches.candidates = (uint32_t)total;
            searches.count = count;
        }
        return count;
    }

    // Shared memory must hold what all blocks have read. Returns whether the quantiles are stored.
    GR_METHOD bool end(char *out, uint32_t batch) const {
        sync_block();
        Word key[THREAD_RANKS];
        const uint32_t count = gathers ? sort_candidates(batch, key) : narrow(batch, key);
        const bool is_done = gathers || known + bits == width() || count == 0 ||
                             (searches.has_nan && !args.job.recipe.skips_nan);
        if (is_done)
            store(out, batch, count, key);
        sync_block();
        return is_done;
    }
};

GR_INLINE void begin_searches(gr_many_searches &searches, uint32_t length) {
    searches.known = searches.count = searches.has_nan = searches.gathered = 0;
    searches.prefixes = 1;
    searches.candidates = length;
    searches.prefix[0] = 0;
}
