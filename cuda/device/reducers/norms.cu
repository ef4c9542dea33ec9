// These kernels sum the squares of rows of 16-bit floats, for norms. Such elements come too fast
// for the running values of a variance, which also keep a shift and the plain sum.
#include "device/load/values.cuh"
#include "device/reducers/enclosures.cuh"
#include "device/walk/kernels.cuh"

template <class Values>
struct Squares : Running<GR_MOMENTS, typename Values::Word> {
    Bounds squares;

    GR_METHOD void add(const gr_args &args, Element<typename Values::Word> element) {
        const double value = Values::value(args.recipe.x_type, element.kept_x());
        squares = {fma_down(value, value, squares.lower), fma_up(value, value, squares.upper)};
    }

    // A norm reads the plain sum only to learn whether an element is NaN or infinite.
    GR_METHOD Total<GR_MOMENTS> total(const gr_args &, uint32_t, uint32_t count) const {
        const double witness = gr_is_finite(squares.upper) ? 0 : squares.upper;
        return {{{witness, 0, 0}, squares.enclosure(), 0}, count};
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
