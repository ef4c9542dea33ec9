// Runs the exact pass on the CPU. Every element is cut into terms (numeric/limbs.h), which are
// added to the state of its output.
#include "cpu/exact/pass.h"

#include <stdatomic.h>

#include "base/bytes.h"
#include "reducers/state.h"

static atomic_llong exact_outputs;

void gr_count_exact_outputs(int64_t count) {
    atomic_fetch_add(&exact_outputs, count);
}

int64_t gr_cpu_exact_outputs(void) {
    return atomic_load(&exact_outputs);
}

// The outputs of a block that take the pass together.
typedef struct {
    gr_output_block *block;
    int first, outputs;
    int64_t pitch; // from one state to the next
} window;

// One lane's elements of one operand.
typedef struct {
    const char *first;
    int64_t stride;
    gr_type type;
} elements;

static elements elements_of(const gr_tile *tile, const char *data, int64_t pitch, gr_type type,
                            int lane) {
    int64_t size = gr_type_size(type);
    return (elements){data + lane * (tile->by_rows ? pitch : size), tile->by_rows ? size : pitch,
                      type};
}

GR_INLINE uint64_t element_at(elements all, gr_type type, int i) {
    return gr_load_bits(all.first + i * all.stride, gr_type_size(type));
}

GR_INLINE void add_term(int64_t *state, gr_term term) {
    for (int digit = 0; digit < GR_TERM_DIGITS; digit++)
        state[term.word + digit] += term.digit[digit];
}

GR_INLINE void add_values(int64_t *state, gr_sum_layout layout, elements x, gr_type type,
                          int count) {
    for (int i = 0; i < count; i++)
        add_term(state, gr_term_of_double(gr_real_value(type, element_at(x, type, i)), layout));
}

static void add_products(const gr_recipe *recipe, int64_t *state, elements x, elements y,
                         int count) {
    const gr_sum_layout first = recipe->sum[0];
    const gr_sum_layout second = recipe->sum[1];
    for (int i = 0; i < count; i++) {
        gr_factor factor = gr_factor_of(y.type, element_at(y, y.type, i));
        gr_term_pair product =
            gr_terms_of_product(gr_factor_of(x.type, element_at(x, x.type, i)), factor, second);
        add_term(state, gr_term_of_factor(factor, first));
        add_term(state, product.term[0]);
        add_term(state, product.term[1]);
    }
}

static void add_tile(void *context, const gr_tile *tile, const gr_tile *kept) {
    (void)kept; // masked elements are zeros by now, and the first pass has counted the others
    const window *self = context;
    const gr_recipe *recipe = tile->recipe;
    gr_workspace *space = gr_workspace_of(self->block);
    const int count = gr_tile_steps(tile);
    for (int lane = 0; lane < gr_tile_lanes(tile); lane++) {
        int output = lane % self->outputs;
        if (space->settled[self->first + output])
            continue;
        int64_t *state = space->states + output * self->pitch;
        elements x = elements_of(tile, tile->x, tile->x_pitch, tile->x_type, lane);
        if (recipe->traits.weighs)
            add_products(recipe, state, x,
                         elements_of(tile, tile->y, tile->y_pitch, tile->y_type, lane), count);
        else if (recipe->traits.squares)
            add_products(recipe, state, x, x, count);
        else if (x.type == GR_FLOAT32)
            add_values(state, recipe->sum[0], x, GR_FLOAT32, count);
        else
            add_values(state, recipe->sum[0], x, GR_FLOAT64, count);
    }
}

static void finalize(gr_output_block *block, int lane, int64_t *state) {
    const gr_job *job = block->sweep.job;
    const gr_recipe *recipe = &job->recipe;
    state[GR_COUNT_WORD] = gr_workspace_of(block)->lanes.count[lane];
    if (job->task == GR_REDUCE) {
        for (int i = 0; i < gr_result_count(recipe); i++)
            gr_store_bits(gr_output_address(block, GR_OUT + i, lane),
                          gr_type_size(recipe->result_type),
                          gr_round_state(recipe, recipe->finalizer[i], state));
    } else {
        pthread_mutex_lock(block->options.state_lock);
        gr_merge_state(recipe, (int64_t *)gr_output_address(block, GR_OUT, lane), state);
        pthread_mutex_unlock(block->options.state_lock);
    }
}

static void sum_window(window *part) {
    gr_output_block *block = part->block;
    gr_workspace *space = gr_workspace_of(block);
    int64_t origin[GR_MOST_OPERANDS];
    for (int operand = 0; operand < GR_MOST_OPERANDS; operand++)
        origin[operand] =
            block->origin[operand] + part->first * block->sweep.job->kept.dim[0].stride[operand];
    for (int i = 0; i < part->outputs; i++)
        if (!space->settled[part->first + i])
            memset(space->states + i * part->pitch, 0, (size_t)part->pitch * sizeof *space->states);
    gr_sweep_outputs(&block->sweep, origin, part->outputs, add_tile, part);
    int count = 0;
    for (int i = 0; i < part->outputs; i++) {
        if (!space->settled[part->first + i]) {
            finalize(block, part->first + i, space->states + i * part->pitch);
            count++;
        }
    }
    gr_count_exact_outputs(count);
}

void gr_exact_pass(gr_output_block *block) {
    int64_t pitch = block->sweep.job->recipe.state_words + GR_STATE_PADDING;
    gr_tiler_choose_types(&block->sweep.tiler, true);
    for (int first = 0; first < block->outputs; first += GR_EXACT_LANES) {
        window part = {block, first, (int)gr_min(GR_EXACT_LANES, block->outputs - first), pitch};
        if (memchr(gr_workspace_of(block)->settled + first, 0, (size_t)part.outputs))
            sum_window(&part);
    }
    gr_tiler_choose_types(&block->sweep.tiler, false);
}
