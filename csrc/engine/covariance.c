// Drives the steps of a covariance (reducers/covariance/): a survey, the first pass, and the exact
// pass of the tiles that it leaves unproved. The host never learns which those are on a GPU.
#include "engine/covariance.h"

#include "engine/drivers.h"
#include "engine/runner.h"
#include "engine/subjobs.h"
#include "plan/plan.h"
#include "reducers/covariance/products.h"

enum {
    WORD = sizeof(int64_t),
    MOST_VARIABLES = 1 << 20,
    // Packed inputs and the sums of two passes may take the first. Larger inputs are taken in
    // slabs.
    MOST_SCRATCH_BYTES = 220 << 20,
    SLAB_BYTES = 32 << 20,
};

// These are an input and its mask, as matrices of variables by rows.
typedef struct {
    gr_operand operand[2];
    int64_t variable_step[2], row_step[2];
    int64_t variables, rows;
    gr_type type;
} matrix;

// The driver finds the rest of this from the job's `covariance`, which points to its start.
typedef struct {
    gr_covariance_job work;
    matrix input[2];
    gr_type limb_types[2];
    int64_t *states; // NULL, or the exact states on the host, to be made or rounded
    gr_operand result;
} call;

typedef struct {
    gr_backend *backend;
    const gr_job *job;
    const call *call;
    gr_covariance_job work;
    gr_error *error;
} driver;

// As in NumPy, a second input that is one row is one variable, if that is the only way it fits.
static void view_as_matrices(const gr_covariance_request *request, matrix input[2]) {
    input[1] = (matrix){.type = gr_type_of(request->input[0])};
    for (int i = 0; i < 2 && request->input[i]; i++) {
        const gr_array *arrays[] = {request->input[i], request->missing[i]};
        const gr_shape *shape = &arrays[0]->shape;
        const bool is_one_row = i == 1 && shape->extent[0] == 1 && input[0].rows != 1;
        const int row_axis = shape->ndim == 2 && (request->rows_are_variables || is_one_row);
        input[i] = (matrix){.variables = shape->ndim == 2 ? shape->extent[!row_axis] : 1,
                            .rows = shape->ndim > 0 ? shape->extent[row_axis] : 1,
                            .type = gr_type_of(arrays[0])};
        for (int k = 0; k < 2 && arrays[k]; k++) {
            input[i].operand[k] = gr_operand_of(arrays[k]);
            input[i].variable_step[k] = input[i].variables > 1 ? arrays[k]->stride[!row_axis] : 0;
            input[i].row_step[k] = input[i].rows > 1 ? arrays[k]->stride[row_axis] : 0;
        }
    }
}

static int64_t all_tiles(const gr_covariance_job *work) {
    return gr_first_tile_of((int32_t)gr_ceil_div(work->variables, GR_TILE_SIDE));
}

static void lay_out_sums(gr_covariance_job *work, const gr_type types[2], bool is_exact) {
    const int lowest = (int)gr_min(gr_lowest_exponent(types[0]), gr_lowest_exponent(types[1]));
    const int highest = (int)gr_max(gr_highest_exponent(types[0]), gr_highest_exponent(types[1]));
    static const int powers[] = {
        [GR_SUM_XY] = 2, [GR_SUM_X] = 1, [GR_SUM_Y] = 1, [GR_SUM_XX] = 2, [GR_SUM_YY] = 2};
    int words = 0;
    for (int sum = 0; sum < GR_PAIR_SUMS; sum++) {
        const int power = powers[sum];
        work->sum[sum] =
            is_exact || power == 0
                ? (gr_limb_range){words, GR_LIMBS_FOR(power * lowest, power * highest),
                                  power * lowest}
                : (gr_limb_range){words, GR_FIRST_PASS_LIMBS, -32 * (GR_FIRST_PASS_LIMBS - 1)};
        words += work->sum[sum].limbs;
    }
    work->is_exact = is_exact;
    work->is_rough = !is_exact && gr_type_size(work->result_type) == 2;
    work->entry_words = !work->is_pairwise ? work->sum[GR_SUM_X].start
                        : work->correlates ? words
                                           : work->sum[GR_SUM_XX].start;
}

