// A block sums in shared memory the slots that would make threads queue in global memory: all of
// them if they fit, and otherwise those of the popular groups.
//
// Only 32-bit integer atomics are native there, so these sums are in fixed point. A sample of the
// block's terms sets their scale, which leaves 116 bits below the largest. Lower bits are cut off
// and counted, for the error bound. What the top limb cannot hold goes on to global memory.
#pragma once

#include "device/exact/shared_limbs.cuh"
#include "device/scatter/elements.cuh"

class FixedSums {
    // A sum's first word has these flags, above its count of the terms that were cut.
    static constexpr uint32_t HAS_NAN = 1U << 31, HAS_PLUS_INFINITY = 1U << 30,
                              HAS_MINUS_INFINITY = 1U << 29, HAS_UNKNOWN = 1U << 28;
    // The largest term of the sample has this many bits in the top limb, so that seldom overflows.
    static constexpr int TOP_BITS = 20;
    static constexpr double LOWEST_UNIT = 0x1p-96; // in units of the top limb
    static_assert(GR_FIXED_LIMBS == 4 && 1 << GR_POPULAR_BITS <= GR_WIDE_BLOCK);

    const gr_scatter_args &args;

    GR_INLINE uint64_t *largest_terms() {
        return shared_array<uint64_t>();
    }

    GR_INLINE uint32_t *keys() {
        return reinterpret_cast<uint32_t *>(largest_terms() + GR_MOST_SUMS);
    }

    // These are the slots that last came by each key without finding an entry.
    GR_METHOD uint32_t *candidates() const {
        return keys() + args.entries;
    }

    GR_METHOD uint32_t stride() const {
        return args.entries << args.copy_bits;
    }

    GR_METHOD uint32_t *word_at(uint32_t word, uint32_t copy) const {
        return keys() + (args.holds_all ? 0 : 2 * args.entries) + word * stride() + copy;
    }

    // The lowest unit is at least GR_SMALLEST_PRODUCT, so a tiny product counts as a cut term.
    GR_INLINE double top_unit(int sum) {
        const int32_t exponent = (int32_t)(largest_terms()[sum] >> 52) - TOP_BITS;
        return gr_double_of_bits((uint64_t)greatest(exponent, 1023 - 960 + 96) << 52);
    }

    GR_METHOD bool claims(uint32_t entry, uint32_t slot) const {
        const uint32_t owner = atomic_compare_exchange(keys() + entry, NO_SLOT, slot);
        return owner == NO_SLOT || owner == slot;
    }

    GR_INLINE uint32_t empty(uint32_t word) {
        return word % GR_FIXED_WORDS == 0 ? 0 : EMPTY_LIMB;
    }

    GR_METHOD int64_t merged(uint32_t word, uint32_t entry) const {
        int64_t total = 0;
        for (uint32_t copy = 0; copy < 1U << args.copy_bits; copy++)
            total += *word_at(word, entry << args.copy_bits | copy) - (int64_t)empty(word);
        return total;
    }

  public:
    static constexpr uint32_t NO_ENTRY = ~0U;

    // The whole block must call this.
    GR_METHOD explicit FixedSums(const gr_scatter_args &args) : args(args) {
        if (thread_index() < GR_MOST_SUMS)
            largest_terms()[thread_index()] = 0;
        if (!args.holds_all && thread_index() < args.entries)
            keys()[thread_index()] = candidates()[thread_index()] = NO_SLOT;
        for (uint32_t word = 0; word < gr_words_of_entry(&args.format); word++)
            for (uint32_t copy = thread_index(); copy < stride(); copy += GR_WIDE_BLOCK)
                *word_at(word, copy) = empty(word);
        sync_block();
    }

    // The whole block must offer a term to each sum, and then meet at a barrier.
    GR_METHOD void offer_sample(int sum, double term) const {
        uint32_t size = gr_is_finite(term) ? (uint32_t)(gr_bits_of_double(fabs(term)) >> 32) : 0;
        for (uint32_t distance = 1; distance < GR_WARP; distance *= 2)
            size = greatest(size, shuffle_xor(size, distance));
        if (thread_index() % GR_WARP == 0)
            atomic_max(largest_terms() + sum, (uint64_t)size << 32);
    }

