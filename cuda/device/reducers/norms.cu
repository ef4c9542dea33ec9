// These kernels sum the squares of rows of 16-bit floats, for norms. Such elements come too fast
// for the running values of a variance, which also keep a shift and the plain sum.
#include "device/load/values.cuh"
#include "device/reducers/enclosures.cuh"
#include "device/walk/kernels.cuh"

// These totals have no shift and no tails, so they merge in a few steps.
struct NormTotal : Total<GR_MOMENTS> {
    static constexpr bool HAS_SHIFT = false;

    GR_METHOD void merge(const NormTotal &other) {
        gr_enclosure &own = value.squares;
        const gr_enclosure &more = other.value.squares;
        const double upper = add_up(own.head, more.head);
        own.error_bound += more.error_bound + (upper - add_down(own.head, more.head));
        own.head = upper;
        value.sum.head += other.value.sum.head;
        count += other.count;
    }
};

template <class Values>
struct Squares : Running<GR_MOMENTS, typename Values::Word> {
    using Total = NormTotal;
    Bounds squares;

    GR_METHOD void add(const gr_args &args, Element<typename Values::Word> element) {
        const double value = Values::value(args.recipe.x_type, element.kept_x());
        squares = {fma_down(value, value, squares.lower), fma_up(value, value, squares.upper)};
    }

    // A norm reads the plain sum only to learn whether an element is NaN or infinite.
    GR_METHOD Total total(const gr_args &, uint32_t, uint32_t count) const {
        const double witness = gr_is_finite(squares.upper) ? 0 : squares.upper;
        return {{{{witness, 0, 0}, squares.enclosure(), 0}, count}};
    }
};

template <gr_type TYPE>
GR_INLINE void sum_squares_of_rows(const gr_args &args) {
    using Kind = Squares<Reals<TYPE, uint16_t>>;
    walk_rows<Kind, typename Kind::Arrays, Tuning<Kind>::ROW_PACK>(args);
}

GR_KERNEL(gr_row_packs_norm_float16, 4) {
    sum_squares_of_rows<GR_FLOAT16>(args);
}

GR_KERNEL(gr_row_packs_norm_bfloat16, 4) {
    sum_squares_of_rows<GR_BFLOAT16>(args);
}
