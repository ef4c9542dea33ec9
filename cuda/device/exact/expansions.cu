// These kernels work on expansions (reducers/expansions.h), with one thread for each output.
#include "device/walk/merge.cuh"

namespace {

constexpr int BATCH = 4; // elements that a thread asks for before it uses any

// The operand is the row of heads of `sums`.
GR_INLINE int64_t number_in(const gr_args &args, int operand, const gr_expansions &sums,
                            uint32_t output) {
    return reinterpret_cast<const double *>(origin_of(args, operand, output)) - sums.levels;
}

// Visits the bits of each element that is not left out.
template <class Visit>
GR_INLINE void for_each_element(const gr_args &args, uint32_t output, Visit visit) {
    const Origin origin = origin_for(args, output);
    const uint32_t length = args.slab.reduced.size;
    GR_NO_UNROLL
    for (uint32_t first = 0; first < length; first += BATCH) {
        const Scattered<BATCH> items(origin, first, 1, length);
        const char *address[BATCH];
        uint64_t bits[BATCH];
        items.find<true>(args, GR_VALUES, address);
        load_any(args.slab.operand[GR_VALUES], address, bits);
        uint32_t kept = (1U << least<uint32_t>(length - first, BATCH)) - 1;
        GR_NO_UNROLL
        for (int mask = GR_FIRST_LISTED; mask < args.slab.operands; mask++) {
            items.find<false>(args, mask, address);
            GR_UNROLL
            for (int i = 0; i < BATCH; i++)
                if ((load_element<uint8_t>(address[i]) != 0) == args.slab.operand[mask].is_missing)
                    kept &= ~(1U << i);
        }
        GR_NO_UNROLL
        for (; kept != 0; kept >>= 1) {
            if ((kept & 1) && !(args.recipe.skips_nan && gr_is_nan(args.recipe.x_type, bits[0])))
                visit(bits[0]);
            GR_UNROLL
            for (int i = 1; i < BATCH; i++)
                bits[i - 1] = bits[i];
        }
    }
}

// Each case leaves out the arithmetic of the levels that it lacks.
GR_INLINE void add(gr_expansion &sum, int levels, gr_expansion_kind kind, double x) {
    if (levels == 1)
        sum = gr_expansion_add(sum, 1, kind, x);
    else if (levels == 2)
        sum = gr_expansion_add(sum, 2, kind, x);
    else if (levels == 3)
        sum = gr_expansion_add(sum, 3, kind, x);
    else
        sum = gr_expansion_add(sum, GR_MOST_LEVELS, kind, x);
}

// These are all the sums of one output.
struct Sums {
    gr_expansion sum = {}, squares = {};
    int64_t count;

    GR_METHOD Sums(const gr_expansion_job &job, const gr_expansions &from, int64_t number)
        : count(gr_count_in(&from, number)) {
        if (!from.levels)
            return;
        const double *head = from.levels + number;
        sum = gr_load_expansion(head, job.outputs, job.levels.sum);
        squares =
            gr_load_expansion(head + job.levels.sum * job.outputs, job.outputs, job.levels.squares);
    }

    GR_METHOD void store(const gr_expansion_job &job, int64_t number, bool is_outgrown) const {
        double *head = job.after.levels + number;
        gr_store_expansion(head, job.outputs, job.levels.sum, sum);
        gr_store_expansion(head + job.levels.sum * job.outputs, job.outputs, job.levels.squares,
                           squares);
        if (job.after.counts)
            job.after.counts[number] = count;
        if (is_outgrown || sum.lost + squares.lost != 0) {
            gr_mark_outgrown(&job, number);
            atomic_add(job.marked, 1);
        }
    }
};

GR_INLINE gr_enclosure enclosure_of(gr_expansion a) {
    return gr_enclosure_add(gr_enclosure_add(gr_enclosure_of(a.head, a.tail, 0), a.third),
                            a.fourth);
}

} // namespace

