// This is the table of operations, with NumPy's rules for the type of each one's result.
#include "engine/operations.h"

#include "reducers/complex.h"
#include "reducers/state.h"

enum { UNEQUAL = GR_LESS | GR_GREATER | GR_UNORDERED };

// The arguments that an operation takes.
// clang-format off
#define ONE(name) {{name, GR_VALUES}}
#define TWO(first, second, role) {{first, GR_VALUES}, {second, role}}
#define ONLY_LABELS(name) {{name, GR_LABELS}}
#define LABELLED_AND_WEIGHTED {{"values", GR_VALUES}, {"labels", GR_LABELS}, {"weights", GR_WEIGHTS}}
// clang-format on

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are initialisers
#define COUNT(name, wanted)                                                                        \
    {name, {"count"}, TWO("x", "y", GR_COMPARED), GR_COUNT, {GR_TOTAL}, .relations = wanted}
#define AGAINST_ZERO(name, finalizer, wanted)                                                      \
    {name,                                                                                         \
     {"count"},                                                                                    \
     ONE("a"),                                                                                     \
     GR_COUNT,                                                                                     \
     {finalizer},                                                                                  \
     .relations = wanted,                                                                          \
     .parts = GR_PARTS_COMPUTED}
#define SUM(name, statistic, argument, finalizer, rule)                                            \
    COMPLEX_WITH_NAN_FORM(name, GR_PARTS_APART, {statistic}, ONE(argument), GR_REAL_SUM,           \
                          {finalizer}, rule)
// The form that skips NaNs is the next row, where gr_nan_form looks for it.
#define WITH_NAN_FORM(name, ...)                                                                   \
    {name, __VA_ARGS__, .skips_nan = false}, {                                                     \
        "nan" name, __VA_ARGS__, .skips_nan = true                                                 \
    }
// A complex number is NaN if either part is, which no loop over one part can see.
#define COMPLEX_WITH_NAN_FORM(name, rule, ...)                                                     \
    {name, __VA_ARGS__, .parts = rule}, {                                                          \
        "nan" name, __VA_ARGS__, .skips_nan = true, .parts = GR_PARTS_COMPUTED                     \
    }
#define QUANTILES(method, finalizer)                                                               \
    WITH_NAN_FORM("quantile " method, {"quantile " method}, ONE("a"), GR_EXTREMES, {finalizer},    \
                  GR_GIVEN_AXES, .task = GR_SELECT),                                               \
        WITH_NAN_FORM("group_quantile " method, {"quantile " method},                              \
                      TWO("values", "labels", GR_LABELS), GR_EXTREMES, {finalizer},                \
                      GR_LABELLED_AXIS, .task = GR_SELECT)
#define ROLLING(statistic, reducer, finalizer)                                                     \
    WITH_NAN_FORM("rolling_" statistic, {statistic}, ONE("a"), reducer, {finalizer},               \
                  GR_ONE_AXIS_OR_ALL, .task = GR_ROLL)
#define SUM_BY_LABEL(statistic, finalizer)                                                         \
    COMPLEX_WITH_NAN_FORM("group_" statistic, GR_PARTS_APART, {statistic},                         \
                          TWO("values", "labels", GR_LABELS), GR_REAL_SUM, {finalizer},            \
                          GR_LABELLED_AXIS)
#define BY_LABEL(statistic, reducer, finalizer)                                                    \
    WITH_NAN_FORM("group_" statistic, {statistic}, TWO("values", "labels", GR_LABELS), reducer,    \
                  {finalizer}, GR_LABELLED_AXIS)
#define WEIGHTED_BY_LABEL(name, statistic, finalizer)                                              \
    COMPLEX_WITH_NAN_FORM(name " with weights", GR_PARTS_APART, {statistic},                       \
                          LABELLED_AND_WEIGHTED, GR_PRODUCTS, {finalizer}, GR_LABELLED_AXIS)
// The weights of a histogram are the values that it sums.
#define BY_VALUE(name, binned, rule)                                                               \
    {name, {"count"}, ONLY_LABELS(binned), GR_COUNT, {GR_TOTAL}, .axes = rule}, {                  \
        "weighted " name, {"sum"}, TWO("weights", binned, GR_LABELS), GR_REAL_SUM, {GR_TOTAL},     \
            .axes = rule                                                                           \
    }
