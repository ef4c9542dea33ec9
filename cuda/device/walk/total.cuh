// A Total is a reducer's total and its count, as kernels merge and store it. All its
// arithmetic is that of the reducer's header in csrc/reducers/.
#pragma once

#include "device/intrinsics.cuh"
#include "reducers/state.h"

template <gr_reducer>
struct Arithmetic;

#define GR_DEFINE_ARITHMETIC(NAME, name, ...)                                                      \
    template <>                                                                                    \
    struct Arithmetic<NAME> {                                                                      \
        using Value = gr_##name##_total;                                                           \
        GR_INLINE Value merge(Value a, int32_t a_count, Value b, int32_t b_count) {                \
            return gr_##name##_merge(a, a_count, b, b_count);                                      \
        }                                                                                          \
        GR_INLINE gr_result round(const gr_recipe &recipe, gr_finalizer finalizer, Value value,    \
                                  int32_t count) {                                                 \
            return gr_##name##_round(&recipe, finalizer, value, count);                            \
        }                                                                                          \
    };
GR_REDUCER_TABLE(GR_DEFINE_ARITHMETIC)

#define GR_DEFINE_DEPOSIT(NAME, name, ...)                                                         \
    GR_INLINE gr_deposit deposit_of(Arithmetic<NAME>, const gr_recipe &recipe,                     \
                                    gr_##name##_total value, int32_t count) {                      \
        return gr_##name##_deposit(&recipe, value, count);                                         \
    }
GR_SUMMING_REDUCERS(GR_DEFINE_DEPOSIT)

GR_INLINE void add_term_atomically(int64_t *state, const gr_term &term) {
    GR_UNROLL
    for (int i = 0; i < GR_TERM_DIGITS; i++)
        if (term.digit[i] != 0)
            atomic_add(&state[term.word + i], term.digit[i]);
}

template <gr_reducer REDUCER>
struct alignas(16) Total {
    using Rules = Arithmetic<REDUCER>;
    using Value = typename Rules::Value;
    static constexpr gr_traits TRAITS = gr_traits_of(REDUCER);
    static constexpr bool ENCLOSES = TRAITS.encloses, HAS_SHIFT = TRAITS.squares,
                          WEIGHS = TRAITS.weighs;
    static constexpr int SUMS = TRAITS.sums;
    static constexpr int RESULTS = SUMS == 1 ? 1 : GR_MOST_RESULTS;
    // These are the 32-bit words that a shuffle must move. Only sums need their count.
    static constexpr int USED_WORDS = sizeof(Value) / 4 + (SUMS > 0);

    Value value;
    uint32_t count;
    // As padding, these bytes would be read without ever being written.
    uint32_t unused[(gr_total_bytes(TRAITS) - sizeof(Value)) / 4 - 1] = {};

    GR_METHOD void merge(const Total &other) {
        value = Rules::merge(value, (int32_t)count, other.value, (int32_t)other.count);
        count += SUMS > 0 ? other.count : 0;
    }

    GR_METHOD gr_result round(const gr_recipe &recipe, gr_finalizer finalizer) const {
        return Rules::round(recipe, finalizer, value, (int32_t)count);
    }

    // Returns false, and adds nothing, unless the total is exact.
    GR_METHOD bool add_to(const gr_recipe &recipe, int64_t *state) const {
        if constexpr (SUMS == 0) {
            // No atomic can merge a whole total, so the host gives each state to only one thread
            // of a launch.
            Value *stored = reinterpret_cast<Value *>(state);
            *stored = Rules::merge(*stored, 0, value, 0);
            return true;
        } else {
            const gr_deposit deposit = deposit_of(Rules{}, recipe, value, (int32_t)count);
            if (!deposit.exact)
                return false;
            atomic_add(&state[GR_COUNT_WORD], (int64_t)count);
            GR_UNROLL
            for (int i = 0; i < SUMS; i++) {
                add_term_atomically(state, deposit.sum[i].term[0]);
                add_term_atomically(state, deposit.sum[i].term[1]);
            }
            return true;
        }
    }

    // A total that HAS_SHIFT agrees on it with the others before they merge.
    GR_METHOD uint64_t proposal() const {
        return gr_propose_shift(value, (int32_t)count);
    }

    GR_METHOD void follow(uint64_t proposed) {
        value = gr_follow_shift(value, (int32_t)count, proposed);
    }
};
