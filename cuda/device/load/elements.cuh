// Loads and stores single elements and packs, as their bits.
#pragma once

#include "device/intrinsics.cuh"

// A pack is N neighbouring elements, which one instruction loads.
template <class Word, int N>
struct Pack {
    static constexpr int BITS = 8 * sizeof(Word);
    static constexpr int BYTES = N * sizeof(Word);
    static constexpr int WORDS = (BYTES + 3) / 4;
    uint32_t word[WORDS];

    GR_METHOD Word operator[](int i) const {
        if constexpr (BITS == 64)
            return (Word)word[2 * i + 1] << 32 | word[2 * i];
        else
            return (Word)(word[i * BITS / 32] >> (i * BITS % 32));
    }

    GR_METHOD void fill(Word element) {
        GR_UNROLL
        for (int i = 0; i < WORDS; i++) {
            if constexpr (BITS == 64)
                word[i] = (uint32_t)(element >> (32 * (i % 2)));
            else
                word[i] = element * (0xFFFFFFFF / (Word)~0U);
        }
    }

    // The elements must be set in order.
    GR_METHOD void set(int i, Word element) {
        const int first = i * BITS / 32;
        word[first] = (i * BITS % 32 ? word[first] : 0) | (uint32_t)element << i * BITS % 32;
        if constexpr (BITS == 64)
            word[first + 1] = (uint32_t)(element >> 32);
    }

    GR_METHOD void load(const char *address) {
        load_input<BYTES>(word, address);
    }
};

template <class Word>
GR_INLINE Word load_element(const char *address) {
    Pack<Word, 1> pack;
    pack.load(address);
    return pack[0];
}

// Loads COUNT elements of any size, alignment and byte order.
template <int COUNT>
GR_INLINE void load_any(const gr_kernel_operand &operand, const char *const (&address)[COUNT],
                        uint64_t (&bits)[COUNT]) {
    if (operand.size == 1 || operand.unaligned) {
        GR_UNROLL
        for (int i = 0; i < COUNT; i++)
            bits[i] = 0;
        GR_NO_UNROLL
        for (int byte = operand.size - 1; byte >= 0; byte--) {
            GR_UNROLL
            for (int i = 0; i < COUNT; i++)
                bits[i] = bits[i] << 8 | load_element<uint8_t>(address[i] + byte);
        }
    } else if (operand.size == 2) {
        GR_UNROLL
        for (int i = 0; i < COUNT; i++)
            bits[i] = load_element<uint16_t>(address[i]);
    } else if (operand.size == 4) {
        GR_UNROLL
        for (int i = 0; i < COUNT; i++)
            bits[i] = load_element<uint32_t>(address[i]);
    } else {
        GR_UNROLL
        for (int i = 0; i < COUNT; i++)
            bits[i] = load_element<uint64_t>(address[i]);
    }
    if (operand.swapped) {
        GR_UNROLL
        for (int i = 0; i < COUNT; i++)
            bits[i] = gr_swap_bytes(bits[i], operand.size);
    }
}

// `address` must be aligned.
GR_INLINE void store_element(char *address, int size, uint64_t bits) {
    if (size == 4)
        *reinterpret_cast<uint32_t *>(address) = (uint32_t)bits;
    else if (size == 8)
        *reinterpret_cast<uint64_t *>(address) = bits;
    else if (size == 2)
        *reinterpret_cast<uint16_t *>(address) = (uint16_t)bits;
    else
        *reinterpret_cast<uint8_t *>(address) = (uint8_t)bits;
}

// Returns what a result's cell holds, if the job adds to that.
GR_INLINE uint64_t initial_at(const gr_args &args, const char *cell) {
    const int size = args.slab.operand[GR_OUT].size;
    return !args.recipe.adds_to_out ? 0
           : size == 4              ? *reinterpret_cast<const uint32_t *>(cell)
           : size == 8              ? *reinterpret_cast<const uint64_t *>(cell)
           : size == 2              ? *reinterpret_cast<const uint16_t *>(cell)
                                    : *reinterpret_cast<const uint8_t *>(cell);
}
