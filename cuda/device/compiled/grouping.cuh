// This compiled walk adds terms to a table of groups, as walk_groups does with arrays. The values,
// the labels and the masks may all be computed.
#pragma once

#include "device/compiled/sweep.cuh"
#include "device/groups/adder.cuh"

template <class Formula>
GR_INLINE void walk(const gr_fused_args &fused) {
    constexpr gr_form FORM = Formula::FORM;
    constexpr bool ALONG_ROWS = FORM.along_rows;
    constexpr bool SQUARES = gr_traits_of((gr_reducer)FORM.reducer).squares;
    const gr_args &args = fused.reduction;
    const gr_groups &groups = args.groups;
    const uint32_t members = ALONG_ROWS ? (uint32_t)GR_BLOCK : args.grid.threads_per_output;
    const uint32_t member = thread_index() >> (ALONG_ROWS ? 0 : args.grid.lanes.shift);
    const uint32_t own =
        tile_index() * args.grid.tile_outputs + (thread_index() & (args.grid.lanes.value - 1));
    const uint32_t output = least(own, args.slab.kept.size - 1);
    const bool exists = ALONG_ROWS || own == output;

    let_next_kernel_start();
    int64_t *slots = reinterpret_cast<int64_t *>(origin_of(args, GR_OUT, output));
    using Table = Cache<(gr_slot_kind)FORM.slot_kind, (bool)FORM.caches_all>;
    Adder<Table, SQUARES ? GR_TYPES : (gr_type)FORM.x_type> adder = {
        {args, slots},
        groups.slot.counts && (!groups.table.shares_counts || slots == groups.table.start)};

    const auto add = [&](uint32_t position, const Inputs &inputs) {
        constexpr gr_form FORM = Formula::FORM;
        const uint64_t value = FORM.has_values ? inputs.x : inputs.label;
        if (!exists || !inputs.keep || (FORM.skips_nan && gr_is_nan((gr_type)FORM.x_type, value)))
            return;
        bool out_of_range = false;
        const uint64_t group = gr_group_of_label(&groups, FORM.has_bins, (gr_type)FORM.label_type,
                                                 inputs.label, &out_of_range);
        if (group >= groups.table.window) {
            if (!FORM.has_bins && out_of_range && groups.spec.raises)
                report_label(args, position);
        } else if (FORM.slot_kind == GR_SLOT_STATE && !SQUARES && FORM.x_type == GR_FLOAT64 &&
                   gr_is_finite(gr_double_of_bits(value))) {
            if (adder.counts)
                adder.cache.count((uint32_t)group);
            adder.add_finite(args, (uint32_t)group, value);
        } else {
            adder.add(args, (uint32_t)group, value);
        }
    };
    const Sources<Formula, 1> sources(fused.formula, {output}, Constant<1>{});
    sweep(
        sources, range_of_block(args), {member, members, 0, members},
        [&](int, uint32_t position, const auto &inputs, bool is_full) {
            GR_UNROLL
            for (int n = 0; n < (int)(sizeof inputs / sizeof *inputs); n++) {
                // A warp's lanes diverge at the cache, and would otherwise stay apart.
                if (is_full && (Table::KIND != GR_SLOT_COUNT || !Table::HOLDS_ALL))
                    sync_warp();
                add(position + n, inputs[n]);
            }
        },
        [] {});
    adder.end(args);
}
