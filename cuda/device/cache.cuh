// A block's cache of the table of groups, in shared memory. A cell is one word of one group's slot.
//
// A small table is held whole, in as many copies as fit, so that a warp's atomics seldom meet. Of a
// larger one, the first cell to ask for an entry keeps it, and the others go straight to global
// memory: popular groups get entries, and at the rest it is seldom that two threads meet.
#ifndef GR_DEVICE_CACHE_CUH
#define GR_DEVICE_CACHE_CUH

#include "device/limbs.cuh"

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

    GR_INLINE uint32_t *half(uint32_t which) {
        return shared_array<uint32_t>() + which * GR_CACHE_ENTRIES;
    }

    GR_INLINE uint32_t *keys() {
        return half(gr_cache_halves(KIND));
    }

    GR_INLINE uint64_t *extremes() {
        return shared_array<uint64_t>();
    }

    GR_METHOD void write(uint32_t cell, int64_t value) const {
        int64_t *word = slots + cell * args.groups.group_stride;
        if constexpr (KIND != GR_SLOT_EXTREME)
            atomic_add(word, value);
        else if ((uint64_t)value > (uint64_t)load_fresh(word))
            atomic_max(reinterpret_cast<uint64_t *>(word), (uint64_t)value);
    }

    // Returns false if the entry is another cell's.
    GR_METHOD bool find(uint32_t cell, uint32_t &entry) const {
        entry = cell << args.cache.shift | copy;
        if (HOLDS_ALL)
            return true;
        // Without the offset, one group's words would share an entry if the size were a round one.
        entry = (entry + (entry / GR_CACHE_ENTRIES << args.cache.shift)) % GR_CACHE_ENTRIES;
        uint32_t owner = load_shared(&keys()[entry]);
        if (owner == NO_KEY &&
            (owner = atomic_compare_exchange(&keys()[entry], NO_KEY, cell)) == NO_KEY)
            owner = cell;
        return owner == cell;
    }

    GR_METHOD int64_t merged(int64_t value, uint32_t entry) const {
        if constexpr (KIND == GR_SLOT_EXTREME)
            return extremes()[entry] > (uint64_t)value ? (int64_t)extremes()[entry] : value;
        else if constexpr (KIND == GR_SLOT_BINS)
            return value + (int64_t)((uint64_t)half(1)[entry] << 32 | half(0)[entry]);
        else
            return value + half(0)[entry] - EMPTY;
    }

  public:
    // The whole block must call this, and flush().
    GR_METHOD Cache(const gr_args &args, int64_t *slots)
        : args(args), slots(slots), copy(thread_index() & ((1 << args.cache.shift) - 1)) {
        for (uint32_t i = thread_index(); i < (gr_cache_halves(KIND) + 1) * GR_CACHE_ENTRIES;
             i += GR_BLOCK)
            half(0)[i] = i < gr_cache_halves(KIND) * GR_CACHE_ENTRIES || HOLDS_ALL ? EMPTY : NO_KEY;
        sync_block();
    }

    // A block's count fits the low half alone.
    GR_METHOD void count(uint32_t cell) const {
        uint32_t entry = 0;
        if (find(cell, entry))
            atomic_add(&half(0)[entry], 1U);
        else
            write(cell, 1);
    }

    GR_METHOD void select(uint32_t cell, uint64_t key) const {
        uint32_t entry = 0;
        if (!find(cell, entry))
            write(cell, (int64_t)key);
        else if (key > load_shared(&extremes()[entry]))
            atomic_max(&extremes()[entry], key);
    }

    // Returns what is left for the slot's next word: nothing, of a bin.
    GR_METHOD int64_t add(uint32_t cell, int64_t value) const {
        uint32_t entry = 0;
        if (!find(cell, entry)) {
            write(cell, KIND == GR_SLOT_BINS ? value : (int32_t)value);
            return KIND == GR_SLOT_BINS ? 0 : (value - (int32_t)value) >> 32;
        }
        const int64_t left = add_to_limb(&half(0)[entry], value);
        if (KIND == GR_SLOT_BINS && left != 0)
            atomic_add(&half(1)[entry], (uint32_t)left);
        return KIND == GR_SLOT_BINS ? 0 : left;
    }

    // A block has a multiple of `lanes` threads, so each thread's entries are of its own output.
    GR_METHOD void flush() const {
        sync_block();
        const uint32_t copies = 1 << args.cache.shift;
        for (uint32_t place = thread_index() >> args.lanes.shift; place < args.cache.places;
             place += args.team) {
            int64_t value = 0;
            // Each thread starts at its own copy, which keeps a warp's reads in different banks.
            for (uint32_t i = 0; i < copies; i += args.lanes.value)
                value = merged(value, place << args.cache.shift | ((copy + i) & (copies - 1)));
            if (value != 0)
                write(HOLDS_ALL ? place : keys()[place << args.cache.shift | copy], value);
        }
    }
};

#endif
