// This compiled walk reduces terms, along rows or down columns, with the running values and the
// merges of the other walks. It has no exact pass, which would take seconds to compile: it lists
// its unproved outputs for terms/exact_terms.cu.
#pragma once

#include "device/compiled/sweep.cuh"
#include "device/reducers/compiled_kinds.cuh"

template <class Formula>
GR_INLINE gr_recipe known_recipe(gr_recipe recipe) {
    constexpr gr_form FORM = Formula::FORM;
    recipe.finalizer[0] = (gr_finalizer)FORM.finalizer[0];
    recipe.finalizer[1] = (gr_finalizer)FORM.finalizer[1];
    recipe.x_type = (gr_type)FORM.x_type;
    recipe.y_type = (gr_type)FORM.y_type;
    recipe.result_type = (gr_type)FORM.result_type;
    recipe.relations = FORM.relations;
    return recipe;
}

// Running values read only these parts of the argument as they add. In this copy the compiler knows
// them, so it drops the other cases, and then the copy itself.
template <class Formula>
struct Known : gr_args {
    GR_METHOD explicit Known(const gr_args &args) {
        recipe = known_recipe<Formula>(args.recipe);
        slab.keys = gr_key_masks_for(&recipe);
    }
};

// One thread's running values of one output.
template <class Formula, class Kind>
struct Reader {
    using Word = typename Kind::Word;
    Kind running = {};
    uint32_t count = 0;

    // The terms are those of the pack that starts at `position`, or the `n`-th of it.
    GR_METHOD void add(const gr_fused_args &fused, uint32_t position, int n, const Inputs &inputs) {
        constexpr gr_form FORM = Formula::FORM;
        const gr_args &args = fused.reduction;
        const gr_kernel_space &reduced = args.slab.reduced;
        const bool keep =
            inputs.keep && !(FORM.skips_nan && gr_is_nan((gr_type)FORM.x_type, inputs.x));
        uint32_t rank = args.slab.first_rank + (position + n) * reduced.step[0][GR_POSITIONS];
        if constexpr (FORM.reduced_dims > 1)
            rank += divide(position, reduced.extent[0]) * reduced.step[1][GR_POSITIONS];
        const Word y = (Word)(Formula::HAS_SECOND ? inputs.y : args.slab.immediate);
        running.add(Known<Formula>(args), {(Word)inputs.x, y, keep, rank});
        count += keep;
    }

    // Two bounds merge in far fewer instructions than two enclosures do.
    template <int LANES>
    GR_METHOD void merge_bounds() {
        GR_UNROLL
        for (uint32_t distance = 1; distance < LANES; distance *= 2) {
            running.sum.lower =
                add_down(running.sum.lower, shuffle_words<2>(running.sum.lower, distance));
            running.sum.upper =
                add_up(running.sum.upper, shuffle_words<2>(running.sum.upper, distance));
            count += shuffle_xor(count, distance);
        }
    }

    GR_METHOD typename Kind::Total total(const gr_args &args, uint32_t output) const {
        if constexpr (Kind::RANKED)
            return running.total(args, output, count);
        else
            return running.total(Known<Formula>(args), output, count);
    }
};

// These round the usual totals with no call. They may leave any unproved.
template <class Formula, class Kind>
GR_INLINE gr_result round_quickly(const gr_args &args, const typename Kind::Total &total) {
    constexpr gr_form FORM = Formula::FORM;
    constexpr gr_traits TRAITS = Kind::Total::TRAITS;
    constexpr gr_type TYPE = (gr_type)FORM.result_type;
    constexpr gr_finalizer FINALIZER = (gr_finalizer)FORM.finalizer[0];
    const int32_t count = (int32_t)total.count;
    const Known<Formula> known(args);
    if constexpr (TRAITS.encloses && TRAITS.sums == 1)
        return gr_quick_sum(TYPE, FINALIZER,
                            FORM.has_initial ? gr_enclosure_with_initial(&known.recipe, total.value)
                                             : total.value,
                            count);
    else if constexpr (TRAITS.squares)
        return gr_quick_moments(TYPE, FINALIZER, total.value, count, args.recipe.ddof);
    else if constexpr (TRAITS.weighs || (TRAITS.selects && !TRAITS.finds_positions))
        return Kind::round_to_own_type(known, total);
    else
        return total.round(known_recipe<Formula>(args.recipe), FINALIZER);
}

GR_INLINE void list_for_exact_pass(const gr_args &args, uint32_t output) {
    const gr_partials &partials = args.partials;
    const uint32_t bunch =
        split_index() * ((args.slab.kept.size + GR_BUNCH - 1) / GR_BUNCH) + output / GR_BUNCH;
    if (atomic_or(&partials.masks[bunch], 1U << output % GR_BUNCH) == 0)
        partials.listed[atomic_add(partials.listed_count, 1U)] = bunch;
}

