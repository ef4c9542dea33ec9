// Uses the engine from plain C, with no Python: on the CPU, and on the GPU that the driver offers.
// On the GPU it also supplies the scratch, as a framework with its own allocator would.
#include <stdio.h>
#include <stdlib.h>

#include "engine/engine.h"
#include "host/gpu.h"

enum { ROWS = 30000, COLUMNS = 3 };

static gr_error error;

static void require(bool ok, const char *what) {
    if (!ok) {
        (void)fprintf(stderr, "failed: %s (%s)\n", what, error.message);
        abort();
    }
}

#define REQUIRE(condition) require(condition, #condition)

static gr_array dense(const char *name, void *data, gr_dtype dtype, gr_shape shape, int device) {
    gr_array array = {name, data, dtype, .device = device, .shape = shape};
    array.stream = device == GR_CPU ? NULL : GR_LEGACY_STREAM;
    gr_set_dense_strides(&array);
    return array;
}

// This is the whole path of a call: infer, prepare, allocate and run.
static void reduce_columns(const char *name, const gr_array *matrix, gr_execution execution,
                           void *result) {
    const gr_request request = {gr_find_operation(name),
                                {matrix},
                                .axes = {.given = true, .count = 1, .number = &(int64_t){0}},
                                .dtype = GR_DEFAULT_DTYPE};
    gr_result_spec spec;
    REQUIRE(gr_infer(&request, &spec, &error));
    REQUIRE(spec.shape.ndim == 1 && spec.shape.extent[0] == COLUMNS && spec.results == 1);
    REQUIRE(gr_prepare_request(&request, &execution, &error));
    const gr_array out = dense("out", result, spec.dtype, spec.shape, GR_CPU);
    REQUIRE(gr_run(&request, &spec, &execution, (const gr_array *[]){&out, NULL}, &error));
}

// Column c holds ROWS - 2 times c + 1, between two large values that cancel.
static void check_sums_and_positions(const gr_array *matrix, gr_execution execution) {
    double sums[COLUMNS];
    int64_t positions[COLUMNS];
    reduce_columns("sum", matrix, execution, sums);
    reduce_columns("argmin", matrix, execution, positions);
    for (int column = 0; column < COLUMNS; column++)
        REQUIRE(sums[column] == (ROWS - 2.0) * (column + 1) && positions[column] == ROWS - 1);
}

static void check_a_refusal(const gr_array *matrix) {
    const gr_request request = {gr_find_operation("sum"),
                                {matrix},
                                .axes = {.given = true, .count = 1, .number = &(int64_t){2}},
                                .dtype = GR_DEFAULT_DTYPE};
    gr_result_spec spec;
    REQUIRE(!gr_infer(&request, &spec, &error) && error.kind == GR_AXIS_ERROR && error.axis == 2);
}

static void check_the_gpu(const gr_array *on_host) {
    gr_execution execution = {.device = 0};
    check_sums_and_positions(on_host, execution);

    char *memory = NULL;
    REQUIRE(gr_gpu_new_array(0, GR_LEGACY_STREAM, sizeof(double[ROWS][COLUMNS]), false, &memory,
                             &error));
    const gr_array on_gpu = dense("a", memory, GR_FLOAT64, on_host->shape, 0);
    REQUIRE(gr_prepare(&execution, &on_host, 1, &on_gpu, GR_STAY_ON_HOST, &error));
    REQUIRE(gr_copy(&execution, on_host, &on_gpu, false, &error));
    check_sums_and_positions(&on_gpu, (gr_execution){.device = GR_ANY_DEVICE});
}

int main(void) {
    static double values[ROWS][COLUMNS];
    for (int row = 0; row < ROWS; row++)
        for (int column = 0; column < COLUMNS; column++)
            values[row][column] = row == 0 ? 1e300 : row == ROWS - 1 ? -1e300 : column + 1;
    const gr_array matrix = dense("a", values, GR_FLOAT64, (gr_shape){2, {ROWS, COLUMNS}}, GR_CPU);
    check_sums_and_positions(&matrix, (gr_execution){.device = GR_CPU});
    check_a_refusal(&matrix);
    check_the_gpu(&matrix);
    return 0;
}
