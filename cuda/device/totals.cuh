// First-pass totals: how threads merge them, and where they go when an output is complete.
#ifndef GR_DEVICE_TOTALS_CUH
#define GR_DEVICE_TOTALS_CUH

#include "acc/state.h"
#include "acc/total.h"
#include "device/elements.cuh"
#include "device/positions.cuh"

struct alignas(16) RealTotal {
    static constexpr bool MAY_DOUBT = true;
    static constexpr int USED_WORDS = 7;
    gr_estimate sum;
    uint32_t count;

    GR_METHOD void merge(const RealTotal &other) {
        sum = gr_estimate_merge(sum, other.sum);
        count += other.count;
    }

    GR_METHOD gr_result round(const gr_recipe &recipe) const {
        if (recipe.force_exact)
            return {0, false};
        gr_result quick = {0, false};
        if (recipe.result_type == GR_FLOAT32)
            quick = gr_quick_float32(recipe.finish, sum, (int32_t)count);
        else if (recipe.result_type == GR_FLOAT64 && recipe.finish == GR_TOTAL)
            quick = gr_estimate_round_to_double(sum);
        return quick.proved
                   ? quick
                   : gr_round_real_total(recipe.finish, recipe.result_type, sum, (int32_t)count);
    }

    GR_METHOD gr_deposit deposit(const gr_recipe &recipe) const {
        gr_deposit deposit = gr_deposit_of_estimate(&recipe, sum);
        deposit.exact &= !recipe.force_exact;
        return deposit;
    }
};

struct alignas(16) WholeTotal {
    static constexpr bool MAY_DOUBT = false;
    static constexpr int USED_WORDS = 5;
    gr_wide sum;
    uint32_t count;

    GR_METHOD void merge(const WholeTotal &other) {
        sum = gr_wide_add(sum, other.sum);
        count += other.count;
    }

    GR_METHOD gr_result round(const gr_recipe &recipe) const {
        return {gr_round_whole_total(recipe.finish, recipe.result_type, sum, (int32_t)count), true};
    }

    GR_METHOD gr_deposit deposit(const gr_recipe &) const {
        return gr_deposit_of_wide(sum);
    }
};

static_assert(sizeof(RealTotal) == GR_TOTAL_BYTES && sizeof(WholeTotal) == GR_TOTAL_BYTES);

// The value of the lane whose number differs in `lane_mask`. Only its first WORDS words travel.
template <int WORDS, class T>
GR_INLINE T shuffle_words(T value, uint32_t lane_mask) {
    uint32_t words[WORDS];
    memcpy(words, &value, sizeof words);
    GR_UNROLL
    for (int i = 0; i < WORDS; i++)
        words[i] = shuffle_xor(words[i], lane_mask);
    memcpy(&value, words, sizeof words);
    return value;
}

template <class Total>
GR_INLINE void merge_lanes(Total &total, uint32_t lanes) {
    GR_NO_UNROLL
    for (uint32_t distance = 1; distance < lanes; distance *= 2)
        total.merge(shuffle_words<Total::USED_WORDS>(total, distance));
}

// Merges the totals of each `team` neighbouring threads, a power of two, into the first of them.
template <class Total>
GR_INLINE void merge_team(Total &total, uint32_t team) {
    merge_lanes(total, least<uint32_t>(team, GR_WARP));
    if (team <= GR_WARP)
        return;
    Total *of_warp = shared_array<Total>();
    uint32_t warp = thread_index() / GR_WARP;
    uint32_t warps = team / GR_WARP;
    if (thread_index() % GR_WARP == 0)
        of_warp[warp] = total;
    sync_block();
    if ((warp & (warps - 1)) == 0) {
        total = of_warp[warp + (thread_index() & (warps - 1))];
        merge_lanes(total, warps);
    }
}

GR_INLINE void add_term_atomically(int64_t *state, const gr_term &term) {
    GR_UNROLL
    for (int i = 0; i < GR_TERM_DIGITS; i++)
        if (term.digit[i] != 0)
            atomic_add(&state[term.word + i], term.digit[i]);
}

template <class Total>
GR_OUTLINE bool deposit_total(const gr_recipe &recipe, int64_t *state, Total total) {
    gr_deposit deposit = total.deposit(recipe);
    if (deposit.exact) {
        atomic_add(&state[GR_COUNT_WORD], (int64_t)total.count);
        add_term_atomically(state, deposit.term[0]);
        add_term_atomically(state, deposit.term[1]);
    }
    return deposit.exact;
}

GR_INLINE void store_result(const gr_args &args, uint32_t output, uint64_t bits) {
    store_element(origin_of(args, GR_OUT, output), args.operand[GR_OUT].size, bits);
}

// Ends this block's work on one output. Returns false if it is in doubt.
template <class Total>
GR_INLINE bool conclude(const gr_args &args, uint32_t output, const Total &total) {
    if (args.ending == GR_TO_RESULTS) {
        gr_result result = total.round(args.recipe);
        if (result.proved)
            store_result(args, output, result.bits);
        return result.proved;
    }
    if (args.ending == GR_TO_STATES)
        return deposit_total(args.recipe, (int64_t *)origin_of(args, GR_OUT, output), total);
    Total *partials = reinterpret_cast<Total *>(args.ledger.partials);
    partials[(size_t)split_index() * args.kept.size + output] = total;
    return true;
}

#endif