// NOLINTEND(bugprone-macro-parentheses)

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
    SUM("sum", "sum", "a", GR_TOTAL, GR_GIVEN_AXES),
    SUM("mean", "mean", "a", GR_MEAN, GR_GIVEN_AXES),
    SUM("sum_columns", "sum", "a", GR_TOTAL, GR_FIRST_OF_TWO_AXES),
    SUM("mean_vector", "mean", "field", GR_MEAN, GR_ALL_BUT_LAST_AXIS),
    WITH_NAN_FORM("min", {"min"}, ONE("a"), GR_EXTREMES, {GR_LEAST}, GR_GIVEN_AXES),
    WITH_NAN_FORM("max", {"max"}, ONE("a"), GR_EXTREMES, {GR_GREATEST}, GR_GIVEN_AXES),
    WITH_NAN_FORM("argmin", {"argmin"}, ONE("a"), GR_POSITION, {GR_LEAST}, GR_ONE_AXIS_OR_ALL),
    WITH_NAN_FORM("argmax", {"argmax"}, ONE("a"), GR_POSITION, {GR_GREATEST}, GR_ONE_AXIS_OR_ALL),
    COMPLEX_WITH_NAN_FORM("var", GR_PARTS_JOINED, {"var"}, ONE("a"), GR_MOMENTS, {GR_VARIANCE},
                          GR_GIVEN_AXES),
    COMPLEX_WITH_NAN_FORM("std", GR_PARTS_JOINED, {"std"}, ONE("a"), GR_MOMENTS, {GR_DEVIATION},
                          GR_GIVEN_AXES),
    WITH_NAN_FORM("average", {"weighted mean"}, TWO("a", "weights", GR_WEIGHTS), GR_PRODUCTS,
                  {GR_WEIGHTED_MEAN}, GR_WEIGHTED_AXES),
    WITH_NAN_FORM("minmax", {"min", "max"}, ONE("a"), GR_EXTREMES, {GR_LEAST, GR_GREATEST},
                  GR_GIVEN_AXES),
    WITH_NAN_FORM("mean_var", {"mean", "var"}, ONE("a"), GR_MOMENTS, {GR_MEAN, GR_VARIANCE},
                  GR_GIVEN_AXES),
    COMPLEX_WITH_NAN_FORM("norm", GR_PARTS_TOGETHER, {"norm"}, ONE("a"), GR_MOMENTS, {GR_NORM},
                          GR_GIVEN_AXES),
    {"dot",
     {"dot"},
     TWO("x", "y", GR_WEIGHTS),
     GR_PRODUCTS,
     {GR_DOT},
     .axes = GR_TWO_VECTORS,
     .parts = GR_PARTS_JOINED},
    {"vecdot",
     {"dot"},
     TWO("x", "y", GR_WEIGHTS),
     GR_PRODUCTS,
     {GR_DOT},
     .axes = GR_VECTORS_ALONG_AXIS,
     .parts = GR_PARTS_JOINED,
     .conjugates = true},
    SUM_BY_LABEL("sum", GR_TOTAL),
    SUM_BY_LABEL("mean", GR_MEAN),
    BY_LABEL("var", GR_MOMENTS, GR_VARIANCE),
    BY_LABEL("std", GR_MOMENTS, GR_DEVIATION),
    BY_LABEL("min", GR_EXTREMES, GR_LEAST),
    BY_LABEL("max", GR_EXTREMES, GR_GREATEST),
    BY_LABEL("count", GR_COUNT, GR_TOTAL),
    BY_VALUE("bincount", "x", GR_COUNTED_VECTOR),
    BY_VALUE("histogram", "a", GR_BINNED_ARRAY),
    BY_LABEL("argmin", GR_POSITION, GR_LEAST),
    BY_LABEL("argmax", GR_POSITION, GR_GREATEST),
    BY_LABEL("first", GR_POSITION, GR_FIRST),
    BY_LABEL("last", GR_POSITION, GR_LAST),
    WEIGHTED_BY_LABEL("group_sum", "dot", GR_DOT),
    WEIGHTED_BY_LABEL("group_mean", "weighted mean", GR_WEIGHTED_MEAN),
    {"Groups", {"count"}, ONLY_LABELS("labels"), GR_COUNT, {GR_TOTAL}, .axes = GR_LABELS_ALONE},
    WITH_NAN_FORM("sum with weights", {"dot"}, TWO("a", "weights", GR_WEIGHTS), GR_PRODUCTS,
                  {GR_DOT}, GR_WEIGHTED_AXES),
    COMPLEX_WITH_NAN_FORM("cumsum", GR_PARTS_APART, {"sum"}, ONE("a"), GR_REAL_SUM, {GR_TOTAL},
                          GR_ONE_AXIS_OR_ALL, .task = GR_SCAN),
    QUANTILES("linear", GR_LINEAR),
    QUANTILES("midpoint", GR_MIDPOINT),
    QUANTILES("lower", GR_LOWER),
    QUANTILES("higher", GR_HIGHER),
    QUANTILES("nearest", GR_NEAREST),
    ROLLING("sum", GR_REAL_SUM, GR_TOTAL),
    ROLLING("mean", GR_REAL_SUM, GR_MEAN),
    ROLLING("min", GR_EXTREMES, GR_LEAST),
    ROLLING("max", GR_EXTREMES, GR_GREATEST),
    ROLLING("var", GR_MOMENTS, GR_VARIANCE),
    ROLLING("std", GR_MOMENTS, GR_DEVIATION),
};

