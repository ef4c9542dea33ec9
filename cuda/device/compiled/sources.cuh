// Loads a formula's sources and computes its terms, for every compiled walk. An element that
// several terms of a batch share is loaded once, and one that does not change along the way stays
// in a register.
#pragma once

#include "device/compiled/machine.cuh"

template <int NUMBER>
struct Constant {
    static constexpr int VALUE = NUMBER;
};

// Calls `visit` with a Constant for each number below COUNT.
template <int COUNT, class Visit>
GR_INLINE void for_each_constant(Visit visit) {
    if constexpr (COUNT > 0) {
        for_each_constant<COUNT - 1>(visit);
        visit(Constant<COUNT - 1>{});
    }
}

// Returns what the dimensions FROM + 1 to TO - 1 add to the offset of a flat index.
template <int STEPS, int FROM, int TO>
GR_INLINE int64_t outer_offset(const gr_term_sources &terms, const gr_term_array &array,
                               uint32_t index) {
    int64_t offset = 0;
    GR_UNROLL
    for (int d = FROM + 1; d < TO; d++) {
        index = divide(index, terms.extent[d - 1]);
        offset += STEPS >> d & 1 ? index * array.step[d] : 0;
    }
    return offset;
}

// A thread's sources, for OUTPUTS outputs or packs of outputs.
template <class Formula, int OUTPUTS>
class Sources {
    static constexpr int COUNT = Formula::FORM.sources;
    // Positions run over this many dimensions, and outputs over the rest.
    static constexpr int DIMS = Formula::FORM.walk == GR_EVALUATION ? GR_TERM_DIMS : GR_FUSED_DIMS;
    static constexpr int PACK_DIM = Formula::FORM.along_rows ? 0 : GR_FUSED_DIMS;

    template <int S>
    struct Source {
        static constexpr gr_array_form FORM = Formula::FORM.source[S];
        static constexpr int STEPS = FORM.steps, SIZE = FORM.size, ACCESS = FORM.access;
        static constexpr bool MOVES = (STEPS & ((1 << DIMS) - 1)) != 0, SHARED = FORM.is_shared;
        using Word = WordOf<SIZE>;
    };

  public:
    // One pack of each source, as it was loaded. The compiler drops the words that are not used.
    struct Packs {
        uint32_t word[COUNT][2 * Formula::FORM.pack];
    };

  private:
    const gr_term_sources &terms;
    const uint32_t *program;
    const char *origin[OUTPUTS][COUNT];
    Packs fixed[OUTPUTS]; // of the sources that do not move
    // A warp that keeps meeting rare operands gives up the QUICK forms.
    static constexpr uint32_t MOST_MISSES = 4;
    mutable uint32_t misses = 0;

    template <int S, int N>
    GR_METHOD void load(Packs &packs, const char *address) const {
        constexpr int SIZE = Source<S>::SIZE, ACCESS = Source<S>::ACCESS;
        constexpr int WALK = Formula::FORM.walk;
        if constexpr (WALK == GR_SCATTERING && Source<S>::MOVES) {
            const uint64_t element = load_once<typename Source<S>::Word>(address);
            memcpy(packs.word[S], &element, sizeof element);
        } else if constexpr (ACCESS == GR_SPACED) {
            GR_UNROLL
            for (int n = 0; n < N; n++, address += terms.source[S].step[PACK_DIM])
                load_input<SIZE>(&packs.word[S][2 * n], address);
        } else if constexpr (ACCESS == GR_PACKED && !Formula::FORM.along_rows &&
                             WALK != GR_GATHERING) {
            load_streamed<N * SIZE>(packs.word[S], address);
        } else {
            load_input<(ACCESS == GR_PACKED ? N : 1) * SIZE>(packs.word[S], address);
        }
    }

    // The bytes from one position to the next.
    template <int S>
    GR_METHOD int64_t stride_of() const {
        constexpr gr_array_form FORM = Source<S>::FORM;
        return FORM.is_dense ? FORM.size : FORM.steps & 1 ? terms.source[S].step[0] : 0;
    }

    template <int S>
    GR_INLINE uint64_t element_of(const Packs &packs, int n) {
        constexpr int SIZE = Source<S>::SIZE, ACCESS = Source<S>::ACCESS;
        const int byte = n * (ACCESS == GR_PACKED ? SIZE : ACCESS == GR_SPACED ? 8 : 0);
        const uint32_t *word = &packs.word[S][byte / 4];
        if constexpr (SIZE == 8)
            return (uint64_t)word[1] << 32 | word[0];
        else
            return (typename Source<S>::Word)(word[0] >> byte % 4 * 8);
    }

    template <bool QUICK, int N>
    GR_METHOD void compute_pack(const Packs (&loaded)[OUTPUTS], int k, Inputs (&inputs)[N],
                                Checks &checks) const {
        GR_UNROLL
        for (int n = 0; n < N; n++) {
            uint64_t element[COUNT];
            for_each_constant<COUNT>([&](auto number) {
                constexpr int S = decltype(number)::VALUE;
                const int own = Source<S>::SHARED ? 0 : k;
                element[S] = element_of<S>(Source<S>::MOVES ? loaded[own] : fixed[own], n);
            });
            inputs[n] = Formula::template compute<QUICK>(program, element, checks);
        }
    }

