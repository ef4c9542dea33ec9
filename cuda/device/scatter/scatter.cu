// These kernels clear a table of slots (reducers/scatter.h), add the elements to it, and round it.
#include "device/scatter/adding.cuh"

GR_INLINE bool is_in_use(const gr_scatter_progress *progress, int level) {
    return level == GR_HEAD || (progress->levels_in_use >> level & 1) != 0;
}

// The host can go on once this is done, and few labels then stay in the cache for their use.
GR_INLINE void check_labels(const gr_args &args) {
    const gr_grouping &spec = args.groups.spec;
    const gr_kernel_operand &labels = args.slab.operand[GR_LABELS];
    const uint32_t rows = args.slab.reduced.size;
    bool has_bad_label = false;
    for (uint32_t first = tile_index() * ITEMS * GR_BLOCK + thread_index(); first < rows;
         first += tile_count() * ITEMS * GR_BLOCK) {
        const char *address[ITEMS];
        uint64_t bits[ITEMS];
        for (int i = 0; i < ITEMS; i++)
            address[i] = labels.data + least(first + i * GR_BLOCK, rows - 1) *
                                           args.slab.reduced.step[0][GR_LABELS];
        load_any(labels, address, bits);
        for (const uint64_t label : bits)
            has_bad_label |=
                (uint64_t)gr_integer_value(spec.label_type, label) >= (uint64_t)spec.size;
    }
    if (any_in_block(has_bad_label) && thread_index() == 0)
        *args.groups.table.flag = 1;
}

// A level that the pass before left untouched is still clear. The heads go last, to stay in the
// cache.
GR_KERNEL_OF(gr_scatter_args, gr_clear_scatter, 4) {
    struct alignas(16) Pair {
        double word[2];
    };
    wait_for_earlier_kernel();
    let_next_kernel_start();
    if (output_of_thread() == 0)
        *args.progress = {0, args.earlier ? args.earlier->has_bad_label : 0, 0, 0, 0};
    for (int word = args.format.words - 1; word >= 0; word--) {
        const int level = word % GR_SLOT_LEVELS;
        if (args.earlier && !is_in_use(args.earlier, level) && args.earlier->unproved == 0)
            continue;
        for (uint32_t i = output_of_thread(); i < args.plane / 2; i += tile_count() * GR_BLOCK)
            reinterpret_cast<Pair *>(plane_of(args, word))[i] = {};
    }
    if (args.checks_early && args.reduction.groups.spec.raises)
        check_labels(args.reduction);
}

#define SCATTER_KERNELS(name, ...)                                                                 \
    GR_KERNEL_WITH(GR_WIDE_BLOCK, gr_scatter_args, gr_scatter_values_##name, 1) {                  \
        scatter<false, __VA_ARGS__>(args);                                                         \
    }                                                                                              \
    GR_KERNEL_WITH(GR_WIDE_BLOCK, gr_scatter_args, gr_scatter_products_##name, 1) {                \
        scatter<true, __VA_ARGS__>(args);                                                          \
    }

SCATTER_KERNELS(float32, DenseVectors<GR_FLOAT32, uint32_t>)
SCATTER_KERNELS(float64, DenseVectors<GR_FLOAT64, uint64_t>)
SCATTER_KERNELS(any, AnyArrays<>)

GR_INLINE gr_enclosure sum_in_slot(const gr_scatter_args &args, const gr_scatter_progress &progress,
                                   int sum, uint32_t slot) {
    double level[GR_SLOT_LEVELS];
    GR_UNROLL
    for (int k = 0; k < GR_SLOT_LEVELS; k++)
        level[k] = is_in_use(&progress, k) ? plane_of(args, sum * GR_SLOT_LEVELS + k)[slot] : 0;
    return {level[GR_HEAD], level[GR_TAIL], level[GR_ERROR_BOUND]};
}

GR_INLINE int32_t count_of_slot(const gr_scatter_args &args, uint32_t slot) {
    const int64_t *counts = reinterpret_cast<int64_t *>(plane_of(args, args.format.words - 1));
    return args.format.counts ? (int32_t)counts[slot] : 1;
}

GR_INLINE void end_slot(const gr_scatter_args &args, uint32_t slot, char *cell, gr_result result) {
    if (result.proved)
        store_element(cell, args.reduction.slab.operand[GR_OUT].size, result.bits);
    else
        plane_of(args, GR_ERROR_BOUND)[slot] =
            gr_mark_of_unproved(atomic_add(&args.progress->unproved, 1U));
}

// Nothing is written after a bad label.
template <int COUNT, class Round>
GR_INLINE void round_slots(const gr_scatter_args &args, Round round) {
    wait_for_earlier_kernel();
    let_next_kernel_start();
    const gr_scatter_progress progress = {args.progress->levels_in_use,
                                          args.progress->has_bad_label};
    GR_NO_UNROLL
    for (uint32_t first = tile_index() * COUNT * GR_BLOCK + thread_index();
         first < args.slots && !progress.has_bad_label; first += tile_count() * COUNT * GR_BLOCK) {
        gr_enclosure sum[COUNT];
        int32_t count[COUNT];
        char *cell[COUNT];
        uint64_t initial[COUNT];
        GR_UNROLL
        for (int i = 0; i < COUNT; i++) {
            const uint32_t slot = first + i * GR_BLOCK < args.slots ? first + i * GR_BLOCK : first;
            sum[i] = sum_in_slot(args, progress, 0, slot);
            count[i] = count_of_slot(args, slot);
            cell[i] = cell_of_slot(args, slot);
            initial[i] = initial_at(args.reduction, cell[i]);
        }
        GR_UNROLL
        for (int i = 0; i < COUNT; i++)
            if (const uint32_t slot = first + i * GR_BLOCK; slot < args.slots)
                end_slot(args, slot, cell[i], round(progress, slot, sum[i], count[i], initial[i]));
    }
}

GR_KERNEL_OF(gr_scatter_args, gr_round_scattered_one, 3) {
    const gr_recipe &recipe = args.reduction.recipe;
    round_slots<ITEMS>(
        args, [&](auto &, uint32_t, gr_enclosure sum, int32_t count, uint64_t initial) {
            return gr_round_scattered_sum(&recipe, recipe.result_type, sum, count, initial);
        });
}

GR_KERNEL_OF(gr_scatter_args, gr_round_scattered_two, 3) {
    round_slots<1>(args, [&](const gr_scatter_progress &progress, uint32_t slot, gr_enclosure first,
                             int32_t count, uint64_t) {
        return gr_round_scattered_sums(&args.reduction.recipe, first,
                                       sum_in_slot(args, progress, 1, slot), count);
    });
}