    // Returns this thread's copy of a slot's entry. A slot has a pair of possible entries, and
    // takes a free one if it comes twice before any other slot of its hash.
    GR_METHOD uint32_t find(uint32_t slot) const {
        uint32_t entry = slot;
        if (!args.holds_all) {
            const uint32_t hash = slot * 0x9E3779B1U >> (32 - GR_POPULAR_BITS);
            entry = hash & ~1U;
            const uint64_t pair = load_shared(reinterpret_cast<const uint64_t *>(keys() + entry));
            const bool is_second = pair >> 32 == slot;
            const bool is_found = is_second || (uint32_t)pair == slot;
            if (!is_found &&
                (pair >> 32 != NO_SLOT || atomic_exchange(candidates() + hash, slot) != slot))
                return NO_ENTRY;
            entry += is_found ? is_second : !claims(entry, slot);
            if (!is_found && entry % 2 == 1 && !claims(entry, slot))
                return NO_ENTRY;
        }
        return entry << args.copy_bits | thread_index() % GR_WARP >> (5 - args.copy_bits);
    }

    GR_METHOD void count(uint32_t copy) const {
        atomic_add(word_at(args.format.sums * GR_FIXED_WORDS, copy), 1U);
    }

    // Returns what is left for global memory.
    template <bool HAS_TAIL>
    GR_METHOD gr_enclosure add(int sum, uint32_t copy, gr_enclosure term) const {
        uint32_t *flags = word_at(sum * GR_FIXED_WORDS, copy);
        const double top = top_unit(sum);
        if (!gr_is_finite(term.head + term.error_bound)) {
            atomic_or(flags, term.head == 0  ? HAS_UNKNOWN
                             : term.head > 0 ? HAS_PLUS_INFINITY
                             : term.head < 0 ? HAS_MINUS_INFINITY
                                             : HAS_NAN);
            return {0, 0, 0};
        }
        if (fabs(term.head) >= 0x1p50 * top)
            return term;
        int64_t digit[GR_FIXED_LIMBS];
        double unit = top;
        GR_UNROLL
        for (int limb = GR_FIXED_LIMBS - 1; limb >= 0; limb--, unit *= 0x1p-32) {
            digit[limb] = gr_take_digit(&term.head, unit);
            if (HAS_TAIL && limb < GR_FIXED_LIMBS - 1)
                digit[limb] += gr_take_digit(&term.tail, unit);
        }
        if (term.head != 0 || (HAS_TAIL && (term.tail != 0 || term.error_bound != 0)))
            atomic_add(flags, 1U);
        int64_t left = 0;
        GR_UNROLL
        for (int limb = 0; limb < GR_FIXED_LIMBS; limb++)
            if ((left += digit[limb]) != 0)
                left = add_to_limb(flags + (1 + limb) * stride(), left);
        return {(double)(int32_t)left * 0x1p32 * top, 0, 0};
    }

    // These four come between two barriers.
    GR_METHOD void free_entry(uint32_t entry) const {
        keys()[entry] = NO_SLOT;
        for (uint32_t word = 0; word < gr_words_of_entry(&args.format); word++)
            for (uint32_t copy = 0; copy < 1U << args.copy_bits; copy++)
                *word_at(word, entry << args.copy_bits | copy) = empty(word);
    }

    GR_METHOD uint32_t slot_of(uint32_t entry) const {
        return args.holds_all ? entry : keys()[entry];
    }

    GR_METHOD int64_t count_of(uint32_t entry) const {
        return merged(args.format.sums * GR_FIXED_WORDS, entry);
    }

    GR_METHOD gr_enclosure sum_of(int sum, uint32_t entry) const {
        uint32_t flags = 0;
        double cut = 0;
        for (uint32_t copy = 0; copy < 1U << args.copy_bits; copy++) {
            const uint32_t word = *word_at(sum * GR_FIXED_WORDS, entry << args.copy_bits | copy);
            flags |= word;
            cut += word % HAS_UNKNOWN;
        }
        const double special = (flags & HAS_NAN ? (double)NAN : 0) +
                               (flags & HAS_PLUS_INFINITY ? (double)INFINITY : 0) -
                               (flags & HAS_MINUS_INFINITY ? (double)INFINITY : 0);
        double unit = top_unit(sum);
        gr_enclosure total = {0, 0,
                              flags & HAS_UNKNOWN ? (double)INFINITY : cut * LOWEST_UNIT * unit};
        GR_NO_UNROLL
        for (int limb = GR_FIXED_LIMBS; limb > 0; limb--, unit *= 0x1p-32)
            total =
                gr_enclosure_add(total, (double)merged(sum * GR_FIXED_WORDS + limb, entry) * unit);
        return special != 0 ? gr_enclosure{special, 0, 0} : gr_enclosure_normalise(total);
    }
};
