#include "engine/operations.h"

#include "numeric/compare.h"

enum { UNEQUAL = GR_LESS | GR_GREATER | GR_UNORDERED };

#define COUNT(name, wanted) {name, "x", "y", GR_COUNT, {GR_TOTAL}, .relations = (wanted)}
#define AGAINST_ZERO(name, finish, wanted)                                                         \
    {name, "a", NULL, GR_COUNT, {finish}, .relations = (wanted)}
#define WITH_NAN_FORM(name, y_name, accumulator, finish, axes)                                     \
    {name, "a", y_name, accumulator, {finish}, axes, .skips_nan = false}, {                        \
        "nan" name, "a", y_name, accumulator, {finish}, axes, .skips_nan = true                    \
    }

#define BY_LABEL(name, accumulator, finish)                                                        \
    {name, "values", "labels", accumulator, {finish}, GR_LABELLED_AXIS, .skips_nan = false}, {     \
        "nan" name, "values", "labels", accumulator, {finish}, GR_LABELLED_AXIS, .skips_nan = true \
    }
#define BY_VALUE(name, x_name, rule)                                                               \
    {name, x_name, NULL, GR_COUNT, {GR_TOTAL}, .axes = (rule)}, {                                  \
        "weighted " name, "weights", x_name, GR_REAL_SUM, {GR_TOTAL}, .axes = (rule)               \
    }

const gr_operation gr_operations[] = {
    COUNT("count_leq", GR_LESS | GR_EQUAL),
    COUNT("count_lt", GR_LESS),
    COUNT("count_geq", GR_GREATER | GR_EQUAL),
    COUNT("count_gt", GR_GREATER),
    COUNT("count_eq", GR_EQUAL),
    COUNT("count_neq", UNEQUAL),
    AGAINST_ZERO("count_nonzero", GR_TOTAL, UNEQUAL),
    AGAINST_ZERO("any", GR_ANY, UNEQUAL),
    AGAINST_ZERO("all", GR_NONE, GR_EQUAL),
    WITH_NAN_FORM("sum", NULL, GR_REAL_SUM, GR_TOTAL, GR_GIVEN_AXES),
    WITH_NAN_FORM("mean", NULL, GR_REAL_SUM, GR_MEAN, GR_GIVEN_AXES),
    WITH_NAN_FORM("min", NULL, GR_EXTREMES, GR_LEAST, GR_GIVEN_AXES),
    WITH_NAN_FORM("max", NULL, GR_EXTREMES, GR_GREATEST, GR_GIVEN_AXES),
    WITH_NAN_FORM("argmin", NULL, GR_POSITION, GR_LEAST, GR_ONE_AXIS_OR_ALL),
    WITH_NAN_FORM("argmax", NULL, GR_POSITION, GR_GREATEST, GR_ONE_AXIS_OR_ALL),
    WITH_NAN_FORM("var", NULL, GR_MOMENTS, GR_VARIANCE, GR_GIVEN_AXES),
    WITH_NAN_FORM("std", NULL, GR_MOMENTS, GR_DEVIATION, GR_GIVEN_AXES),
    WITH_NAN_FORM("average", "weights", GR_PRODUCTS, GR_WEIGHTED_MEAN, GR_WEIGHTED_AXES),
    {"sum_columns", "a", NULL, GR_REAL_SUM, {GR_TOTAL}, .axes = GR_FIRST_OF_TWO_AXES},
    {"mean_vector", "field", NULL, GR_REAL_SUM, {GR_MEAN}, .axes = GR_ALL_BUT_LAST_AXIS},
    {"minmax", "a", NULL, GR_EXTREMES, {GR_LEAST, GR_GREATEST}, .axes = GR_GIVEN_AXES},
    {"mean_var", "a", NULL, GR_MOMENTS, {GR_MEAN, GR_VARIANCE}, .axes = GR_GIVEN_AXES},
    {"norm", "a", NULL, GR_MOMENTS, {GR_NORM}, .axes = GR_GIVEN_AXES},
    {"dot", "x", "y", GR_PRODUCTS, {GR_DOT}, .axes = GR_TWO_VECTORS},
    {"vecdot", "x", "y", GR_PRODUCTS, {GR_DOT}, .axes = GR_VECTORS_ALONG_AXIS},
    BY_LABEL("group_sum", GR_REAL_SUM, GR_TOTAL),
    BY_LABEL("group_mean", GR_REAL_SUM, GR_MEAN),
    BY_LABEL("group_var", GR_MOMENTS, GR_VARIANCE),
    BY_LABEL("group_std", GR_MOMENTS, GR_DEVIATION),
    BY_LABEL("group_min", GR_EXTREMES, GR_LEAST),
    BY_LABEL("group_max", GR_EXTREMES, GR_GREATEST),
    BY_LABEL("group_count", GR_COUNT, GR_TOTAL),
    BY_VALUE("bincount", "x", GR_COUNTED_VECTOR),
    BY_VALUE("histogram", "a", GR_BINNED_ARRAY),
};

const int gr_operation_count = sizeof gr_operations / sizeof *gr_operations;

const char *const gr_type_names[GR_TYPE_CODES] = {
    "bool",   "int8",    "uint8",    "int16",   "uint16",  "int32",     "uint32",     "int64",
    "uint64", "float16", "bfloat16", "float32", "float64", "complex64", "complex128",
};

const char *const gr_strategy_names[GR_STRATEGIES] = {"auto", "atomic", "thread", "shared", "tree"};

// The bytes of the narrowest float that NumPy lets stand for the type.
static int float_size(gr_type type) {
    return (int)gr_min(8, gr_is_real(type) ? gr_type_size(type) : 2 * gr_type_size(type));
}

// NumPy's common type, with integers widened as in a sum.
static gr_type sum_type(gr_type x, gr_type y) {
    if (!gr_is_real(x) && !gr_is_real(y)) {
        if (gr_is_signed_integer(x) || gr_is_signed_integer(y))
            return x == GR_UINT64 || y == GR_UINT64 ? GR_FLOAT64 : GR_INT64;
        return x == GR_BOOL && y == GR_BOOL ? GR_INT64 : GR_UINT64;
    }
    int64_t size = gr_max(float_size(x), float_size(y));
    if (size > 2 || (gr_is_real(x) && gr_is_real(y) && x != y))
        return size == 8 ? GR_FLOAT64 : GR_FLOAT32;
    return gr_is_real(x) ? x : y;
}

static gr_type result_type(const gr_operation *operation, gr_type x, gr_type y) {
    gr_finish finish = operation->finish[0];
    switch (operation->accumulator) {
    case GR_COUNT: return finish == GR_TOTAL ? GR_INT64 : GR_BOOL;
    case GR_POSITION: return GR_INT64;
    case GR_EXTREMES: return x;
    default:
        return finish == GR_TOTAL || finish == GR_DOT || gr_is_real(x) ? sum_type(x, y)
                                                                       : GR_FLOAT64;
    }
}

gr_recipe gr_default_recipe(const gr_operation *operation, gr_type x_type, gr_type y_type) {
    bool whole = operation->accumulator == GR_REAL_SUM && !gr_is_real(x_type);
    return (gr_recipe){.accumulator = whole ? GR_INTEGER_SUM : operation->accumulator,
                       .finish = {operation->finish[0], operation->finish[1]},
                       .x_type = x_type,
                       .y_type = y_type,
                       .result_type = result_type(operation, x_type, y_type),
                       .relations = operation->relations,
                       .skips_nan = operation->skips_nan && gr_is_real(x_type)};
}
