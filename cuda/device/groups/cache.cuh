// A block caches the table of groups in shared memory. A cell is one word of one group's slot.
//
// A small table is held whole, in as many copies as fit, so that a warp's atomics seldom meet. In a
// larger table each cell has two possible entries, and keeps the first that is free. A cell that
// finds neither goes straight to global memory. Popular groups get entries, and two threads seldom
// meet at the others.
#pragma once

#include "device/exact/shared_limbs.cuh"

// A term of zero may lie past its state's end, so it must be skipped.
GR_INLINE bool is_zero(const gr_term &term) {
    return (term.digit[0] | term.digit[1] | term.digit[2]) == 0;
}

// Returns what a term adds to the limb at its word.
GR_INLINE gr_wide value_of(const gr_term &term) {
    const gr_wide low =
        gr_wide_add(gr_wide_shifted(term.digit[0], 0), gr_wide_shifted(term.digit[1], 32));
    return {low.low, low.high + term.digit[2]};
}

template <gr_slot_kind SLOT_KIND, bool WHOLE>
class Cache {
  public:
    static constexpr gr_slot_kind KIND = SLOT_KIND;
    static constexpr bool HOLDS_ALL = WHOLE;

  private:
    static constexpr uint32_t NO_KEY = ~0U;
    static constexpr uint32_t EMPTY = KIND == GR_SLOT_STATE ? EMPTY_LIMB : 0;

    const gr_args &args;
    int64_t *slots; // of this thread's output
    uint32_t copy;  // this thread's, among a cell's entries

    // The limbs of a state that is held whole are the cells of its next words.
    GR_METHOD uint32_t *part(uint32_t entry, uint32_t which) const {
        const bool whole = KIND == GR_SLOT_STATE && HOLDS_ALL;
        return shared_array<uint32_t>() + entry +
               which * (whole ? args.groups.table.window << args.cache.shift : args.cache.entries);
    }

    GR_METHOD uint32_t *key(uint32_t entry) const {
        return part(entry, gr_cache_parts(KIND));
    }

    GR_INLINE uint64_t *extremes() {
        return shared_array<uint64_t>();
    }

    GR_METHOD void write(uint32_t cell, int64_t value) const {
        int64_t *word = slots + cell * args.groups.table.group_stride;
        if constexpr (KIND != GR_SLOT_EXTREME)
            atomic_add(word, value);
        else if ((uint64_t)value > (uint64_t)load_fresh(word))
            atomic_max(reinterpret_cast<uint64_t *>(word), (uint64_t)value);
    }

    GR_METHOD bool claims(uint32_t entry, uint32_t cell) const {
        uint32_t owner = load_shared(key(entry));
        if (owner == NO_KEY &&
            (owner = atomic_compare_exchange(key(entry), NO_KEY, cell)) == NO_KEY)
            owner = cell;
        return owner == cell;
    }

    // Returns false if both entries are other cells'.
    GR_METHOD bool find(uint32_t cell, uint32_t &entry) const {
        entry = cell << args.cache.shift | copy;
        if (HOLDS_ALL)
            return true;
        // Without the offset, one group's words would share an entry if the size were a round one.
        const uint32_t rounds = entry >> args.cache.entry_bits;
        entry = (entry + (rounds << args.cache.shift)) & (args.cache.entries - 1);
        if (load_shared(key(entry)) == cell) // nearly always, so it is worth a test of its own
            return true;
        return claims(entry, cell) || claims(entry ^= args.cache.entries / 2, cell);
    }

    GR_METHOD int64_t merged(int64_t value, uint32_t entry, uint32_t limb) const {
        if constexpr (KIND == GR_SLOT_EXTREME)
            return extremes()[entry] > (uint64_t)value ? (int64_t)extremes()[entry] : value;
        else if constexpr (KIND == GR_SLOT_BINS)
            return value + (int64_t)((uint64_t)*part(entry, 1) << 32 | *part(entry, 0));
        else
            return value + *part(entry, limb) - EMPTY;
    }

  public:
    // The whole block must call this, and flush().
    GR_METHOD Cache(const gr_args &args, int64_t *slots)
        : args(args), slots(slots), copy(thread_index() & ((1 << args.cache.shift) - 1)) {
        const uint32_t values = gr_cache_parts(KIND) * args.cache.entries;
        for (uint32_t i = thread_index(); i < args.cache.room; i += GR_BLOCK)
            *part(i, 0) = HOLDS_ALL || i < values ? EMPTY : NO_KEY;
        sync_block();
    }

    // A block's count fits one part.
    GR_METHOD void count(uint32_t cell) const {
        uint32_t entry = 0;
        if (find(cell, entry))
            atomic_add(part(entry, 0), 1U);
        else
            write(cell, 1);
    }

    GR_METHOD void select(uint32_t cell, uint64_t rank) const {
        uint32_t entry = 0;
        if (!find(cell, entry))
            write(cell, (int64_t)rank);
        else if (rank > load_shared(&extremes()[entry]))
            atomic_max(&extremes()[entry], rank);
    }

    // Adds to a bin.
    GR_METHOD void add(uint32_t cell, int64_t value) const {
        uint32_t entry = 0;
        if (!find(cell, entry))
            write(cell, value);
        else if (const uint32_t left = (uint32_t)add_to_limb(part(entry, 0), value))
            atomic_add(part(entry, 1), left);
    }

    // Adds to a state's limb, and to those after it.
    GR_METHOD void add(uint32_t cell, gr_wide value) const {
        uint32_t entry = 0;
        if (!find(cell, entry)) {
            GR_NO_UNROLL
            for (; value.low != 0 || value.high != 0; cell += args.groups.table.window) {
                const int32_t digit = (int32_t)value.low;
                if (digit != 0)
                    write(cell, digit);
                value = gr_wide_add(value, gr_wide_shifted(-(int64_t)digit, 0));
                value = {value.low >> 32 | (uint64_t)value.high << 32, value.high >> 32};
            }
            return;
        }
        int64_t left =
            add_to_limb(part(entry, 0), (uint32_t)value.low) + (int64_t)(value.low >> 32);
        left = add_to_limb(part(entry, 1), left) + value.high;
        GR_NO_UNROLL
        for (uint32_t limb = 2; left != 0; limb++)
            left = add_to_limb(part(entry, limb), left);
    }

    // A block has a multiple of `lanes` threads, so each thread's entries are of its own output.
    GR_METHOD void flush() const {
        sync_block();
        const uint32_t copies = 1 << args.cache.shift;
        const uint32_t limbs = KIND == GR_SLOT_STATE && !HOLDS_ALL ? gr_cache_parts(KIND) : 1;
        for (uint32_t place = thread_index() >> args.grid.lanes.shift; place < args.cache.places;
             place += args.grid.threads_per_output) {
            const uint32_t first = place << args.cache.shift;
            for (uint32_t limb = 0; limb < limbs; limb++) {
                int64_t value = 0;
                // Each thread starts at its own copy, so a warp reads different banks.
                for (uint32_t i = 0; i < copies; i += args.grid.lanes.value)
                    value = merged(value, first | ((copy + i) & (copies - 1)), limb);
                if (value != 0)
                    write((HOLDS_ALL ? place : *key(first | copy)) +
                              limb * args.groups.table.window,
                          value);
            }
        }
    }
};
