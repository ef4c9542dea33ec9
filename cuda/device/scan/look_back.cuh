// A part of a line learns the sum of all before it from what their blocks publish, as in the
// decoupled look-back of Merrill and Garland. But the sums form a tree: the last of each few parts
// publishes their sum too, the last of each few of those theirs, and so on. So a part reads only a
// few nodes, all at once, and each node is written once, which needs no fence.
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

// The nodes of one line. Each level of them follows the one below it.
template <class Prefix>
struct Tree {
    const gr_scan_args &scan;
    uint32_t line;     // which may lie beyond the last
    uint32_t branches; // of each node, a power of two up to a warp's threads

    GR_METHOD uint64_t *node_at(uint32_t node) const {
        return scan.published +
               ((size_t)node * scan.job.slab.kept.size + line) * GR_PUBLISHED_WORDS;
    }

    GR_METHOD Prefix sum_of_team(Prefix found) const {
        return Team(branches, true).combine(found, [](Prefix a, Prefix b) {
            return Prefix::added(a, b);
        });
    }

    // Publishes each node that the part is the last one under. The whole warp calls this, with a
    // thread for each branch of a line. The last of those has the part's `total`.
    GR_METHOD void add_part(uint32_t part, Prefix total) const {
        const bool exists = line < scan.job.slab.kept.size;
        const uint32_t bits = count_ones(branches - 1);
        const uint32_t last = branches - 1;
        const uint32_t branch = thread_index() & last;
        GR_NO_UNROLL
        for (uint32_t level = 0, nodes = scan.parts;;
             level += nodes, nodes >>= bits, part >>= bits) {
            if (exists && branch == last)
                publish(node_at(level + part), total);
            if ((part & last) != last)
                return;
            if (exists && branch != last)
                total = wait_for<Prefix>(node_at(level + part - last + branch));
            total = sum_of_team(total);
        }
    }

    // Returns the nth of the nodes that add up to all before the part, or NULL beyond them. Those
    // above the latest parts would come late, so it names those parts themselves.
    GR_METHOD const uint64_t *node_before(uint32_t part, uint32_t nth) const {
        const uint32_t bits = count_ones(branches - 1);
        GR_NO_UNROLL
        for (uint32_t level = 0, nodes = scan.parts, late = scan.late_nodes; part > 0;
             level += nodes, nodes >>= bits, late = 0) {
            const uint32_t parents = greatest(part >> bits, late) - late;
            const uint32_t rest = part - (parents << bits);
            if (nth < rest)
                return node_at(level + (parents << bits) + nth);
            nth -= rest;
            part = parents;
        }
        return nullptr;
    }

    // The line's `threads` call this, and each team of them gets the sum of its share of the nodes.
    GR_METHOD Prefix look_back(uint32_t part, uint32_t threads) const {
        Prefix found = {};
        bool has_none = true;
        GR_NO_UNROLL
        for (uint32_t nth = ~thread_index() & (threads - 1); line < scan.job.slab.kept.size;
             nth += threads) {
            const uint64_t *node = node_before(part, nth);
            if (!node)
                break;
            const Prefix sum = wait_for<Prefix>(node);
            found = has_none ? sum : Prefix::added(found, sum);
            has_none = false;
        }
        return all_in_warp(has_none) ? found : sum_of_team(found);
    }
};
