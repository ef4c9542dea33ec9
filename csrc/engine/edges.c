// Finds how far the guess for an edge can be from its number, and writes out equal edges.
#include "engine/engine.h"

#include <stdlib.h>

#include "engine/runner.h"
#include "numeric/float_mode.h"

static int64_t miss_of_guess(const gr_edges *edges, double edge, int64_t number) {
    return llabs((int64_t)gr_guess_bin(edges, edge) - number * GR_GUESS_UNIT);
}

static int64_t margin_of_list(const gr_edges *edges, int64_t bins) {
    int64_t margin = 0;
    for (int64_t i = 0; i <= bins; i++)
        margin =
            gr_max(margin, miss_of_guess(edges, gr_nearest_double(edges->type, edges->bits[i]), i));
    return margin;
}

// The edges lie within the slack of a straight line, which is farthest from the guess at an end.
static int64_t margin_of_spacing(const gr_edges *edges, int64_t bins) {
    enum { GUESS_ERROR = 8 }; // of its own roundings, at both ends and at the edge
    const gr_spacing *spacing = &edges->spacing;
    const double slack = 2 * spacing->slack * edges->scale * GR_GUESS_UNIT;
    const int64_t at_ends =
        gr_max(miss_of_guess(edges, spacing->start, 0),
               miss_of_guess(edges, (double)bins * spacing->step + spacing->start, bins));
    return slack < GR_GUESS_UNIT ? at_ends + (int64_t)slack + GUESS_ERROR : GR_GUESS_UNIT;
}

gr_edges gr_edges_of(const gr_group_options *bins) {
    gr_edges edges = {.bits = bins->edges,
                      .type = bins->edges ? bins->edge_type : GR_FLOAT64,
                      .margin = GR_GUESS_UNIT / 2,
                      .spacing = bins->spacing};
    if (!gr_has_edges(&edges))
        return edges;
    gr_float_mode callers;
    gr_enter_float_mode(&callers);
    edges.low = gr_nearest_double(edges.type, gr_edge_at(&edges, bins->size, 0));
    edges.high = gr_nearest_double(edges.type, gr_edge_at(&edges, bins->size, bins->size));
    edges.scale = (double)bins->size / (edges.high - edges.low);
    if (edges.scale > 0 && gr_is_finite(edges.scale) && bins->size <= INT32_MAX) {
        const int64_t margin =
            (edges.bits ? margin_of_list : margin_of_spacing)(&edges, bins->size);
        edges.margin = (uint32_t)gr_min(margin, edges.margin);
        edges.clear_width = (uint32_t)gr_max(GR_GUESS_UNIT - 2 * (int64_t)edges.margin - 1, 0);
    }
    gr_restore_float_mode(&callers);
    return edges;
}

bool gr_write_edges(const gr_execution *execution, const gr_group_options *bins, const gr_array *to,
                    gr_error *error) {
    gr_runner runner = gr_runner_for(execution);
    gr_note_array(&runner, to);
    GR_NEW_JOB(job, 1, 0);
    job.task = GR_WRITE_EDGES;
    job.groups.spec = (gr_grouping){.size = bins->size, .edges = gr_edges_of(bins)};
    job.operand[GR_OUT] = gr_operand_of(to);
    job.operand[GR_POSITIONS] = gr_operand_at((char *)GR_POSITION_ORIGIN, GR_NOWHERE, 0);
    gr_dim *dim = gr_add_dim(&job.kept, bins->size + 1);
    dim->stride[GR_OUT] = to->stride[0];
    dim->stride[GR_POSITIONS] = 1;
    gr_ready_job(&runner, &job);
    return gr_end_call(&runner, gr_run_job(&runner, execution->device, &job, error), error);
}