static int64_t words_of_diagonal(const gr_covariance_job *work) {
    return (int64_t)gr_words_of_totals(work) * work->variables;
}

static int64_t words_of_sums(const gr_covariance_job *work, int64_t tiles) {
    return words_of_diagonal(work) + tiles * gr_tile_entries(work) * work->entry_words;
}

static void place_sums(gr_covariance_job *work, int64_t *words, int64_t tiles) {
    work->diagonal = words;
    work->entries = words + words_of_diagonal(work);
    work->pitch = tiles * gr_tile_entries(work);
    work->first_tile = 0;
    work->tiles = (int32_t)tiles;
}

static bool run_step(driver *self, gr_covariance_step step) {
    GR_NEW_JOB(subjob, 0, 0);
    gr_begin_subjob(&subjob, self->job, GR_COVARY);
    self->work.step = step;
    subjob.covariance = &self->work;
    return (self->work.rows == 0 && step <= GR_MULTIPLY_TILES) ||
           self->backend->run_subjob(self->backend, &subjob, self->error);
}

static bool take_words(const driver *self, gr_scratch_list *scratch, int64_t count, bool zeros,
                       const char *purpose, int64_t **words) {
    return gr_add_scratch(scratch, self->job, count * WORD, zeros, purpose, (char **)words,
                          self->error);
}

// Makes `part` read some rows of an input, or of its mask.
static void lay_out_rows(const matrix *input, int k, int64_t first, int64_t rows, gr_job *part) {
    part->operand[GR_VALUES] = input->operand[k];
    part->operand[GR_VALUES].data += first * input->row_step[k];
    gr_add_dim(&part->kept, input->variables)->stride[GR_VALUES] = input->variable_step[k];
    gr_add_dim(&part->reduced, rows)->stride[GR_VALUES] = input->row_step[k];
}

static bool is_present(const matrix *input, int k) {
    return input->operand[k].place != GR_ABSENT && input->variables > 0 && input->rows > 0;
}

static int64_t packed_bytes_of_row(const driver *self) {
    int64_t bytes = 0;
    for (int i = 0; i < 4; i++) {
        const matrix *input = &self->call->input[i / 2];
        if (!is_present(input, i % 2))
            continue;
        GR_NEW_JOB(part, 1, 1);
        lay_out_rows(input, i % 2, 0, input->rows, &part);
        if (!gr_is_at_hand(self->backend, &part, GR_VALUES))
            bytes += input->variables * input->operand[i % 2].size;
    }
    return bytes;
}

// Brings a slab of rows to hand, through scratch if it must.
static bool bring_rows(driver *self, gr_scratch_list *scratch, int64_t first, int64_t rows) {
    self->work.rows = (int32_t)rows;
    for (int i = 0; i < 4; i++) {
        const matrix *input = &self->call->input[i / 2];
        if (!is_present(input, i % 2))
            continue;
        GR_NEW_JOB(part, 1, 1);
        gr_begin_subjob(&part, self->job, GR_COPY);
        lay_out_rows(input, i % 2, first, rows, &part);
        if (!gr_is_at_hand(self->backend, &part, GR_VALUES) &&
            !gr_pack_input(scratch, &part, GR_VALUES, self->error))
            return false;
        gr_variables *source = &self->work.source[i / 2];
        *(i % 2 ? &source->missing : &source->values) =
            (gr_strided_matrix){part.operand[GR_VALUES].data, part.kept.dim[0].stride[GR_VALUES],
                                part.reduced.dim[0].stride[GR_VALUES]};
    }
    return true;
}

static int64_t tiles_of_section(const gr_covariance_job *work) {
    const int64_t most = GR_STATE_BUDGET / WORD / gr_tile_entries(work) / work->entry_words;
    return gr_ceil_div(all_tiles(work), gr_ceil_div(all_tiles(work), most));
}

// Multiplies and rounds every tile, a section at a time. `sums` are zeros.
static bool run_pass(driver *self, int64_t *sums) {
    gr_covariance_job *work = &self->work;
    const int64_t section = tiles_of_section(work);
    place_sums(work, sums, section);
    bool ok = true;
    for (int64_t first = 0; ok && first < (self->job->report ? 1 : all_tiles(work));
         first += section) {
        work->first_tile = (int32_t)first;
        work->tiles = (int32_t)gr_min(section, all_tiles(work) - first);
        work->clears = first + section < all_tiles(work);
        ok = run_step(self, GR_MULTIPLY_TILES) && run_step(self, GR_ROUND_TILES);
    }
    return ok;
}

