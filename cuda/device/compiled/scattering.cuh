// This compiled walk is the scatter's own, with a loader that computes the values, the weights, the
// labels and the masks.
#pragma once

#include "device/compiled/sources.cuh"
#include "device/scatter/adding.cuh"

template <class Formula>
struct ComputedInputs {
    static constexpr bool IS_VECTOR = Formula::FORM.kept_dims == 0;
    static constexpr gr_type X_TYPE = (gr_type)Formula::FORM.x_type;
    static constexpr gr_type Y_TYPE = (gr_type)Formula::FORM.y_type;

    // The inputs may share their sources, so all are computed with the labels.
    template <class Elements>
    GR_INLINE void load_labels(const gr_args &args, Elements &elements) {
        using Column = Sources<Formula, 1>;
        const auto &fused = reinterpret_cast<const gr_fused_scatter_args &>(args);
        const auto sources_of = [&](int i) {
            return Column(fused.formula, {elements.column[i]}, Constant<1>{});
        };
        typename Column::Packs loaded[Elements::SIZE];
        GR_UNROLL
        for (int i = 0; i < Elements::SIZE; i++)
            loaded[i] = sources_of(i).load_at(elements.row[i]);
        GR_UNROLL
        for (int i = 0; i < Elements::SIZE; i++) {
            Inputs inputs[1];
            sources_of(i).compute(loaded[i], inputs);
            elements.x[i] = inputs[0].x;
            elements.y[i] = Formula::HAS_SECOND ? inputs[0].y : inputs[0].x;
            elements.label[i] = inputs[0].label;
            elements.slot[i] |= inputs[0].keep ? 0 : NO_SLOT;
        }
    }

    template <class Elements, int COUNT>
    GR_INLINE void load_factor(const gr_args &, int, const Elements &, uint64_t (&)[COUNT]) {}

    template <class Elements>
    GR_INLINE void apply_masks(const gr_args &, Elements &) {}

    GR_INLINE uint64_t group_of(const gr_grouping &spec, uint64_t label) {
        constexpr gr_type TYPE = (gr_type)Formula::FORM.label_type;
        if constexpr (Formula::FORM.has_bins)
            return gr_bin_of(&spec.edges, spec.size, TYPE, label);
        else
            return gr_integer_value(TYPE, label);
    }
};

template <class Formula>
GR_INLINE void walk(const gr_fused_scatter_args &fused) {
    constexpr gr_traits TRAITS = gr_traits_of((gr_reducer)Formula::FORM.reducer);
    scatter<TRAITS.sums == 2, ComputedInputs<Formula>>(fused.scatter);
}
