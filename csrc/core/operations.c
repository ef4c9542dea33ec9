#include "core/operations.h"

#include "acc/compare.h"

const gr_operation gr_operations[] = {
    {"count_leq", "x", "y", GR_GIVEN_AXES, GR_TOTAL, GR_LESS | GR_EQUAL},
    {"sum", "a", NULL, GR_GIVEN_AXES, GR_TOTAL, 0},
    {"mean", "a", NULL, GR_GIVEN_AXES, GR_MEAN, 0},
    {"sum_columns", "a", NULL, GR_FIRST_OF_TWO_AXES, GR_TOTAL, 0},
    {"mean_vector", "field", NULL, GR_ALL_BUT_LAST_AXIS, GR_MEAN, 0},
};

const int gr_operation_count = sizeof gr_operations / sizeof *gr_operations;

const char *const gr_type_names[GR_TYPES] = {
    "bool",  "int8",   "uint8",   "int16",    "uint16",  "int32",   "uint32",
    "int64", "uint64", "float16", "bfloat16", "float32", "float64",
};

const char *const gr_strategy_names[GR_STRATEGIES] = {"auto", "atomic", "thread", "shared", "tree"};

gr_recipe gr_default_recipe(const gr_operation *operation, gr_type x_type, gr_type y_type) {
    gr_recipe recipe = {.finish = operation->finish,
                        .x_type = x_type,
                        .y_type = y_type,
                        .relations = operation->relations};
    if (operation->relations != 0) {
        recipe.accumulator = GR_COUNT;
        recipe.result_type = GR_INT64;
    } else if (gr_is_real(x_type)) {
        recipe.accumulator = GR_REAL_SUM;
        recipe.result_type = x_type;
    } else {
        bool is_signed = x_type == GR_BOOL || gr_is_signed_integer(x_type);
        recipe.accumulator = GR_WHOLE_SUM;
        recipe.result_type = operation->finish == GR_MEAN ? GR_FLOAT64
                             : is_signed                  ? GR_INT64
                                                          : GR_UINT64;
    }
    return recipe;
}
