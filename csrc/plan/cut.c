// Finds the size of a job's slabs, by halving its dimensions from the outermost in until a slab
// fits the limits.
#include "plan/cut.h"

#include <stdlib.h>

#include "plan/plan.h"

enum {
    // Cutting between outputs saves merging, until it leaves stretches of memory shorter than this.
    SHORTEST_STRETCH = 4096,
    // Slabs that share outputs hold at most this many, which bounds the partial results of each.
    MOST_SHARED_OUTPUTS = 4096,
    // Long extents are cut at multiples of this, so that slabs stay aligned for vector loads.
    CUT_MULTIPLE = 64,
};

static int64_t box_size(const gr_space *space, const int64_t *box) {
    int64_t size = 1;
    for (int d = 0; d < space->ndim; d++)
        size *= box[d];
    return size;
}

static int64_t distinct_elements(const gr_space *space, const int64_t *box, int operand) {
    int64_t size = 1;
    for (int d = 0; d < space->ndim; d++)
        size *= space->dim[d].stride[operand] != 0 ? box[d] : 1;
    return size;
}

static int64_t host_bytes(const gr_job *job, const gr_cut *cut) {
    int64_t bytes = 0;
    for (int operand = 0; operand < GR_MOST_OPERANDS; operand++)
        if (job->operand[operand].place == GR_ON_HOST)
            bytes += job->operand[operand].size *
                     distinct_elements(&job->kept, cut->kept, operand) *
                     distinct_elements(&job->reduced, cut->reduced, operand);
    return bytes;
}

static bool moves_on_host(const gr_job *job, const gr_dim *dim) {
    for (int operand = 0; operand < GR_MOST_OPERANDS; operand++)
        if (job->operand[operand].place == GR_ON_HOST && dim->stride[operand] != 0)
            return true;
    return false;
}

// The outermost dimension that can still be halved, or -1.
static int outermost(const gr_job *job, const gr_space *space, const int64_t *box, bool host_only) {
    int d = space->ndim - 1;
    while (d >= 0 && (box[d] <= 1 || (host_only && !moves_on_host(job, &space->dim[d]))))
        d--;
    return d;
}

static void halve(int64_t *extent) {
    *extent = gr_ceil_div(*extent, 2);
    if (*extent > (int64_t)8 * CUT_MULTIPLE)
        *extent = gr_ceil_div(*extent, CUT_MULTIPLE) * CUT_MULTIPLE;
}

static void shrink(const gr_job *job, gr_cut *cut, bool host_only) {
    int kept = outermost(job, &job->kept, cut->kept, host_only);
    int reduced = outermost(job, &job->reduced, cut->reduced, host_only);
    bool cut_outputs = reduced < 0;
    if (kept >= 0 && reduced >= 0) {
        int64_t distance = gr_dim_distance(&job->kept.dim[kept]);
        cut_outputs = distance >= gr_ceil_div(SHORTEST_STRETCH, cut->kept[kept] / 2) ||
                      box_size(&job->kept, cut->kept) > MOST_SHARED_OUTPUTS ||
                      gr_tasks[job->task].needs_whole_outputs;
    }
    halve(cut_outputs ? &cut->kept[kept] : &cut->reduced[reduced]);
}

static void start_box(const gr_space *space, int most_dims, int64_t *box) {
    for (int d = 0; d < space->ndim; d++)
        box[d] = most_dims == 0 || d < most_dims ? space->dim[d].extent : 1;
}

static int64_t count_boxes(const gr_space *space, const int64_t *box) {
    int64_t count = 1;
    for (int d = 0; d < space->ndim; d++)
        if (box[d] != space->dim[d].extent)
            count *= gr_ceil_div(space->dim[d].extent, box[d]);
    return count;
}

static bool exceeds(int64_t value, int64_t limit) {
    return limit != 0 && value > limit;
}

// Only an array that is not in C order can span more positions than it has elements.
static void narrow_positions(const gr_space *space, int64_t limit, int64_t *box) {
    for (;;) {
        int64_t positions = 1;
        int64_t farthest = 0;
        int widest = 0;
        for (int d = 0; d < space->ndim; d++) {
            int64_t reach = (box[d] - 1) * llabs(space->dim[d].stride[GR_POSITIONS]);
            positions += reach;
            widest = reach > farthest ? d : widest;
            farthest = gr_max(farthest, reach);
        }
        if (!exceeds(positions, limit))
            return;
        halve(&box[widest]);
    }
}

void gr_cut_job(const gr_job *job, const gr_limits *limits, gr_cut *cut) {
    start_box(&job->kept, limits->dims, cut->kept);
    start_box(&job->reduced, limits->dims, cut->reduced);
    narrow_positions(&job->reduced, limits->positions, cut->reduced);
    while (exceeds(box_size(&job->kept, cut->kept), limits->outputs))
        halve(&cut->kept[outermost(job, &job->kept, cut->kept, false)]);
    while (exceeds(box_size(&job->reduced, cut->reduced), limits->length))
        halve(&cut->reduced[outermost(job, &job->reduced, cut->reduced, false)]);
    while (
        exceeds(box_size(&job->kept, cut->kept) * gr_max(box_size(&job->reduced, cut->reduced), 1),
                limits->elements))
        shrink(job, cut, false);
    while (limits->host_bytes != 0 && host_bytes(job, cut) > limits->host_bytes)
        shrink(job, cut, true);
    cut->parts = count_boxes(&job->reduced, cut->reduced);
    cut->slabs = cut->parts * count_boxes(&job->kept, cut->kept);
}

void gr_cut_between_outputs(const gr_job *job, int64_t outputs, int dims, gr_cut *cut) {
    start_box(&job->kept, dims, cut->kept);
    start_box(&job->reduced, 0, cut->reduced);
    while (exceeds(box_size(&job->kept, cut->kept), outputs))
        halve(&cut->kept[outermost(job, &job->kept, cut->kept, false)]);
    cut->parts = 1;
    cut->slabs = count_boxes(&job->kept, cut->kept);
}

static void select_box(gr_job *slab, gr_space *space, const int64_t *box, int64_t index) {
    for (int d = 0; d < space->ndim; d++) {
        gr_dim *dim = &space->dim[d];
        if (box[d] == dim->extent)
            continue;
        int64_t boxes = gr_ceil_div(dim->extent, box[d]);
        int64_t start = index % boxes * box[d];
        index /= boxes;
        dim->extent = gr_min(box[d], dim->extent - start);
        for (int operand = 0; operand < GR_MOST_OPERANDS; operand++)
            if (dim->stride[operand] != 0)
                slab->operand[operand].data += start * dim->stride[operand];
    }
}

void gr_narrow_to_slab(gr_job *slab, const gr_cut *cut, int64_t index) {
    GR_ASSERT(index >= 0 && index < cut->slabs);
    if (cut->slabs == 1)
        return;
    select_box(slab, &slab->reduced, cut->reduced, index % cut->parts);
    select_box(slab, &slab->kept, cut->kept, index / cut->parts);
    gr_plan(slab);
}
