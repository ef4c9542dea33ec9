// These are the running values of the accumulators that have the trait `fuses`.
#ifndef GR_DEVICE_ACC_FUSED_KINDS_CUH
#define GR_DEVICE_ACC_FUSED_KINDS_CUH

#include "device/acc/count.cuh"
#include "device/acc/extremes.cuh"
#include "device/acc/integer_sum.cuh"
#include "device/acc/moments.cuh"
#include "device/acc/position.cuh"
#include "device/acc/real_sum.cuh"
#include "term_args.h"

// A computed bool is 0 or 1, so a count or a sum of them follows from how many are true.
template <gr_accumulator ACCUMULATOR>
struct Truths : Running<ACCUMULATOR, uint32_t> {
    uint32_t trues = 0;

    GR_METHOD void add(const gr_args &, Element<uint32_t> element) {
        trues += element.kept_x();
    }

    GR_METHOD Total<ACCUMULATOR> total(const gr_args &args, uint32_t, uint32_t count) const {
        if constexpr (ACCUMULATOR == GR_INTEGER_SUM) {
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

template <class Lane>
constexpr int MOST_RUNNING_WORDS = sizeof(Moments<RealsOf<Lane>>) / 4;

// Calls `use` with the empty running value that suits the slab. A machine has kinds for the floats
// of its own width, and for counting bools. Only the wide one has the generic kinds.
template <class Lane, class Use>
GR_INLINE void with_fused_kind(const gr_fused_args &args, Use use) {
    const int accumulator = args.reduction.recipe.accumulator;
    if (args.kernel_type == GR_BOOL) {
        if (accumulator == GR_COUNT)
            use(Truths<GR_COUNT>{});
        else
            use(Truths<GR_INTEGER_SUM>{});
    } else if (args.kernel_type != GR_TYPES) {
        switch (accumulator) {
        case GR_REAL_SUM: use(RealSum<RealsOf<Lane>>{}); break;
        case GR_MOMENTS: use(Moments<RealsOf<Lane>>{}); break;
        case GR_EXTREMES: use(Extremes<Lane>{}); break;
        case GR_POSITION: use(RealPosition<RealsOf<Lane>>{}); break;
        default: use(Count<RealsOf<Lane>>{}); break;
        }
    } else if constexpr (sizeof(Lane) == 8) {
        switch (accumulator) {
        case GR_REAL_SUM: use(RealSum<AnyValues>{}); break;
        case GR_MOMENTS: use(Moments<AnyValues>{}); break;
        case GR_EXTREMES: use(AnyExtremes{}); break;
        case GR_POSITION: use(AnyPosition{}); break;
        case GR_INTEGER_SUM: use(AnyIntegerSum{}); break;
        default: use(Count<AnyValues>{}); break;
        }
    }
}

#endif
