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
            use(Count<Integers<uint8_t>>{});
        else
            use(IntegerSum<uint8_t>{});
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
