// One thread's way through a range of terms, batch by batch.
#pragma once

#include "device/compiled/sources.cuh"

// Which of a range's terms are a thread's. A team of `members` threads takes a batch side by side.
// `turns` threads take turns in all, and `before` of those are in earlier teams.
struct Turn {
    uint32_t member, members, before, turns;
};

// Hands `take` all of a thread's terms in the range, and calls `end_batch` after each batch.
template <class Formula, int OUTPUTS, class Take, class EndBatch>
GR_INLINE void sweep(const Sources<Formula, OUTPUTS> &sources, Range range, Turn turn, Take take,
                     EndBatch end_batch) {
    constexpr int ITEMS = Formula::FORM.items, N = Formula::FORM.pack;
    constexpr int WIDTH = Formula::FORM.along_rows ? N : 1; // the positions of a pack
    constexpr bool HAS_EDGES = Formula::FORM.leader >= 0;
    Range packs = range;
    if constexpr (HAS_EDGES) {
        packs.begin = least(range.begin + sources.head_at(range.begin), range.end);
        packs.end -= (range.end - packs.begin) % N;
    }
    const uint32_t step = turn.members * WIDTH, round = turn.turns * ITEMS * WIDTH;
    uint32_t at = packs.begin + (turn.before * ITEMS + turn.member) * WIDTH;
    if constexpr (Formula::FORM.is_long) {
        GR_NO_UNROLL
        for (; at - turn.member * WIDTH + ITEMS * step <= packs.end; at += round) {
            sources.template compute<ITEMS, N, true>(at, step, 0, take);
            end_batch();
        }
        GR_NO_UNROLL
        for (; at < packs.end; at += step)
            sources.template compute<1, N, false>(at, step, 0, take);
    } else {
        GR_NO_UNROLL
        for (; at < packs.end; at += round) {
            sources.template compute<ITEMS, N, false>(at, step, packs.end - at, take);
            end_batch();
        }
    }
    if constexpr (HAS_EDGES) {
        const uint32_t head = packs.begin - range.begin, edges = head + range.end - packs.end;
        GR_NO_UNROLL
        for (uint32_t i = turn.before + turn.member; i < edges; i += turn.turns)
            sources.template compute<1, 1, false>(i < head ? range.begin + i : packs.end + i - head,
                                                  0, 0, take);
    }
}