// Reads a short output again, with running values that prove more.
template <class Formula, class Kind>
GR_INLINE typename Kind::Total read_carefully(const gr_fused_args &fused, uint32_t output) {
    const Sources<Formula, 1> sources(fused.formula, {output}, Constant<1>{});
    Reader<Formula, Kind> reader;
    GR_NO_UNROLL
    for (uint32_t at = 0; at < Formula::FORM.length; at++)
        sources.template compute<1, 1, false>(
            at, 0, 0,
            [&](int, uint32_t, const auto &inputs, bool) { reader.add(fused, at, 0, inputs[0]); });
    return reader.total(fused.reduction, output);
}

// This is `finalize`, with only the ending that the kernel has.
template <class Formula, class Total>
GR_INLINE bool end_total(const gr_args &args, uint32_t output, const Total &total) {
    if constexpr (Formula::FORM.ending == GR_TO_RESULTS)
        return store_total(args, output, total);
    else
        return add_to_state(args, output, total);
}

template <class Formula, class Total>
GR_NOINLINE void end_in_full(const gr_fused_args &fused, uint32_t output, Total total) {
    constexpr gr_form FORM = Formula::FORM;
    const gr_args &args = fused.reduction;
    if (end_total<Formula>(args, output, total))
        return;
    if constexpr (FORM.length > 0 && KEEPS_BOUNDS<KindOf<Formula>>) {
        using Kind = typename Careful<KindOf<Formula>>::Kind;
        if (end_total<Formula>(args, output, read_carefully<Formula, Kind>(fused, output)))
            return;
    }
    list_for_exact_pass(args, output);
}

// Returns false if that leaves the output unproved.
template <class Formula, class Total>
GR_INLINE bool end_quickly(const gr_args &args, uint32_t output, const Total &total,
                           bool is_empty) {
    constexpr gr_form FORM = Formula::FORM;
    gr_result result = round_quickly<Formula, KindOf<Formula>>(args, total);
    // A mask leaves many short outputs empty, and a call for one holds up its whole warp.
    constexpr int FINALIZER = FORM.finalizer[0];
    constexpr bool DIVIDES =
        FINALIZER == GR_MEAN || FINALIZER == GR_VARIANCE || FINALIZER == GR_DEVIATION;
    if (Total::ENCLOSES && DIVIDES && is_empty)
        result = {gr_nan_bits((gr_type)FORM.result_type), true};
    const gr_kernel_space &kept = args.slab.kept;
    char *address = args.slab.operand[GR_OUT].data + output * kept.step[0][GR_OUT];
    if constexpr (FORM.kept_dims > 1)
        address += divide(output, kept.extent[0]) * kept.step[1][GR_OUT];
    const bool ends =
        result.proved && (Total::ENCLOSES || !is_empty) && !is_distrusted<Total>(args);
    if (ends)
        store_element(address, gr_type_size((gr_type)FORM.result_type), result.bits);
    return ends;
}

template <class Formula, class Total>
GR_INLINE void end_output(const gr_fused_args &fused, uint32_t output, const Total &total,
                          bool is_empty) {
    if constexpr (Formula::FORM.ending == GR_TO_PARTIALS)
        partial_total<Total>(fused.reduction.partials, output, split_index()) = total;
    else if constexpr (!Formula::FORM.rounds_quickly)
        end_in_full<Formula>(fused, output, total);
    else if (!end_quickly<Formula>(fused.reduction, output, total, is_empty))
        end_in_full<Formula>(fused, output, total);
}

// Bit j of `left` is the j-th output of the thread, as in `walk`.
template <class Formula, int COLUMNS>
GR_NOINLINE void end_again(const gr_fused_args &fused, uint32_t first, uint32_t left) {
    GR_NO_UNROLL
    for (uint32_t j = 0; left >> j != 0; j++) {
        const uint32_t output = first + j / COLUMNS * fused.spread.value * COLUMNS + j % COLUMNS;
        if (left >> j & 1 && output < fused.reduction.slab.kept.size)
            end_in_full<Formula>(fused, output,
                                 read_carefully<Formula, KindOf<Formula>>(fused, output));
    }
}