static bool may_be_unproved(const driver *self) {
    bool may = self->backend->memory != GR_ON_HOST || !self->work.unproved;
    for (int64_t tile = 0; !may && !self->job->report && tile < all_tiles(&self->work); tile++)
        may = self->work.unproved[tile];
    return may;
}

// All rows are at hand at once.
static bool run_in_two_passes(driver *self, gr_scratch_list *scratch) {
    gr_covariance_job *work = &self->work;
    const int64_t of_surveys = (int64_t)GR_SURVEY_WORDS * work->variables;
    const int64_t of_flags = gr_ceil_div(all_tiles(work), 2);
    lay_out_sums(work, self->call->limb_types, false);
    int64_t *words = NULL;
    if (!take_words(self, scratch,
                    of_surveys + of_flags + words_of_sums(work, tiles_of_section(work)), true,
                    "the sums of the first pass", &words) ||
        !bring_rows(self, scratch, 0, work->all_rows))
        return false;
    work->surveys = (gr_survey *)words;
    work->unproved = self->job->recipe.force_exact ? NULL : (uint32_t *)(words + of_surveys);
    if (!run_step(self, GR_SURVEY_VARIABLES) ||
        (work->unproved && !run_pass(self, words + of_surveys + of_flags)))
        return false;
    lay_out_sums(work, self->call->limb_types, true);
    return !may_be_unproved(self) ||
           (take_words(self, scratch, words_of_sums(work, tiles_of_section(work)), true,
                       "the sums of the exact pass", &words) &&
            run_pass(self, words));
}

// Each slab of rows is read once, and adds to the exact sums of all entries.
static bool add_slabs(driver *self, int64_t slab_rows) {
    gr_covariance_job *work = &self->work;
    bool ok = true;
    for (int64_t first = 0; ok && first < (self->job->report ? 1 : work->all_rows);
         first += slab_rows) {
        gr_scratch_list scratch = {.backend = self->backend};
        ok = take_words(self, &scratch, (int64_t)GR_SURVEY_WORDS * work->variables, true,
                        "the ranges of the variables", (int64_t **)&work->surveys) &&
             bring_rows(self, &scratch, first, gr_min(slab_rows, work->all_rows - first)) &&
             run_step(self, GR_SURVEY_VARIABLES) && run_step(self, GR_MULTIPLY_TILES) &&
             run_step(self, GR_CARRY_TILES);
        gr_release_all(&scratch);
    }
    work->surveys = NULL;
    return ok;
}

static bool deliver(const driver *self, void *from, gr_operand to, int64_t count) {
    GR_NEW_JOB(copy, 1, 0);
    gr_begin_subjob(&copy, self->job, GR_COPY);
    copy.operand[GR_VALUES] = gr_operand_at(from, self->backend->memory, to.size);
    copy.operand[GR_OUT] = to;
    gr_dim *dim = gr_add_dim(&copy.kept, count);
    dim->stride[GR_VALUES] = dim->stride[GR_OUT] = to.size;
    gr_plan(&copy);
    return copy.report || self->backend->run_subjob(self->backend, &copy, self->error);
}

static bool run(driver *self, gr_scratch_list *scratch) {
    gr_covariance_job *work = &self->work;
    const call *given = self->call;
    lay_out_sums(work, given->limb_types, true);
    const int64_t state_words = words_of_sums(work, all_tiles(work));
    if (given->states && given->result.data) {
        place_sums(work, given->states + 1, all_tiles(work));
        return run_step(self, GR_ROUND_TILES);
    }
    // Whichever is smaller is kept whole: the packed inputs, or the exact sums.
    const int64_t row_bytes = packed_bytes_of_row(self);
    const int64_t room = MOST_SCRATCH_BYTES - 2 * gr_min(state_words * WORD, GR_STATE_BUDGET);
    const int64_t most_rows =
        row_bytes > 0 ? gr_max(room, state_words * WORD) / row_bytes : INT64_MAX;
    if (!given->states && work->all_rows <= gr_min(most_rows, GR_MOST_SLAB_ROWS))
        return run_in_two_passes(self, scratch);
    int64_t *sums = NULL;
    if (!take_words(self, scratch, state_words, true, "exact sums that are rounded at the end",
                    &sums))
        return false;
    place_sums(work, sums, all_tiles(work));
    if (!add_slabs(self, row_bytes > 0 ? gr_ceil_div(SLAB_BYTES, row_bytes) : GR_MOST_SLAB_ROWS))
        return false;
    if (!given->states)
        return run_step(self, GR_ROUND_TILES);
    given->states[0] = work->all_rows;
    return deliver(self, sums, gr_operand_at(given->states + 1, GR_ON_HOST, WORD), state_words);
}