const int gr_operation_count = sizeof gr_operations / sizeof *gr_operations;

const gr_operation *gr_find_operation(const char *name) {
    for (int i = 0; i < gr_operation_count; i++)
        if (strcmp(gr_operations[i].name, name) == 0)
            return &gr_operations[i];
    return NULL;
}

const gr_operation *gr_nan_form(const gr_operation *operation, bool skips_nan) {
    const gr_operation *form = operation + skips_nan - operation->skips_nan;
    return form < gr_operations + gr_operation_count && form->skips_nan == skips_nan ? form : NULL;
}

const char *gr_cure_for_nothing(const gr_operation *operation) {
    return gr_makes_groups(operation)              ? "; pass fill=, such as fill=nan"
           : operation->reducer == GR_POSITION     ? ""
           : operation->task == GR_SELECT          ? "; cast the input to a float, which gives NaN"
           : operation->finalizer[1] != GR_NOTHING ? "; call min and max, with initial="
                                                   : "; pass initial=";
}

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

static gr_type result_type(const gr_recipe *recipe) {
    const gr_finalizer finalizer = recipe->finalizer[0];
    if (recipe->traits.compares || gr_gives_positions(recipe))
        return finalizer == GR_ANY || finalizer == GR_NONE ? GR_BOOL : GR_INT64;
    if (recipe->traits.sums == 0 && finalizer != GR_LINEAR && finalizer != GR_MIDPOINT)
        return recipe->x_type;
    return finalizer == GR_TOTAL || finalizer == GR_DOT || gr_is_real(recipe->x_type)
               ? sum_type(recipe->x_type, recipe->y_type)
               : GR_FLOAT64;
}

gr_recipe gr_default_recipe(const gr_operation *operation, gr_dtype x_dtype, gr_dtype y_dtype) {
    const gr_type x_type = gr_part_type(x_dtype);
    const bool joins = operation->parts == GR_PARTS_JOINED;
    gr_recipe recipe = {.finalizer = {operation->finalizer[0], operation->finalizer[1]},
                        .x_type = x_type,
                        .y_type = gr_part_type(y_dtype),
                        .joins_x = joins && gr_is_complex(x_dtype),
                        .joins_y = joins && gr_is_complex(y_dtype) && operation->argument[1].name,
                        .conjugates = operation->conjugates,
                        .relations = operation->relations,
                        .skips_nan = operation->skips_nan && gr_is_real(x_type)};
    // A window may have too few elements, and an integer has no NaN.
    const bool needs_nan = operation->task == GR_ROLL && !gr_is_real(x_type);
    const bool sums_integers =
        operation->reducer == GR_REAL_SUM && !gr_is_real(x_type) && !needs_nan;
    gr_set_reducer(&recipe, sums_integers ? GR_INTEGER_SUM : operation->reducer);
    recipe.result_type = needs_nan ? GR_FLOAT64 : result_type(&recipe);
    return recipe;
}

gr_dtype gr_natural_dtype(const gr_operation *operation, gr_dtype x_dtype,
                          const gr_recipe *recipe) {
    if (!gr_keeps_parts_apart(operation, x_dtype) && !gr_is_complex_dot(recipe))
        return recipe->result_type;
    return recipe->result_type == GR_FLOAT64 ? GR_COMPLEX128 : GR_COMPLEX64;
}
