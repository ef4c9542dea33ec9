// Chooses the running values of a compiled kernel (compiled/reduction.cuh), from its form.
#pragma once

#include "device/compiled/machine.cuh"
#include "device/reducers/fused_kinds.cuh"
#include "device/reducers/in_float32.cuh"
#include "device/reducers/integer_dot.cuh"
#include "device/reducers/products.cuh"

template <class Formula>
GR_INLINE auto values_of() {
    constexpr gr_type TYPE = (gr_type)Formula::FORM.x_type;
    using Word = WordOf<gr_type_size(TYPE)>;
    if constexpr (!Formula::FORM.is_typed)
        return AnyValues{};
    else if constexpr (gr_is_real(TYPE))
        return Reals<TYPE, Word>{};
    else
        return Integers<Word>{};
}

template <class Formula>
GR_INLINE auto running_values_of() {
    using Values = decltype(values_of<Formula>());
    using Word = typename Values::Word;
    constexpr gr_form FORM = Formula::FORM;
    if constexpr (FORM.reducer == GR_REAL_SUM && FORM.in_float32)
        return SumInFloat32<Values>{};
    else if constexpr (FORM.reducer == GR_REAL_SUM) // only an exact total can enter a state
        return RealSum<Values, !Values::NARROW || FORM.ending == GR_TO_STATES>{};
    else if constexpr (FORM.reducer == GR_MOMENTS && FORM.in_float32)
        return MomentsInFloat32<Values>{};
    else if constexpr (FORM.reducer == GR_MOMENTS)
        return Moments<Values>{};
    else if constexpr (FORM.reducer == GR_PRODUCTS && FORM.in_float32)
        return ProductsInFloat32<Values>{};
    else if constexpr (FORM.reducer == GR_PRODUCTS)
        return Products<Values>{};
    else if constexpr (FORM.reducer == GR_EXTREMES)
        return Extremes<Word>{};
    else if constexpr (FORM.reducer == GR_POSITION && Values::REAL)
        return RealPosition<Values>{};
    else if constexpr (FORM.reducer == GR_POSITION)
        return Position<Word>{};
    else if constexpr (FORM.reducer == GR_INTEGER_SUM)
        return IntegerSum<Word>{};
    else if constexpr (FORM.reducer == GR_INTEGER_DOT)
        return IntegerDot<Word, Values::GENERIC>{};
    else if constexpr (FORM.reducer == GR_COUNT)
        return Count<Values>{};
}

template <class Formula>
using KindOf = decltype(running_values_of<Formula>());

template <class Kind>
constexpr bool KEEPS_BOUNDS = false;

template <class Values>
constexpr bool KEEPS_BOUNDS<RealSum<Values, false>> = true;
