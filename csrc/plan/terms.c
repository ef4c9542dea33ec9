// Makes up the addresses of computed terms, and finds the sources' addresses from them.
#include "plan/terms.h"

#include <stdlib.h>

// Returns the source with the most bytes among those that move along both dimensions, or -1.
static int leader(const gr_terms *terms, const double *bytes, const gr_term_dim *a,
                  const gr_term_dim *b) {
    int lead = -1;
    for (int s = 0; s < terms->sources; s++)
        if (a->stride[s] != 0 && b->stride[s] != 0 && (lead < 0 || bytes[s] > bytes[lead]))
            lead = s;
    return lead;
}

static void count_bytes(const gr_terms *terms, double *bytes) {
    for (int s = 0; s < terms->sources; s++) {
        bytes[s] = terms->source[s].size;
        for (int d = 0; d < terms->ndim; d++)
            bytes[s] *= terms->dim[d].stride[s] != 0 ? (double)terms->dim[d].extent : 1;
    }
}

// Makes the dimension run the other way, for every source.
static void flip(gr_terms *terms, gr_term_dim *dim) {
    for (int s = 0; s < terms->sources; s++) {
        terms->source[s].data += (dim->extent - 1) * dim->stride[s];
        dim->stride[s] = -dim->stride[s];
    }
}

// Keeps the dimensions along which some source moves, from the innermost out. Where no source can
// tell, the later axis is the inner one. Each gets its axis in `made_up`, negated if it was
// flipped.
static void sort_dims(gr_terms *terms) {
    double bytes[GR_MOST_SOURCES];
    count_bytes(terms, bytes);
    int sorted = 0;
    for (int axis = 0; axis < terms->ndim; axis++) {
        gr_term_dim dim = terms->dim[axis];
        int lead = leader(terms, bytes, &dim, &dim);
        if (lead < 0 || dim.extent <= 1)
            continue;
        dim.made_up = dim.stride[lead] < 0 ? ~axis : axis;
        if (dim.made_up < 0)
            flip(terms, &dim);
        int at = 0;
        for (int d = 0; d < sorted; d++) {
            lead = leader(terms, bytes, &dim, &terms->dim[d]);
            if (lead >= 0 && llabs(terms->dim[d].stride[lead]) < llabs(dim.stride[lead]))
                at = d + 1;
        }
        memmove(&terms->dim[at + 1], &terms->dim[at], (size_t)(sorted++ - at) * sizeof dim);
        terms->dim[at] = dim;
    }
    terms->ndim = sorted;
}

static bool continues(const gr_terms *terms, const gr_term_dim *inner, const gr_term_dim *outer) {
    for (int s = 0; s < terms->sources; s++)
        if (outer->stride[s] != inner->stride[s] * inner->extent)
            return false;
    return true;
}

bool gr_lay_out_terms(gr_terms *terms, char **data, int64_t *stride) {
    *data = (char *)GR_TERMS_ORIGIN;
    bool is_empty = false;
    for (int axis = 0; axis < terms->ndim; axis++) {
        stride[axis] = 0;
        is_empty |= terms->dim[axis].extent == 0;
    }
    terms->ndim = is_empty ? 0 : terms->ndim;
    sort_dims(terms);

    int merged = 0;
    int64_t next = gr_type_size(terms->program->type);
    for (int d = 0; d < terms->ndim; d++) {
        const gr_term_dim dim = terms->dim[d];
        if (merged > 0 && continues(terms, &terms->dim[merged - 1], &dim)) {
            terms->dim[merged - 1].extent *= dim.extent;
        } else {
            next += merged > 0 ? terms->dim[merged - 1].made_up : 0;
            terms->dim[merged] = dim;
            terms->dim[merged++].made_up = next;
        }
        const int64_t made_up = next;
        if (__builtin_mul_overflow(made_up, dim.extent, &next) || next > INT64_MAX / 4)
            return false;
        stride[dim.made_up < 0 ? ~dim.made_up : dim.made_up] = dim.made_up < 0 ? -made_up : made_up;
        *data += dim.made_up < 0 ? (dim.extent - 1) * made_up : 0;
    }
    terms->ndim = merged;
    return true;
}

void gr_source_offsets(const gr_terms *terms, int64_t offset, int64_t of_source[GR_MOST_SOURCES]) {
    memset(of_source, 0, GR_MOST_SOURCES * sizeof *of_source);
    for (int d = terms->ndim - 1; d >= 0 && offset != 0; d--) {
        const int64_t index = offset / terms->dim[d].made_up;
        offset %= terms->dim[d].made_up;
        for (int s = 0; s < terms->sources; s++)
            of_source[s] += index * terms->dim[d].stride[s];
    }
}

void gr_show_source(gr_job *job, int operand, int source) {
    const gr_terms *terms = job->operand[operand].terms;
    int64_t offset[GR_MOST_SOURCES];
    gr_source_offsets(terms, (intptr_t)job->operand[operand].data - GR_TERMS_ORIGIN, offset);
    job->operand[operand] = terms->source[source];
    if (offset[source] != 0)
        job->operand[operand].data += offset[source];
    for (int d = 0; d < gr_dim_count(job); d++) {
        int64_t *stride = &gr_dim_at(job, d)->stride[operand];
        gr_source_offsets(terms, *stride, offset);
        *stride = offset[source];
    }
}

bool gr_has_terms(const gr_job *job) {
    for (int input = GR_FIRST_INPUT; input < job->operands; input++)
        if (job->operand[input].terms)
            return true;
    return false;
}

void gr_report_terms(const gr_job *job, const char *why_not_fused) {
    for (int input = GR_FIRST_INPUT; input < job->operands; input++) {
        const gr_terms *terms = job->operand[input].terms;
        const char *why_not =
            gr_fuses_input(job->task, input) ? why_not_fused : "this plan computes only its values";
        if (terms)
            gr_report_line(job->report, "terms: computed from %d array(s), and %s%s",
                           terms->sources,
                           !why_not ? "fused into the reduction, so never stored"
                           : gr_tasks[job->task].comes_cut ? "stored first, because "
                                                           : "stored a piece at a time, because ",
                           why_not ? why_not : "");
    }
}
