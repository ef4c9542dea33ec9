// Comparing two types exactly is slow, so a comparison with one value is rewritten into one with
// the nearest value of the array's own type.
#include "plan/plan.h"

#include "base/bytes.h"
#include "numeric/compare.h"
#include "numeric/float_mode.h"

static int64_t operand_elements(const gr_job *job, int operand) {
    int64_t size = 1;
    for (int d = 0; d < gr_dim_count(job); d++)
        size *= gr_dim_at(job, d)->stride[operand] != 0 ? gr_dim_at(job, d)->extent : 1;
    return size;
}

static void swap_operands(gr_job *job) {
    gr_operand x = job->operand[GR_VALUES];
    job->operand[GR_VALUES] = job->operand[GR_COMPARED];
    job->operand[GR_COMPARED] = x;
    for (int d = 0; d < gr_dim_count(job); d++) {
        int64_t *stride = gr_dim_at(job, d)->stride;
        int64_t x_stride = stride[GR_VALUES];
        stride[GR_VALUES] = stride[GR_COMPARED];
        stride[GR_COMPARED] = x_stride;
    }

    gr_recipe before = job->recipe;
    job->recipe.x_type = before.y_type;
    job->recipe.y_type = before.x_type;
    job->recipe.relations = (before.relations & (GR_EQUAL | GR_UNORDERED)) |
                            (before.relations & GR_LESS ? GR_GREATER : 0) |
                            (before.relations & GR_GREATER ? GR_LESS : 0);
}

// A value of the integer `type` with no other between it and the given one.
static uint64_t neighbouring_integer(gr_type type, gr_type given_type, uint64_t given) {
    uint64_t ones = type == GR_BOOL ? 1 : gr_sign_bit(type) | (gr_sign_bit(type) - 1);
    uint64_t lowest = gr_is_signed_integer(type) ? gr_sign_bit(type) : 0;
    uint64_t highest = ones ^ lowest;
    if (gr_relation(type, lowest, given_type, given) != GR_LESS)
        return lowest;
    if (gr_relation(type, highest, given_type, given) != GR_GREATER)
        return highest;
    if (!gr_is_real(given_type))
        return (uint64_t)gr_integer_value(given_type, given) & ones;
    double value = gr_real_value(given_type, given);
    return (value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value) & ones;
}

static void make_immediate(gr_job *job) {
    gr_recipe *recipe = &job->recipe;
    const gr_operand *y = &job->operand[GR_COMPARED];
    uint64_t given = gr_load_bits(y->data, y->size);
    if (y->swapped)
        given = gr_swap_bytes(given, y->size);

    gr_type type = recipe->x_type;
    uint64_t near = gr_is_real(type)
                        ? gr_round_double_to(type, gr_pair_of_element(recipe->y_type, given).high)
                        : neighbouring_integer(type, recipe->y_type, given);
    // An x equal to `near` stands to the given value as `near` does. Any other x stands to both
    // alike, unless the value is NaN.
    int relation = gr_relation(type, near, recipe->y_type, given);
    int affected = relation == GR_UNORDERED ? GR_LESS | GR_EQUAL | GR_GREATER : GR_EQUAL;
    recipe->relations =
        recipe->relations & relation ? recipe->relations | affected : recipe->relations & ~affected;
    recipe->y_type = type;
    job->immediate = near;
    job->operand[GR_COMPARED] = (gr_operand){.place = GR_IMMEDIATE, .size = gr_type_size(type)};
}

static bool is_one_host_value(const gr_job *job, int operand) {
    return job->operand[operand].place == GR_ON_HOST && operand_elements(job, operand) == 1;
}

void gr_simplify_comparison(gr_job *job) {
    if (job->operand[GR_COMPARED].place == GR_IMMEDIATE || gr_space_size(&job->kept) == 0 ||
        gr_space_size(&job->reduced) == 0)
        return;
    if (is_one_host_value(job, GR_VALUES) ||
        operand_elements(job, GR_VALUES) < operand_elements(job, GR_COMPARED))
        swap_operands(job);
    if (is_one_host_value(job, GR_COMPARED)) {
        gr_float_mode callers;
        gr_enter_float_mode(&callers);
        make_immediate(job);
        gr_restore_float_mode(&callers);
    }
}
