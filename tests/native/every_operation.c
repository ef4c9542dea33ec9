// Runs every operation on the CPU back end, without Python, from several threads at once, and
// prints a digest of each one's results. ThreadSanitizer watches it, and processors are compared by
// it.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "cpu/cpu.h"
#include "engine/groups.h"
#include "engine/operations.h"
#include "plan/copy.h"
#include "plan/plan.h"

enum { CALLERS = 3, THREADS = 3, ROOM = 1 << 20, GROUPS = 7, MOST_OPERATIONS = 128, WORD = 8 };

extern const gr_loops gr_loops_baseline;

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

static void lay_out(gr_job *job, const gr_operation *operation, shape of, const arrays *data) {
    const int size = gr_type_size(job->recipe.x_type);
    const int result = gr_type_size(job->recipe.result_type);
    gr_dim *kept = &job->kept.dim[job->kept.ndim++];
    gr_dim *reduced = &job->reduced.dim[job->reduced.ndim++];
    *kept = (gr_dim){.extent = of.outputs};
    *reduced = (gr_dim){of.length, {[GR_POSITIONS] = 1}};
    job->operand[GR_POSITIONS] = (gr_operand){(char *)GR_POSITION_ORIGIN, GR_NOWHERE, 0, false};
    for (int input = GR_X; input <= (operation->y_name ? GR_Y : GR_X); input++) {
        job->operand[input] =
            (gr_operand){input == GR_X ? data->x : data->y, GR_ON_HOST, size, false};
        kept->stride[input] = size * (of.by_rows ? of.length : 1);
        reduced->stride[input] = size * (of.by_rows ? 1 : of.outputs);
    }
    for (int i = 0; i < gr_result_count(&job->recipe); i++) {
        job->operand[GR_OUT + i] =
            (gr_operand){data->out + i * of.outputs * result, GR_ON_HOST, result, false};
        kept->stride[GR_OUT + i] = result;
    }
    if (gr_makes_groups(operation)) {
        job->task = GR_GROUP;
        job->groups =
            (gr_groups){.size = GROUPS, .out_stride = of.outputs * result, .label_type = GR_UINT8};
        job->operand[GR_Y].size = 1;
        kept->stride[GR_Y] = 0;
        reduced->stride[GR_Y] = 1;
        for (int64_t i = 0; i < of.length; i++)
            data->y[i] = (char)((uint8_t)data->y[i] % (GROUPS + 1));
    } else if (operation->accumulator == GR_COUNT && !operation->y_name) {
        job->operand[GR_Y] = (gr_operand){.place = GR_IMMEDIATE, .size = size};
    }
}

static uint64_t digest_of(const gr_operation *operation, gr_type type, shape of, arrays *data) {
    fill(data->x, type, of.outputs * of.length, of.binades, &data->state);
    fill(data->y, type, of.outputs * of.length, of.binades, &data->state);
    const size_t bytes = (size_t)of.outputs * GROUPS * WORD;
    memset(data->out, 0, bytes);
    gr_job job;
    gr_job_init(&job);
    job.recipe = gr_default_recipe(operation, type, type);
    job.threads = THREADS;
    lay_out(&job, operation, of, data);
    gr_plan(&job);
    gr_error error;
    if (!gr_cpu_run(&job, &gr_loops_baseline, &error))
        abort();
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
    arrays data = {malloc((size_t)ROOM * WORD), malloc((size_t)ROOM * WORD), malloc(ROOM), 0};
    for (int number = (int)((uint64_t *)first - digests); number < gr_operation_count;
         number += CALLERS) {
        const gr_operation *operation = &gr_operations[number];
        if (operation->axes > GR_LABELLED_AXIS)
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