bool gr_drive_covariance(gr_backend *backend, const gr_job *job, gr_error *error) {
    const call *given = (const call *)job->covariance;
    driver self = {backend, job, given, given->work, error};
    gr_scratch_list scratch = {.backend = backend};
    const int64_t results = (int64_t)self.work.variables * self.work.variables;
    const bool delivers = given->result.data && given->result.place != backend->memory;
    self.work.results = given->result.data;
    const bool ok = (!delivers || gr_add_scratch(&scratch, job, results * given->result.size, false,
                                                 "results", &self.work.results, error)) &&
                    run(&self, &scratch) &&
                    (!delivers || deliver(&self, self.work.results, given->result, results));
    gr_release_all(&scratch);
    return ok;
}

static void read_options(const gr_covariance_request *request, call *self) {
    self->work.correlates = request->correlates;
    self->work.ddof = request->correlates ? 0 : request->ddof;
    self->work.least_rows = gr_max(gr_max(request->least_rows, self->work.ddof + 1), 1);
    memcpy(self->limb_types, request->state_types, sizeof self->limb_types);
}

static void read_request(const gr_covariance_request *request, call *self) {
    *self = (call){0};
    read_options(request, self);
    view_as_matrices(request, self->input);
    gr_covariance_job *work = &self->work;
    for (int i = 0; i < 2; i++) {
        work->source[i].type = self->input[i].type;
        work->skips_nan |= request->skips_nan && gr_is_real(self->input[i].type);
        self->limb_types[i] = request->makes_states ? self->limb_types[i] : self->input[i].type;
    }
    work->is_pairwise = work->skips_nan || request->missing[0] || request->missing[1];
    work->first_variables = (int32_t)self->input[0].variables;
    work->variables = (int32_t)(self->input[0].variables + self->input[1].variables);
    work->all_rows = self->input[0].rows;
}

// This is NumPy's promotion, for the two types' variances.
static gr_type natural_type(gr_type x, gr_type y) {
    if (gr_is_real(x) && gr_is_real(y))
        return x == y ? x : (gr_type)gr_max(GR_FLOAT32, gr_max(x, y));
    const gr_type integer = gr_is_real(x) ? y : x;
    const int size = gr_type_size(integer);
    return gr_is_real(x) == gr_is_real(y) || size > 2 ? GR_FLOAT64
           : size == 2     ? natural_type(GR_FLOAT32, gr_is_real(x) ? x : y)
           : gr_is_real(x) ? x
                           : y;
}

