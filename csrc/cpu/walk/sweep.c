// Chooses whether a slab is read by rows or by columns, and how large its tiles are.
#include "cpu/walk/sweep.h"

#include "plan/plan.h"

enum {
    SHORTEST_ROW = 16, // of a tile; below it, loop overhead outweighs gathering across rows
    WIDEST_FOLDED = GR_EXACT_LANES, // the exact pass cannot take a folded block in parts
    FOLDED_LANES = 128,
    // This is the number of rows in a tile of columns. The deeper it is, the less often lanes are
    // merged into enclosures.
    TILE_DEPTH = 64,
    // Short rows that are read as columns are taken this few at a time, so that the next tile can
    // be prefetched whole.
    CROSSWISE_OUTPUTS = 256,
};

// Returns how many rows of a narrow matrix are read as one, to fill whole vectors. It is a power of
// two, and 1 means no folding.
static int fold_of(const gr_job *job) {
    const gr_dim *columns = &job->kept.dim[0];
    const gr_dim *rows = &job->reduced.dim[0];
    if (columns->extent > WIDEST_FOLDED || job->task == GR_ADD_TO_GROUPS)
        return 1;
    for (int input = GR_FIRST_INPUT; input < job->operands; input++)
        if (rows->stride[input] != columns->stride[input] * columns->extent)
            return 1;
    int fold = 1;
    // Merging the folded lanes at the end must stay cheap beside the rows that each has added.
    while ((fold * columns->extent < FOLDED_LANES || fold * columns->extent % 16 != 0) &&
           fold * columns->extent * 2 <= GR_LANES && (int64_t)fold * TILE_DEPTH <= rows->extent)
        fold *= 2;
    return fold;
}

static void bring_longest_forward(gr_space *space) {
    for (int d = 1; d < space->ndim; d++) {
        if (space->dim[0].extent < SHORTEST_ROW && space->dim[d].extent > space->dim[0].extent) {
            gr_dim longer = space->dim[d];
            space->dim[d] = space->dim[0];
            space->dim[0] = longer;
        }
    }
}

// Even a long row of bytes takes little time, so several share the overhead of a block.
static bool reads_rows_of_bytes(const gr_sweep *sweep) {
    return sweep->tiler.by_rows && !sweep->tiler.packs && sweep->job->task == GR_REDUCE &&
           gr_type_size(sweep->tiler.type[GR_VALUES]) == 1 &&
           sweep->job->reduced.dim[0].extent <= GR_TILE_ELEMENTS &&
           (sweep->tiler.second == GR_NO_OPERAND || sweep->tiler.dense[sweep->tiler.second]);
}

void gr_sweep_init(gr_sweep *sweep, gr_job *job, const gr_reader *reader) {
    sweep->job = job;
    const bool has_inner_rows = gr_walks_rows(job);
    const gr_dim *kept = &job->kept.dim[0];
    const gr_dim *reduced = &job->reduced.dim[0];
    bool by_rows = has_inner_rows;
    sweep->fold = by_rows ? 1 : fold_of(job);
    if (sweep->fold == 1 && (by_rows ? reduced : kept)->extent < SHORTEST_ROW) {
        bring_longest_forward(&job->kept);
        bring_longest_forward(&job->reduced);
        by_rows = reduced->extent >= kept->extent;
    }

    gr_dim down = by_rows ? *kept : *reduced;
    for (int operand = 0; operand < GR_MOST_OPERANDS; operand++)
        down.stride[operand] *= sweep->fold;
    gr_tiler_init(&sweep->tiler, job, reader, by_rows ? reduced : kept, &down, by_rows);
    int64_t block = by_rows          ? GR_TILE_ELEMENTS / gr_max(reduced->extent, 1)
                    : has_inner_rows ? CROSSWISE_OUTPUTS
                                     : GR_LANES;
    if (reads_rows_of_bytes(sweep))
        block = gr_max(block, GR_MOST_LONG_ROWS);
    sweep->block = (int)gr_max(1, gr_min(gr_min(block, GR_LANES), kept->extent));
}

int64_t gr_most_steps(const gr_sweep *sweep, int outputs) {
    const int64_t fitting = GR_TILE_ELEMENTS / (outputs * sweep->fold);
    if (reads_rows_of_bytes(sweep))
        return GR_TILE_ELEMENTS;
    return sweep->tiler.by_rows || sweep->tiler.packs ? fitting : gr_max(fitting, TILE_DEPTH);
}

void gr_sweep_outputs(gr_sweep *sweep, const int64_t origin[GR_MOST_OPERANDS], int outputs,
                      gr_tile_visitor *visit, void *context) {
    const gr_space *reduced = &sweep->job->reduced;
    const gr_dim *run = &reduced->dim[0];
    bool by_rows = sweep->tiler.by_rows;
    bool masked = gr_is_masked(sweep->job);
    const int64_t most = gr_most_steps(sweep, outputs);
    sweep->stops = false;

    int64_t runs = run->extent == 0 ? 0 : gr_space_size(reduced) / run->extent;
    for (int64_t index = 0; index < runs; index++) {
        int64_t offset[GR_MOST_OPERANDS];
        gr_space_locate(reduced, 1, index, offset);
        for (int operand = 0; operand < GR_MOST_OPERANDS; operand++)
            offset[operand] += origin[operand];
        for (int64_t left = run->extent; left > 0;) {
            int fold = (int)gr_min(sweep->fold, left);
            int steps = (int)gr_min(most, left / fold);
            gr_tile tile;
            gr_tile kept;
            gr_make_tile(&sweep->tiler, offset, by_rows ? outputs : steps,
                         by_rows ? steps : outputs * fold, &tile, &kept);
            visit(context, &tile, masked ? &kept : NULL);
            if (sweep->stops)
                return;
            left -= (int64_t)steps * fold;
            for (int operand = 0; operand < GR_MOST_OPERANDS; operand++)
                offset[operand] += (int64_t)steps * fold * run->stride[operand];
        }
    }
}
