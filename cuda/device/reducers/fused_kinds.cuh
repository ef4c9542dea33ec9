// These are the running values of the reducers that have the trait `fuses`.
#pragma once

#include "device/reducers/count.cuh"
#include "device/reducers/extremes.cuh"
#include "device/reducers/integer_sum.cuh"
#include "device/reducers/moments.cuh"
#include "device/reducers/position.cuh"
#include "device/reducers/real_sum.cuh"
#include "term_args.h"

// A computed bool is 0 or 1, so a count or a sum of them follows from how many are true.
template <gr_reducer REDUCER>
struct Truths : Running<REDUCER, uint32_t> {
    uint32_t trues = 0;

    GR_METHOD void add(const gr_args &, Element<uint32_t> element) {
        trues += element.kept_x();
    }

    GR_METHOD Total<REDUCER> total(const gr_args &args, uint32_t, uint32_t count) const {
        if constexpr (REDUCER == GR_INTEGER_SUM) {
            return {{trues, 0}, count};
        } else {
            Count<Integers<uint8_t>> of_false;
            Count<Integers<uint8_t>> of_true;
            of_false.add(args, {0, (uint8_t)args.slab.immediate, true, 0});
            of_true.add(args, {1, (uint8_t)args.slab.immediate, true, 0});
            return {of_true.hits * trues + of_false.hits * (count - trues), count};
        }
    }
};

template <class Lane>
using RealsOf = Reals<sizeof(Lane) == 4 ? GR_FLOAT32 : GR_FLOAT64, Lane>;

// A machine's kinds have `choose`, which calls `use` with the empty running value that suits the
// slab. These have the floats of the lanes' own width, and count bools. Only wide lanes have the
// generic kinds.
template <class Lane>
struct FusedKinds {
    using Largest = Moments<RealsOf<Lane>>;

    template <class Use>
    GR_INLINE void choose(const gr_fused_args &args, Use use) {
        const int reducer = args.reduction.recipe.reducer;
        if (args.kernel_type == GR_BOOL) {
            if (reducer == GR_COUNT)
                use(Truths<GR_COUNT>{});
            else
                use(Truths<GR_INTEGER_SUM>{});
        } else if (args.kernel_type != GR_TYPES) {
            switch (reducer) {
            case GR_REAL_SUM: use(RealSum<RealsOf<Lane>>{}); break;
            case GR_MOMENTS: use(Moments<RealsOf<Lane>>{}); break;
            case GR_EXTREMES: use(Extremes<Lane>{}); break;
            case GR_POSITION: use(RealPosition<RealsOf<Lane>>{}); break;
            default: use(Count<RealsOf<Lane>>{}); break;
            }
        } else if constexpr (sizeof(Lane) == 8) {
            switch (reducer) {
            case GR_REAL_SUM: use(RealSum<AnyValues>{}); break;
            case GR_MOMENTS: use(Moments<AnyValues>{}); break;
            case GR_EXTREMES: use(AnyExtremes{}); break;
            case GR_POSITION: use(AnyPosition{}); break;
            case GR_INTEGER_SUM: use(AnyIntegerSum{}); break;
            default: use(Count<AnyValues>{}); break;
            }
        }
    }
};
