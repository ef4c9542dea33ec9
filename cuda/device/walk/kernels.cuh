// An accumulator's kernels are its running values crossed with the walks and the element types. The
// macros here make them, under the names that the host looks for (host/kernels.c).
#ifndef GR_DEVICE_WALK_KERNELS_CUH
#define GR_DEVICE_WALK_KERNELS_CUH

#include "device/load/values.cuh"
#include "device/walk/columns.cuh"
#include "device/walk/rows.cuh"
#include "device/walk/short.cuh"

// This is the base of the first pass's running values, one for each thread and output. Each adds
//     void add(args, element)
//     Total total(args, output, count of the elements kept)
template <gr_accumulator ACCUMULATOR, class Bits, bool ANY_TYPE = false>
struct Running {
    using Word = Bits;
    using Total = ::Total<ACCUMULATOR>;
    using Arrays = ArraysFor<ACCUMULATOR, Word, ANY_TYPE>;
    static constexpr bool RANKED = Total::TRAITS.finds_positions; // it reads an element's rank
    // This many blocks fit on a multiprocessor, which caps the registers. Two inputs need more of
    // those, and bring their own bytes in flight.
    static constexpr int ROW_BLOCKS = Total::TRAITS.compares || Total::WEIGHS ? 3 : 4;
    // A HEAVY accumulator takes about as long to add as to load, so full batches of a row are worth
    // a loop of their own.
    static constexpr bool HEAVY = false;
    static constexpr bool PREFETCHES = false; // it asks ahead for the next batch, down columns
    // It has round_quickly(args), for an unmasked output and a result of the elements' type.
    static constexpr bool ROUNDS_QUICKLY = false;
    // It has add_bytes(args, x, y, keep), for a word of four one-byte elements and a bit for each.
    static constexpr bool ADDS_BYTES = false;

    // The walks of long outputs call this after each batch, with the most that it can have added.
    GR_METHOD void end_batch(const gr_args &, uint32_t) {}

    // Rounds a total of some elements to their own type. It may leave rare cases unproved.
    GR_INLINE gr_result round_to_own_type(const gr_args &args, const Total &total) {
        return total.round(args.recipe, args.recipe.finish[0]);
    }
};

// A kernel serves one or more kinds of running values, which have one Total. `choose` calls `use`
// with the kind for the slab's elements. The last kind takes whatever the others do not.
//
// ptxas compiles the exact pass anew for each kernel that holds it, which takes five times as long
// as the walk. So the accumulators that need that pass have one kernel for all types.
template <class First, class... Others>
struct Kinds {
    using Total = typename First::Total;
    using ExactLoader = typename First::Arrays::Generic;
    static constexpr int ROW_BLOCKS = First::ROW_BLOCKS;

    template <class Use>
    GR_INLINE void choose(const gr_args &args, Use use) {
        if constexpr (sizeof...(Others) > 0)
            if (!First::Reading::serves(args.kernel_type))
                return Kinds<Others...>::choose(args, use);
        use(First{});
    }
};

// The floats go first, as the commonest.
template <template <class> class Kind, class... Others>
using RealKinds =
    Kinds<Kind<Reals<GR_FLOAT32, uint32_t>>, Kind<Reals<GR_FLOAT64, uint64_t>>,
          Kind<Reals<GR_BFLOAT16, uint16_t>>, Kind<Reals<GR_FLOAT16, uint16_t>>, Others...>;

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types

#define GR_COLUMN_KERNEL(name, ...)                                                                \
    GR_KERNEL(gr_column_elements_##name, (__VA_ARGS__::ROW_BLOCKS)) {                              \
        walk_columns<__VA_ARGS__, false>(args);                                                    \
    }

// These walks load single elements, and are all that the generic loader has.
#define GR_ELEMENT_KERNELS(name, ...)                                                              \
    GR_COLUMN_KERNEL(name, __VA_ARGS__)                                                            \
    GR_KERNEL(gr_row_elements_##name, (__VA_ARGS__::ROW_BLOCKS > 2 ? 3 : 2)) {                     \
        walk_rows<__VA_ARGS__, false>(args);                                                       \
    }                                                                                              \
    GR_KERNEL(gr_short_##name, (__VA_ARGS__::ROW_BLOCKS)) {                                        \
        walk_short<__VA_ARGS__>(args);                                                             \
    }

#define GR_PACK_KERNELS(name, ...)                                                                 \
    GR_KERNEL(gr_row_packs_##name, (__VA_ARGS__::ROW_BLOCKS)) {                                    \
        walk_rows<__VA_ARGS__, true>(args);                                                        \
    }                                                                                              \
    GR_KERNEL(gr_column_packs_##name, (__VA_ARGS__::ROW_BLOCKS > 3 ? 3 : 2)) {                     \
        walk_columns<__VA_ARGS__, true>(args);                                                     \
    }

#define GR_TYPED_KERNELS(name, ...)                                                                \
    GR_ELEMENT_KERNELS(name, Kinds<__VA_ARGS__>)                                                   \
    GR_PACK_KERNELS(name, Kinds<__VA_ARGS__>)

#define GR_REAL_KERNELS(name, Kind)                                                                \
    GR_TYPED_KERNELS(name##_float16, Kind<Reals<GR_FLOAT16, uint16_t>>)                            \
    GR_TYPED_KERNELS(name##_bfloat16, Kind<Reals<GR_BFLOAT16, uint16_t>>)                          \
    GR_TYPED_KERNELS(name##_float32, Kind<Reals<GR_FLOAT32, uint32_t>>)                            \
    GR_TYPED_KERNELS(name##_float64, Kind<Reals<GR_FLOAT64, uint64_t>>)

#define GR_WIDTH_KERNELS(name, Kind)                                                               \
    GR_TYPED_KERNELS(name##_8bit, Kind<uint8_t>)                                                   \
    GR_TYPED_KERNELS(name##_16bit, Kind<uint16_t>)                                                 \
    GR_TYPED_KERNELS(name##_32bit, Kind<uint32_t>)                                                 \
    GR_TYPED_KERNELS(name##_64bit, Kind<uint64_t>)
// NOLINTEND(bugprone-macro-parentheses)

#endif
