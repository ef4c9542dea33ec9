// Uploading a source and storing terms are both copies of one operand into dense scratch, which
// then takes that operand's place in the slab.
#include "host/computed.h"

#include "host/scratch.h"
#include "host/staging.h"
#include "host/terms.h"
#include "host/tuning.h"
#include "plan/plan.h"

// An input may have all its sources uploaded, and its terms stored.
enum { MOST_PIECES = (GR_MOST_OPERANDS - GR_FIRST_INPUT) * (GR_MOST_SOURCES + 1) };

typedef struct {
    gr_device *device;
    gr_slab_runner *run;
    bool is_fused;
    gr_error *error;
    // Every slab asks for the same pieces of scratch in turn, and the first slab is the largest.
    char *piece[MOST_PIECES];
    int pieces, pieces_in_use;
} computed_job;

bool gr_has_host_source(const gr_terms *terms) {
    for (int s = 0; terms && s < terms->sources; s++)
        if (terms->source[s].place == GR_ON_HOST)
            return true;
    return false;
}

bool gr_has_host_sources(const gr_job *job) {
    for (int input = GR_FIRST_INPUT; input < job->operands; input++)
        if (gr_has_host_source(job->operand[input].terms))
            return true;
    return false;
}

static double source_elements(const gr_terms *terms, int source) {
    double elements = 1;
    for (int d = 0; d < terms->ndim; d++)
        elements *= terms->dim[d].stride[source] != 0 ? (double)terms->dim[d].extent : 1;
    return elements;
}

void gr_limit_computed(const gr_job *job, bool is_fused, gr_limits *limits) {
    int64_t term_bytes = 0;
    int64_t source_bytes = 0;
    double upload = 0;
    for (int input = GR_FIRST_INPUT; input < job->operands; input++) {
        const gr_terms *terms = job->operand[input].terms;
        term_bytes += terms && !is_fused ? job->operand[input].size : 0;
        for (int s = 0; terms && s < terms->sources; s++) {
            const int size = terms->source[s].place == GR_ON_HOST ? terms->source[s].size : 0;
            source_bytes += size;
            upload += size * source_elements(terms, s);
        }
    }
    const int64_t bytes_each = term_bytes + (upload > GR_SMALL_UPLOAD_BYTES ? source_bytes : 0);
    if (bytes_each > 0)
        limits->elements = gr_min(limits->elements, GR_TERM_SCRATCH_BYTES / bytes_each);
    if (job->task == GR_COPY)
        limits->dims = GR_TERM_DIMS;
}

static bool take_piece(computed_job *self, const gr_job *slab, int64_t bytes, const char *purpose,
                       char **memory) {
    if (slab->report) {
        _Alignas(GR_STAGED_ALIGNMENT) static char nowhere;
        *memory = &nowhere;
        gr_report_line(slab->report, "scratch: %lld bytes, for %s", (long long)bytes, purpose);
        return true;
    }
    if (self->pieces_in_use == self->pieces) {
        if (!gr_allocate_scratch(self->device, slab->stream, slab->caller, gr_max(bytes, 1),
                                 &self->piece[self->pieces], self->error))
            return false;
        self->pieces++;
    }
    *memory = self->piece[self->pieces_in_use++];
    return true;
}

// Copies an input of the slab to scratch, and makes the slab read it there.
static bool move_to_scratch(computed_job *self, gr_job *slab, int input) {
    const bool is_computed = slab->operand[input].terms != NULL;
    GR_COPY_JOB(before, slab);
    const int64_t bytes = gr_pack_strides(&before, slab, input);
    gr_operand *moved = &slab->operand[input];
    *moved =
        (gr_operand){.size = moved->size, .place = GR_ON_DEVICE, .is_missing = moved->is_missing};
    if (!take_piece(self, slab, bytes,
                    is_computed ? "one piece of the terms" : "an array from the host",
                    &moved->data))
        return false;
    if (bytes == 0 || (slab->report && !is_computed))
        return true;

    GR_NEW_JOB(copy, gr_dim_count(slab), 0);
    gr_lay_out_transfer(&before, slab, input, *moved, &copy);
    const gr_limits limits = {.dims = is_computed ? GR_TERM_DIMS : GR_KERNEL_DIMS,
                              .host_bytes = GR_STAGED_BYTES};
    gr_cut cut;
    gr_cut_job(&copy, &limits, &cut);
    return self->run(self->device, &copy, &cut, self->error);
}

// Makes `uploaded`, which has room for the slab's dimensions, the terms of an input over that slab
// alone, with all their sources on the GPU.
static bool upload_sources(computed_job *self, gr_job *slab, int input, gr_terms *uploaded) {
    const gr_terms *terms = slab->operand[input].terms;
    uploaded->program = terms->program;
    uploaded->sources = terms->sources;
    uploaded->ndim = gr_dim_count(slab);
    for (int s = 0; s < terms->sources; s++) {
        GR_COPY_JOB(shown, slab);
        gr_show_source(&shown, input, s);
        if (shown.operand[input].place == GR_ON_HOST && !move_to_scratch(self, &shown, input))
            return false;
        uploaded->source[s] = shown.operand[input];
        for (int d = 0; d < uploaded->ndim; d++) {
            uploaded->dim[d].extent = gr_dim_at(&shown, d)->extent;
            uploaded->dim[d].stride[s] = gr_dim_at(&shown, d)->stride[input];
        }
    }
    int64_t stride[2 * GR_KERNEL_DIMS];
    slab->operand[input].terms = uploaded;
    // One slab never has too many terms for their addresses.
    (void)gr_lay_out_terms(uploaded, &slab->operand[input].data, stride);
    for (int d = 0; d < gr_dim_count(slab); d++)
        gr_dim_at(slab, d)->stride[input] = stride[d];
    return true;
}

static bool run_slab(computed_job *self, gr_job *slab) {
    // A fused slab has one computed input, and any other is done with its terms once they are
    // stored.
    gr_term_dim dims[2 * GR_KERNEL_DIMS];
    gr_terms uploaded = {.dim = dims};
    self->pieces_in_use = 0;
    for (int input = GR_FIRST_INPUT; input < slab->operands; input++) {
        const gr_terms *terms = slab->operand[input].terms;
        if ((gr_has_host_source(terms) && !upload_sources(self, slab, input, &uploaded)) ||
            (terms && !self->is_fused && !move_to_scratch(self, slab, input)))
            return false;
    }
    gr_plan(slab);
    gr_cut whole;
    gr_cut_job(slab, &(gr_limits){0}, &whole);
    return self->run(self->device, slab, &whole, self->error);
}

bool gr_run_computed(gr_device *device, const gr_job *job, const gr_cut *cut, bool is_fused,
                     gr_slab_runner *run, gr_error *error) {
    computed_job self = {.device = device, .run = run, .is_fused = is_fused, .error = error};
    bool ok = true;
    for (int64_t index = 0; ok && index < (job->report ? 1 : cut->slabs); index++) {
        GR_SLAB(slab, job, cut, index);
        ok = run_slab(&self, &slab);
    }
    while (self.pieces > 0)
        gr_release_scratch(device, job->stream, job->caller, self.piece[--self.pieces]);
    return ok;
}
