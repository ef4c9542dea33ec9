// A part of a line learns the sum of all before it from what their blocks publish, as in the
// decoupled look-back of Merrill and Garland. But the sums form a tree: the last of each few parts
// publishes their sum too, the last of each few of those theirs, and so on. So a part reads one
// node for each thread and level, and each node is written once, which needs no fence.
//
// Blocks take their tiles by ticket, and wait only for lower tickets. Blocks that are running hold
// those, and publish before they wait for anything else. So the wait ends in any order of blocks.
#pragma once

#include "device/lines/team.cuh"
#include "device/scan/prefixes.cuh"

template <class Prefix>
GR_INLINE void publish(uint64_t *node, Prefix sum) {
    const Words words = sum.words();
    GR_UNROLL
    for (int i = 0; i < GR_PUBLISHED_WORDS; i++)
        const_cast<volatile uint64_t *>(node)[i] = ~words.word[i];
}

template <class Prefix>
GR_INLINE Prefix wait_for(const uint64_t *node) {
    Words words;
    for (bool is_whole = false; !is_whole;) {
        is_whole = true;
        GR_UNROLL
        for (int i = 0; i < GR_PUBLISHED_WORDS; i++) {
            words.word[i] = ~load_shared(node + i);
            is_whole &= words.word[i] != ~(uint64_t)0;
        }
    }
    return Prefix::of_words(words);
}

// The whole warp calls this, and each `lanes` of its threads have one line. The last of them has
// the part's `total`.
template <class Prefix>
GR_INLINE Prefix look_back(const gr_scan_args &scan, uint32_t line, uint32_t part, uint32_t lanes,
                           Prefix total) {
    const Team team(lanes, true);
    const uint32_t lines = scan.job.slab.kept.size;
    const uint32_t bits = count_ones(lanes - 1);
    const auto node_at = [&](uint32_t node) {
        return scan.published + ((size_t)node * lines + line) * GR_PUBLISHED_WORDS;
    };
    const auto added = [](Prefix a, Prefix b) { return Prefix::added(a, b); };
    Prefix found = {};
    bool completes = true; // the part is the last under its node of this level
    GR_NO_UNROLL
    for (uint32_t level = 0, nodes = scan.parts;; level += nodes, nodes >>= bits, part >>= bits) {
        if (completes) {
            const Prefix sum = level == 0 ? total : added(total, team.combine(found, added));
            if (line < lines && team.lane == lanes - 1)
                publish(node_at(level + part), sum);
        }
        if (part == 0)
            return team.combine(found, added);
        const uint32_t earlier = part & (lanes - 1);
        if (line < lines && team.lane < earlier)
            found = added(found, wait_for<Prefix>(node_at(level + part - earlier + team.lane)));
        completes &= earlier == lanes - 1;
    }
}