  public:
    // N is the form's pack, or 1 for a thread that takes only single terms.
    template <class Args, int N>
    GR_METHOD Sources(const Args &formula, const uint32_t (&output)[OUTPUTS], Constant<N>)
        : terms(formula.terms), program(formula.word) {
        for_each_constant<COUNT>([&](auto number) {
            constexpr int S = decltype(number)::VALUE, STEPS = Source<S>::STEPS;
            const gr_term_array &array = terms.source[S];
            GR_UNROLL
            for (int k = 0; k < (Source<S>::SHARED ? 1 : OUTPUTS); k++) {
                origin[k][S] = array.data;
                if constexpr (DIMS < GR_TERM_DIMS)
                    origin[k][S] +=
                        (STEPS >> DIMS & 1 ? output[k] * array.step[DIMS] : 0) +
                        outer_offset<STEPS, DIMS, GR_TERM_DIMS>(terms, array, output[k]);
                if constexpr (!Source<S>::MOVES)
                    load<S, N>(fixed[k], origin[k][S]);
            }
        });
    }

    // Returns how many positions from `first` on lie before the start of a pack.
    GR_METHOD uint32_t head_at(uint32_t first) const {
        constexpr int LEADER = Formula::FORM.leader;
        const uint32_t element = (uint32_t)(uintptr_t)origin[0][LEADER] / Source<LEADER>::SIZE;
        return (0 - element - first) % Formula::FORM.pack;
    }

    // These two take one pack of one output, at any position of a slab with one reduced dimension.
    GR_METHOD Packs load_at(uint32_t position) const {
        Packs packs;
        for_each_constant<COUNT>([&](auto number) {
            constexpr int S = decltype(number)::VALUE;
            if constexpr (Source<S>::MOVES)
                load<S, Formula::FORM.pack>(packs, origin[0][S] + position * stride_of<S>());
        });
        return packs;
    }

    template <int N>
    GR_METHOD void compute(const Packs &packs, Inputs (&inputs)[N]) const {
        Checks unused;
        compute_pack<false>({packs}, 0, inputs, unused);
    }

    // Computes ITEMS packs of N terms for each output, `step` positions apart from `first` on. It
    // calls take(k, position, inputs[N], FULL) for each that lies less than `room` further, or for
    // all if the batch is FULL for the thread's whole team.
    template <int ITEMS, int N, bool FULL, class Take>
    GR_METHOD void compute(uint32_t first, uint32_t step, uint32_t room, Take take) const {
        Packs loaded[ITEMS][OUTPUTS];
        const auto has_item = [&](int i) {
            return FULL || i == 0 || i < Formula::FORM.sure_items || i * step < room;
        };
        const char *address[OUTPUTS][COUNT];
        GR_UNROLL
        for (int i = 0; i < ITEMS; i++) {
            for_each_constant<COUNT>([&](auto number) {
                constexpr int S = decltype(number)::VALUE, STEPS = Source<S>::STEPS;
                constexpr int OWN = !Source<S>::MOVES ? 0 : Source<S>::SHARED ? 1 : OUTPUTS;
                const gr_term_array &array = terms.source[S];
                const int64_t stride = stride_of<S>();
                const int64_t outer = outer_offset<STEPS, 0, DIMS>(terms, array, first + i * step);
                GR_UNROLL
                for (int k = 0; k < OWN; k++) {
                    address[k][S] =
                        i == 0 ? origin[k][S] + first * stride : address[k][S] + step * stride;
                    if (has_item(i))
                        load<S, N>(loaded[i][k], address[k][S] + outer);
                }
            });
        }
        // The QUICK forms of several packs overlap, and share one vote on whether they served.
        constexpr int QUICK_ITEMS = Formula::FORM.quick_items;
        constexpr int GROUP = QUICK_ITEMS == 0 || !FULL ? 1 : QUICK_ITEMS;
        GR_UNROLL
        for (int start = 0; start < ITEMS; start += GROUP) {
            GR_UNROLL
            for (int k = 0; k < OUTPUTS; k++) {
                if (!has_item(start))
                    continue;
                Inputs inputs[GROUP][N];
                const auto compute_group = [&](auto quick) {
                    Checks checks;
                    GR_UNROLL
                    for (int i = 0; i < GROUP && start + i < ITEMS; i++)
                        compute_pack<decltype(quick)::VALUE == 1>(loaded[start + i], k, inputs[i],
                                                                  checks);
                    return checks.pass();
                };
                bool is_done = false;
                if constexpr (QUICK_ITEMS > 0)
                    is_done =
                        misses < MOST_MISSES && !for_any_neighbour(!compute_group(Constant<1>{}));
                if (!is_done) {
                    compute_group(Constant<0>{});
                    misses++;
                }
                GR_UNROLL
                for (int i = 0; i < GROUP && start + i < ITEMS; i++)
                    take(k, first + (start + i) * step, inputs[i], FULL);
            }
        }
    }
};