bool gr_infer_covariance(const gr_covariance_request *request, gr_result_spec *spec,
                         gr_error *error) {
    for (int i = 0; i < (request->input[1] ? 2 : 1); i++) {
        const gr_array *input = request->input[i];
        if (gr_is_complex(input->dtype))
            return GR_FAIL(error, GR_TYPE_ERROR,
                           "%s has type %s, and must be real; pass its real and imaginary parts as "
                           "variables of their own",
                           input->name, gr_dtype_names[input->dtype]);
        if (request->makes_states && gr_type_of(input) != request->state_types[0] &&
            gr_type_of(input) != request->state_types[1])
            return GR_FAIL(error, GR_TYPE_ERROR,
                           "a chunk has type %s, but its array declares another",
                           gr_dtype_names[input->dtype]);
        if (input->shape.ndim > 2)
            return GR_FAIL(error, GR_VALUE_ERROR, "%s has more than 2 dimensions", input->name);
    }
    call self;
    read_request(request, &self);
    const matrix *input = self.input;
    if (request->input[1] && input[0].rows != input[1].rows)
        return GR_FAIL(error, GR_VALUE_ERROR, "%s has %lld observations, but %s has %lld",
                       request->input[0]->name, (long long)input[0].rows, request->input[1]->name,
                       (long long)input[1].rows);
    if (input[0].variables > MOST_VARIABLES - input[1].variables)
        return GR_FAIL(error, GR_VALUE_ERROR,
                       "%s has too many variables for a matrix of all pairs; if its columns are "
                       "the variables, pass rowvar=False",
                       request->input[0]->name);
    const int64_t variables = self.work.variables;
    spec->natural = (gr_dtype)natural_type(input[0].type, input[1].type);
    spec->shape = (gr_shape){variables == 1 ? 0 : 2, {variables, variables}};
    if (request->makes_states) {
        lay_out_sums(&self.work, self.limb_types, true);
        spec->natural = GR_INT64;
        spec->shape = (gr_shape){1, {1 + words_of_sums(&self.work, all_tiles(&self.work))}};
    }
    spec->dtype = spec->natural;
    return true;
}

// The job's operands and extents only tell the back end what the call touches, and how large it is.
static bool run_call(gr_runner *runner, const call *self, const gr_array *result, gr_error *error) {
    const gr_execution *execution = runner->execution;
    GR_NEW_JOB(job, 1, 1);
    job.task = GR_COVARY;
    job.covariance = &self->work;
    job.report = execution->report;
    job.operand[GR_OUT] = gr_operand_of(result);
    for (int i = 0; i < 4; i++)
        if (is_present(&self->input[i / 2], i % 2))
            gr_add_operand(&job,
                           i % 2 ? GR_MISSING
                           : i   ? GR_WEIGHTS
                                 : GR_VALUES,
                           self->input[i / 2].operand[i % 2]);
    if (!gr_has(&job, GR_VALUES))
        job.operand[GR_VALUES] = gr_operand_at(NULL, GR_NOWHERE, 1);
    gr_add_dim(&job.kept, (int64_t)self->work.variables * self->work.variables);
    gr_add_dim(&job.reduced, gr_min(self->work.all_rows, 1 << 20) + GR_TILE_SIDE);
    gr_note_array(runner, result);
    gr_ready_job(runner, &job);
    return gr_end_call(runner, gr_run_job(runner, execution->device, &job, error), error);
}

bool gr_run_covariance(const gr_covariance_request *request, const gr_execution *execution,
                       const gr_array *result, gr_error *error) {
    call self;
    read_request(request, &self);
    self.work.result_type = gr_type_of(result);
    if (request->makes_states)
        self.states = (int64_t *)result->data;
    else
        self.result = gr_operand_of(result);
    gr_runner runner = gr_runner_for(execution);
    for (int i = 0; i < 2; i++) {
        gr_note_array(&runner, request->input[i]);
        gr_note_array(&runner, request->missing[i]);
    }
    if (execution->report) {
        gr_report_device(execution);
        gr_report_line(execution->report, "plan: %d variable(s) of %lld observation(s), to %s",
                       self.work.variables, (long long)self.work.all_rows,
                       gr_dtype_names[result->dtype]);
    }
    return run_call(&runner, &self, result, error);
}

bool gr_round_covariance_states(const gr_covariance_request *request, const gr_execution *execution,
                                const gr_array *states, const gr_array *result, gr_error *error) {
    call self = {.states = (int64_t *)states->data, .result = gr_operand_of(result)};
    read_options(request, &self);
    gr_covariance_job *work = &self.work;
    work->variables = (int32_t)result->shape.extent[0];
    work->result_type = gr_type_of(result);
    for (int pairwise = 0; pairwise < 2; pairwise++) {
        work->is_pairwise = pairwise;
        lay_out_sums(work, self.limb_types, true);
        if (gr_shape_size(&states->shape) == 1 + words_of_sums(work, all_tiles(work))) {
            work->all_rows = self.states[0];
            gr_runner runner = gr_runner_for(execution);
            return run_call(&runner, &self, result, error);
        }
    }
    return GR_FAIL(error, GR_VALUE_ERROR, "a chunk has another shape than its array declares");
}