// A thread's slot says which outputs are its own: K packs of them, `spread` packs apart.
template <class Formula>
GR_INLINE void walk(const gr_fused_args &fused) {
    constexpr gr_form FORM = Formula::FORM;
    constexpr int K = FORM.outputs, COLUMNS = FORM.along_rows ? 1 : FORM.pack;
    constexpr int LANES = FORM.lanes, LENGTH = FORM.length;
    constexpr bool ALONG_ROWS = FORM.along_rows, ALONE = LENGTH > 0;
    using Kind = KindOf<Formula>;
    using Total = typename Kind::Total;
    constexpr bool MERGES_BOUNDS = KEEPS_BOUNDS<Kind> && ALONG_ROWS && LANES <= GR_WARP;
    const gr_args &args = fused.reduction;
    const gr_grid &grid = args.grid;

    const uint32_t members = ALONE ? 1 : ALONG_ROWS ? LANES : grid.threads_per_output;
    const uint32_t slots = ALONE ? GR_BLOCK : ALONG_ROWS ? GR_BLOCK / LANES : grid.lanes.value;
    const uint32_t member = ALONE        ? 0
                            : ALONG_ROWS ? thread_index() % LANES
                                         : divide(thread_index(), grid.lanes);
    const uint32_t slot = tile_index() * slots +
                          (ALONG_ROWS ? thread_index() / LANES : thread_index() - member * slots);
    const uint32_t spread = fused.spread.value * COLUMNS;
    const uint32_t first = slot * COLUMNS + divide(slot, fused.spread) * (K - 1) * spread;
    const bool works = first < args.slab.kept.size && member < members;
    // In the place of an output that does not exist, the thread computes its first again.
    uint32_t output[K];
    GR_UNROLL
    for (int k = 0; k < K; k++)
        output[k] = first + k * spread < args.slab.kept.size ? first + k * spread : first;

    let_next_kernel_start();
    Reader<Formula, Kind> reader[K * COLUMNS];
    if (works) {
        const Sources<Formula, K> sources(fused.formula, output, Constant<FORM.pack>{});
        sweep(
            sources, ALONE ? Range{0, LENGTH} : range_of_block(args),
            ALONE ? Turn{0, 1, 0, 1}
                  : Turn{member, members, split_index() * grid.split_turns, grid.turns},
            [&](int k, uint32_t position, const auto &inputs, bool) {
                GR_UNROLL
                for (int n = 0; n < (int)(sizeof inputs / sizeof *inputs); n++)
                    reader[ALONG_ROWS ? k : k * COLUMNS + n].add(fused, position,
                                                                 ALONG_ROWS ? n : 0, inputs[n]);
            },
            [&] {
                GR_UNROLL
                for (int j = 0; j < K * COLUMNS; j++)
                    reader[j].running.end_batch(args, Formula::FORM.items * Formula::FORM.pack);
            });
    } else if (ALONE) {
        return;
    }

    // Rounding moments in full takes so many registers that whatever waits across the call is
    // spilled. So the short outputs that need it are read again, after the others have ended.
    if constexpr (ALONE && FORM.rounds_quickly && Total::HAS_SHIFT) {
        uint32_t left = 0;
        GR_UNROLL
        for (int j = 0; j < K * COLUMNS; j++) {
            const Total total =
                reader[j].running.rough_total(Known<Formula>(args), reader[j].count);
            const uint32_t own = output[j / COLUMNS] + j % COLUMNS;
            left |= (uint32_t)!end_quickly<Formula>(args, own, total, total.count == 0) << j;
        }
        if (left != 0)
            end_again<Formula, COLUMNS>(fused, first, left);
        return;
    }
    GR_UNROLL
    for (int j = 0; j < K * COLUMNS; j++) {
        const uint32_t own = first + j / COLUMNS * spread + j % COLUMNS;
        if constexpr (MERGES_BOUNDS)
            reader[j].template merge_bounds<LANES>();
        Total total = reader[j].total(args, own);
        if constexpr (ALONG_ROWS && LANES > GR_WARP) {
            if (j > 0)
                sync_block(); // the last merge has been read
            merge_threads_of_output(args, total);
        } else if constexpr (ALONG_ROWS) {
            if constexpr (!MERGES_BOUNDS && LANES > 1)
                merge_lanes(total, LANES);
        } else if (members > 1) {
            total = merge_layers(total, member, members, slots);
        }
        // An extreme has no count, but one with an element in its first thread is not empty.
        if (works && member == 0 && own < args.slab.kept.size)
            end_output<Formula>(fused, own, total,
                                (Total::SUMS > 0 ? total.count : reader[j].count) == 0);
    }
    if (Total::ENCLOSES && FORM.ending == GR_TO_PARTIALS && split_index() == 0)
        for (uint32_t i = output_of_thread(); i < args.partials.words_to_clear;
             i += tile_count() * GR_BLOCK)
            args.partials.listed_count[i] = 0;
}
