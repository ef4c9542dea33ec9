// A block's cache of the table of groups, in shared memory. The first word to ask for an entry
// keeps it, and the others go straight to global memory. So with few groups, or a few popular ones,
// blocks meet only when they end; with many, it is seldom that two threads meet at all.
#ifndef GR_DEVICE_CACHE_CUH
#define GR_DEVICE_CACHE_CUH

#include "device/elements.cuh"
#include "device/positions.cuh"

template <gr_slot_kind KIND>
class Cache {
    static constexpr uint32_t NO_KEY = ~0U;
    // Fewer lanes than this with one word are quicker to queue than to sum.
    static constexpr uint32_t CROWD = 8;

    const gr_args &args;
    uint32_t lane; // the output, within the block's tile
    int64_t *slots;

    GR_INLINE uint32_t *keys() {
        return shared_array<uint32_t>();
    }

    // A block's count fits the low half alone.
    GR_INLINE uint32_t *half(int which) {
        return keys() + (1 + which) * GR_CACHE_ENTRIES;
    }

    GR_INLINE uint64_t *extremes() {
        return reinterpret_cast<uint64_t *>(half(0));
    }

    GR_METHOD void write(int64_t *first_slots, uint32_t key, int64_t value) const {
        int64_t *word = first_slots + (key >> args.lanes.shift) * args.groups.group_stride;
        if constexpr (KIND != GR_SLOT_EXTREME)
            atomic_add(word, value);
        else if ((uint64_t)value > (uint64_t)load_fresh(word))
            atomic_max(reinterpret_cast<uint64_t *>(word), (uint64_t)value);
    }

    GR_METHOD bool claims(uint32_t entry, uint32_t key) const {
        uint32_t owner = load_shared(&keys()[entry]);
        return owner == key ||
               (owner == NO_KEY &&
                ((owner = atomic_compare_exchange(&keys()[entry], NO_KEY, key)) == NO_KEY ||
                 owner == key));
    }

    // Leaves the sum of a crowd of lanes with one of them. Values are below 2^47.
    GR_METHOD void join_crowds(uint32_t &key, int64_t &value) const {
        for (uint32_t left = vote(key != NO_KEY); left != 0;) {
            const uint32_t leader = count_ones((left & (0 - left)) - 1);
            const bool joins = key == shuffle(key, leader);
            const uint32_t crowd = vote(joins);
            if (count_ones(crowd) < CROWD)
                return;
            const int32_t high = sum_over_warp(joins ? (int32_t)(value >> 24) : 0);
            const int32_t low = sum_over_warp(joins ? (int32_t)(value & 0xFFFFFF) : 0);
            value = joins ? (int64_t)high * (1 << 24) + low : value;
            key = joins && thread_index() % GR_WARP != leader ? NO_KEY : key;
            left &= ~crowd;
        }
    }

  public:
    // The whole block must call each of these.
    GR_METHOD Cache(const gr_args &args, uint32_t lane, int64_t *slots)
        : args(args), lane(lane), slots(slots) {
        for (uint32_t i = thread_index(); i < gr_cache_bytes(KIND) / sizeof(uint32_t);
             i += GR_BLOCK)
            keys()[i] = i < GR_CACHE_ENTRIES ? NO_KEY : 0;
        sync_block();
    }

    // A zero adds nothing, to any row.
    GR_METHOD void add(uint32_t word, uint32_t row, int64_t value) const {
        uint32_t key =
            value != 0 ? (word * args.groups.window + row) << args.lanes.shift | lane : NO_KEY;
        // Shared memory itself is quick at counting, and a maximum seldom changes.
        if ((KIND == GR_SLOT_BINS || KIND == GR_SLOT_STATE) && args.lanes.value * CROWD <= GR_WARP)
            join_crowds(key, value);
        if (key == NO_KEY)
            return;
        const uint32_t entry = key % GR_CACHE_ENTRIES;
        if (!claims(entry, key)) {
            write(slots, key, value);
        } else if constexpr (KIND == GR_SLOT_COUNT) {
            atomic_add(&half(0)[entry], 1U);
        } else if constexpr (KIND == GR_SLOT_EXTREME) {
            if ((uint64_t)value > load_shared(&extremes()[entry]))
                atomic_max(&extremes()[entry], (uint64_t)value);
        } else {
            add_in_halves(&half(0)[entry], &half(1)[entry], value);
        }
    }

    // A block has a multiple of `lanes` threads, so each thread's entries are of its own output.
    GR_METHOD void flush() const {
        sync_block();
        for (uint32_t entry = thread_index(); entry < GR_CACHE_ENTRIES; entry += GR_BLOCK) {
            if (keys()[entry] == NO_KEY)
                continue;
            uint64_t value = KIND == GR_SLOT_EXTREME ? extremes()[entry]
                             : KIND == GR_SLOT_COUNT
                                 ? half(0)[entry]
                                 : (uint64_t)half(1)[entry] << 32 | half(0)[entry];
            write(slots, keys()[entry], (int64_t)value);
        }
    }
};

#endif
