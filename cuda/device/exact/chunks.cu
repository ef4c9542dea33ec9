// One launch adds many dense chunks to exact states. Each block takes an equal share of them all.
#include "chunk_args.h"
#include "device/exact/pass.cuh"
#include "device/load/values.cuh"
#include "device/reducers/enclosures.cuh"

namespace {

// Narrow floats and their squares nearly always add up exactly in a few doubles. So a thread adds a
// batch there, and to its state in shared memory only if that lost something.
template <gr_type TYPE, class Word, bool SQUARES>
struct Adder {
    static constexpr uint32_t PACK = GR_PACK_BYTES / sizeof(Word);
    static constexpr uint32_t PACKS = GR_BYTES_IN_FLIGHT / GR_PACK_BYTES;
    const gr_recipe &recipe;
    SharedState state;
    bool is_for_norm;
    Bounds sum = {};
    LongSum squares = {};
    uint32_t skipped = 0;

    GR_METHOD void add_to_state(Word x) {
        if (recipe.skips_nan && gr_is_nan(TYPE, x))
            skipped++;
        else if constexpr (TYPE == GR_FLOAT64)
            add_real<uint64_t, SQUARES>(state, recipe.sum[1].start, x, is_for_norm);
        else
            add_real<uint32_t, SQUARES>(state, recipe.sum[1].start,
                                        gr_bits_of_float(real_of<TYPE>(x)), is_for_norm);
    }

    GR_METHOD void empty_doubles() {
        GR_NO_UNROLL
        for (int i = 0; i < (SQUARES ? 3 : 1); i++) {
            const double value = i == 0 ? sum.upper : i == 1 ? squares.head : squares.errors.upper;
            state.add(gr_term_of_double(value, recipe.sum[i > 0]));
        }
        sum = {};
        squares = {};
    }

    // Returns false, and adds nothing, unless the sums are exact.
    GR_METHOD bool add_to_doubles(const Pack<Word, PACK> (&batch)[PACKS]) {
        Bounds new_sum = sum;
        LongSum new_squares = squares;
        GR_UNROLL
        for (uint32_t i = 0; i < PACKS * PACK; i++) {
            const double value = real_of<TYPE>(batch[i / PACK][i % PACK]);
            new_sum.add(value);
            if constexpr (SQUARES)
                new_squares.add(value * value);
        }
        if (new_sum.lower != new_sum.upper || new_squares.errors.lower != new_squares.errors.upper)
            return false;
        sum = new_sum;
        squares = new_squares;
        return true;
    }

    // Takes the packs at `first` and every GR_BLOCK after it, as far as they lie before `end`.
    GR_METHOD void add_batch(const char *packs, uint32_t first, uint32_t end) {
        Pack<Word, PACK> batch[PACKS] = {};
        GR_UNROLL
        for (uint32_t i = 0; i < PACKS; i++)
            if (first + i * GR_BLOCK < end)
                batch[i].load(packs + (size_t)(first + i * GR_BLOCK) * GR_PACK_BYTES);
        if constexpr (TYPE == GR_FLOAT64) {
            GR_UNROLL
            for (uint32_t i = 0; i < PACKS * PACK; i++)
                add_to_state(batch[i / PACK][i % PACK]);
        } else if (!add_to_doubles(batch)) {
            empty_doubles();
            GR_NO_UNROLL
            for (uint32_t i = 0; i < PACKS * PACK && first + i / PACK * GR_BLOCK < end; i++)
                add_to_state(load_element<Word>(
                    packs +
                    ((size_t)(first + i / PACK * GR_BLOCK) * PACK + i % PACK) * sizeof(Word)));
        }
    }

    GR_METHOD void add(const char *data, Range range) {
        const uint32_t thread = thread_index();
        const char *x = data + (size_t)range.begin * sizeof(Word);
        const uint32_t length = range.end - range.begin;
        const uint32_t head = least((uint32_t)((0 - (uintptr_t)x) / sizeof(Word) % PACK), length);
        const uint32_t packs = (length - head) / PACK;
        GR_NO_UNROLL
        for (uint32_t first = thread; first < packs; first += PACKS * GR_BLOCK)
            add_batch(x + head * sizeof(Word), first, packs);
        if (const uint32_t edge = thread < head ? thread : thread + packs * PACK; edge < length)
            add_to_state(load_element<Word>(x + edge * sizeof(Word)));
        if constexpr (TYPE != GR_FLOAT64)
            empty_doubles();
        state.carry(state.first + GR_COUNT_WORD * state.stride,
                    (int64_t)(thread == 0 ? length : 0) - skipped);
    }
};

// The whole block calls this.
template <bool SQUARES>
GR_INLINE void add_range(const gr_chunk_args &args, int chunk, Range range) {
    const gr_recipe &recipe = args.recipe;
    const char *data = args.chunks.data[chunk];
    int64_t *state = args.states + (ptrdiff_t)chunk * args.state_step;
    // A state that chunks share is an Accumulator's, which must keep both sums.
    const bool is_for_norm = SQUARES && args.state_step != 0 && recipe.finalizer[0] == GR_NORM;
    const int words = recipe.state_words;
    const int lanes = gr_state_lanes(words);
    const SharedState own = begin_states(words, lanes);
    if (recipe.x_type == GR_FLOAT32)
        Adder<GR_FLOAT32, uint32_t, SQUARES>{recipe, own, is_for_norm}.add(data, range);
    else if (recipe.x_type == GR_FLOAT64)
        Adder<GR_FLOAT64, uint64_t, SQUARES>{recipe, own, is_for_norm}.add(data, range);
    else if (recipe.x_type == GR_FLOAT16)
        Adder<GR_FLOAT16, uint16_t, SQUARES>{recipe, own, is_for_norm}.add(data, range);
    else
        Adder<GR_BFLOAT16, uint16_t, SQUARES>{recipe, own, is_for_norm}.add(data, range);
    end_states(words, lanes, 1);
    for (int word = (int)thread_index(); word < words; word += GR_BLOCK)
        add_word_atomically(recipe, state, word, shared_array<int64_t>()[word * lanes]);
}

template <bool SQUARES>
GR_INLINE void add_chunks(const gr_chunk_args &args) {
    const uint64_t begin = tile_index() * args.share;
    const uint64_t end = begin + args.share;
    uint64_t start = 0;
    GR_NO_UNROLL
    for (int c = 0; c < args.chunks.count && start < end; c++) {
        const uint64_t from = greatest(begin, start);
        const uint64_t to = least<uint64_t>(end, start + args.chunks.length[c]);
        if (from < to)
            add_range<SQUARES>(args, c, {(uint32_t)(from - start), (uint32_t)(to - start)});
        start += args.chunks.length[c] + GR_CHUNK_COST;
    }
}

} // namespace

GR_KERNEL_OF(gr_chunk_args, gr_add_chunks_real_sum, 4) {
    add_chunks<false>(args);
}

GR_KERNEL_OF(gr_chunk_args, gr_add_chunks_moments, 4) {
    add_chunks<true>(args);
}
