// Runs every operation on the CPU back end, without Python, from several threads at once, and
// prints a digest of each one's results. ThreadSanitizer watches it, and processors are compared by
// it.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/bytes.h"
#include "cpu/cpu.h"
#include "engine/engine.h"
#include "engine/settings.h"
#include "numeric/rounding.h"

enum { CALLERS = 3, THREADS = 3, ROOM = 1 << 20, GROUPS = 7, MOST_OPERATIONS = 128, WORD = 8 };

static uint64_t next_random(uint64_t *state) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return *state ^ *state >> 29;
}

// Floats span `binades`. With many, they cancel and need the exact pass.
static void fill(char *data, gr_type type, int64_t count, int binades, uint64_t *state) {
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = next_random(state);
        gr_unrounded real = {bits >> 8, -56 - (int)(next_random(state) % binades), bits & 1, false};
        if (gr_is_real(type))
            bits = binades > 20 && i % 2 == 1 && i > 2
                       ? gr_load_bits(data + (i - 1) * gr_type_size(type), gr_type_size(type)) ^
                             gr_sign_bit(type)
                       : gr_round_to(type, real);
        gr_store_bits(data + i * gr_type_size(type), gr_type_size(type), bits);
    }
}

typedef struct {
    int64_t outputs, length;
    bool by_rows;
    int binades;
} shape;

typedef struct {
    char *x, *y, *out;
    uint64_t state;
} arrays;

// The outputs lie along axis 0, and the elements of each along axis 1.
static gr_array matrix_at(char *data, gr_type type, shape of) {
    const int size = gr_type_size(type);
    return (gr_array){
        "input",
        data,
        type,
        .device = GR_CPU,
        .shape = {2, {of.outputs, of.length}},
        .stride = {size * (of.by_rows ? of.length : 1), size * (of.by_rows ? 1 : of.outputs)}};
}

// One label in eight is out of range.
static gr_array labels_at(char *data, shape of) {
    for (int64_t i = 0; i < of.length; i++)
        data[i] = (char)((uint8_t)data[i] % (GROUPS + 1));
    return (gr_array){"labels",     data, GR_UINT8, .device = GR_CPU, .shape = {1, {of.length}},
                      .stride = {1}};
}

static void reduce(const gr_operation *operation, gr_type type, shape of, const arrays *data) {
    const gr_array x = matrix_at(data->x, type, of);
    const gr_array y =
        gr_makes_groups(operation) ? labels_at(data->y, of) : matrix_at(data->y, type, of);
    gr_request request = {
        operation,
        {&x, operation->argument[1].name ? &y : NULL, operation->argument[2].name ? &y : NULL},
        .axes = {.given = true, .count = 1, .number = &(int64_t){1}},
        .dtype = GR_DEFAULT_DTYPE,
        .window = {of.length / 7 + 2, 1, 2},
        .quantiles = {&(double){0.3}, 1, true},
        .groups = {.size = GROUPS}};
    gr_result_spec spec;
    gr_execution execution = {.device = GR_CPU};
    gr_error error;
    if (!gr_infer(&request, &spec, &error) || !gr_prepare_request(&request, &execution, &error))
        abort();
    gr_array results[GR_MOST_RESULTS];
    for (int i = 0; i < GR_MOST_RESULTS; i++) {
        results[i] = (gr_array){"out", data->out + i * of.outputs * WORD, spec.dtype,
                                .device = GR_CPU, .shape = spec.shape};
        gr_set_dense_strides(&results[i]);
    }
    const gr_array *const both[] = {&results[0], &results[1]};
    if (gr_run(&request, &spec, &execution, both, &error))
        return;
    // Random integers may overflow or leave a group empty, and must still give their bits.
    request.checks = GR_NO_CHECKS;
    if (gr_is_real(type) || !gr_run(&request, &spec, &execution, both, &error))
        abort();
}

// The others are these under another rule for their axes.
static bool takes_an_axis(const gr_operation *operation) {
    return operation->axes != GR_FIRST_OF_TWO_AXES && operation->axes != GR_ALL_BUT_LAST_AXIS &&
           operation->axes != GR_TWO_VECTORS && operation->axes <= GR_LABELLED_AXIS;
}

static uint64_t digest_of(const gr_operation *operation, gr_type type, shape of, arrays *data) {
    fill(data->x, type, of.outputs * of.length, of.binades, &data->state);
    fill(data->y, type, of.outputs * of.length, of.binades, &data->state);
    const int64_t each = gr_has_result_per_element(operation->task) ? of.length : GROUPS;
    const size_t bytes = (size_t)(of.outputs * each) * WORD;
    memset(data->out, 0, bytes);
    reduce(operation, type, of, data);
    uint64_t digest = 0;
    for (size_t at = 0; at < bytes; at += WORD) {
        digest += gr_load_bits(data->out + at, WORD);
        digest = next_random(&digest);
    }
    return digest;
}

static uint64_t digests[MOST_OPERATIONS];

static void *call(void *first) {
    const shape small[] = {
        {1, 9001, true, 8}, {300, 3, true, 8}, {3, 2000, false, 120}, {70, 70, false, 8}};
    const shape threaded = {2, 200000, false, 120};
    arrays data = {malloc((size_t)ROOM * WORD), malloc((size_t)ROOM * WORD),
                   malloc((size_t)ROOM * WORD), 0};
    for (int number = (int)((uint64_t *)first - digests); number < gr_operation_count;
         number += CALLERS) {
        const gr_operation *operation = &gr_operations[number];
        if (!takes_an_axis(operation))
            continue;
        data.state = (uint64_t)number;
        digests[number] = digest_of(operation, GR_FLOAT64, threaded, &data);
        for (int type = 0; type < GR_TYPES; type++)
            for (size_t i = 0; i < sizeof small / sizeof *small; i++)
                digests[number] += digest_of(operation, (gr_type)type, small[i], &data);
    }
    free(data.x);
    free(data.y);
    free(data.out);
    return NULL;
}

int main(void) {
    pthread_t callers[CALLERS];
    gr_set_thread_count(THREADS);
    for (int i = 0; i < CALLERS; i++)
        if (!gr_cpu_reports_inexact() || pthread_create(&callers[i], NULL, call, &digests[i]) != 0)
            return 1;
    for (int i = 0; i < CALLERS; i++)
        pthread_join(callers[i], NULL);
    for (int number = 0; number < gr_operation_count; number++)
        if (digests[number] != 0)
            printf("%s %016llx\n", gr_operations[number].name, (unsigned long long)digests[number]);
    return 0;
}