GR_KERNEL(gr_add_to_expansions, 4) {
    const gr_expansion_job &job = args.expansions.job;
    const uint32_t output = output_of_thread();
    if (output >= args.slab.kept.size)
        return;
    const int64_t number = number_in(args, GR_OUT, job.after, output);
    Sums all(job, job.before, number);
    for_each_element(args, output, [&](uint64_t bits) {
        const double x = gr_double_of_element(args.recipe.x_type, bits);
        all.count++;
        add(all.sum, job.levels.sum, GR_EXPAND_VALUES, x);
        if (job.levels.squares > 0 && job.levels.squaring == GR_EXPAND_SQUARES)
            add(all.squares, job.levels.squares, GR_EXPAND_SQUARES, x);
        else if (job.levels.squares > 0)
            add(all.squares, job.levels.squares, GR_EXPAND_LONG_SQUARES, x);
    });
    // An integer that no double holds was converted to NaN.
    all.store(job, number, !gr_trusts_nan(&args.recipe) && all.sum.head != all.sum.head);
}

GR_KERNEL(gr_merge_expansions, 4) {
    const gr_expansion_job &job = args.expansions.job;
    const uint32_t output = output_of_thread();
    if (output >= args.slab.kept.size)
        return;
    const int64_t number = number_in(args, GR_OUT, job.after, output);
    Sums all(job, job.before, number);
    all.count += gr_count_in(&job.more, number);
    const double *level = job.more.levels + number;
    GR_NO_UNROLL
    for (int k = 0; k < job.levels.sum; k++, level += job.outputs)
        add(all.sum, job.levels.sum, GR_EXPAND_VALUES, *level);
    GR_NO_UNROLL
    for (int k = 0; k < job.levels.squares; k++, level += job.outputs)
        add(all.squares, job.levels.squares, GR_EXPAND_VALUES, *level);
    all.store(job, number, gr_state_in(&job, &job.more, number) != nullptr);
}

// This is the second pass of both of those.
GR_KERNEL(gr_outgrow_expansions, 4) {
    const gr_expansion_job &job = args.expansions.job;
    const uint32_t output = output_of_thread();
    if (output >= args.slab.kept.size)
        return;
    const int64_t number = number_in(args, GR_OUT, job.after, output);
    if (!gr_is_outgrown(&job, number))
        return;
    uint64_t *slots = reinterpret_cast<uint64_t *>(job.after.slots);
    if (slots && slots[number] == 0)
        slots[number] = atomic_fetch_add(&slots[job.outputs], 1) + 1;
    int64_t *state = gr_state_in(&job, &job.after, number);
    gr_outgrow(&args.recipe, &job, number, state);
    if (!job.more.levels)
        for_each_element(args, output, [&](uint64_t bits) {
            gr_add_element_to_state(&args.recipe, args.recipe.x_type, bits, state);
        });
}

GR_KERNEL(gr_widen_expansions, 4) {
    const gr_expansion_job &job = args.expansions.job;
    const uint32_t output = output_of_thread();
    if (output < args.slab.kept.size)
        gr_widen(&args.recipe, &job, &job.before, number_in(args, GR_VALUES, job.before, output),
                 reinterpret_cast<int64_t *>(origin_of(args, GR_OUT, output)));
}

// A state on the stack would have the driver reserve one for every thread that the GPU can hold. So
// each thread has a state in scratch, and takes many outputs.
GR_KERNEL(gr_round_expansions, 2) {
    const gr_expansion_job &job = args.expansions.job;
    int64_t *state = args.expansions.states + (size_t)output_of_thread() * args.recipe.state_words;
    GR_NO_UNROLL
    for (uint32_t output = output_of_thread(); output < args.slab.kept.size;
         output += tile_count() * GR_BLOCK) {
        const int64_t number = number_in(args, GR_VALUES, job.before, output);
        const Sums all(job, job.before, number);
        const gr_moments_total total = {enclosure_of(all.sum), enclosure_of(all.squares), 0};
        const bool encloses = gr_can_enclose(&args.recipe, &job, number);
        store_results<GR_MOST_RESULTS>(args, output, [&](gr_finalizer finalizer) {
            gr_result found = {0, false};
            if (encloses && gr_needs_squares(finalizer))
                found = gr_quick_moments(args.recipe.result_type, finalizer, total,
                                         (double)all.count, args.recipe.ddof);
            if (encloses && !found.proved)
                found = gr_round_enclosed(&args.recipe, finalizer, total, (int32_t)all.count);
            if (!found.proved)
                found = {gr_round_widened(&args.recipe, finalizer, &job, number, state), true};
            return found;
        });
    }
}
