// Cuts a job of rolling windows into sections that a back end takes whole. A section of a long line
// has the elements of all its windows, so it overlaps its neighbours and needs nothing of them.
#include "engine/drivers.h"

#include "engine/lines.h"
#include "plan/plan.h"

enum {
    SECTION_ELEMENTS = 1 << 27, // bounds the scratch for the totals of tiles
    // A section's lines are at least this many windows long, so that little is read twice.
    SECTION_WINDOWS = 8,
    SHORTEST_SECTION = 4096,
};

// Raises `min_count` to the fewest elements that have such a statistic.
static int64_t fewest_elements(const gr_recipe *recipe, gr_window window) {
    const double needed = recipe->finalizer[0] == GR_TOTAL ? 0 : fmax(floor(recipe->ddof) + 1, 1);
    return gr_max(window.min_count, (int64_t)fmin(needed, (double)window.length + 1));
}

static bool run_section(gr_backend *backend, const gr_job *section, gr_error *error) {
    return backend->run_subjob(backend, section, error);
}

// Leaves the job `count` results of each line, from `first` on, and the elements of their windows.
static void narrow_to_results(gr_job *job, int64_t first, int64_t count) {
    gr_window *window = &job->window;
    gr_dim *along = &job->reduced.dim[0];
    const int64_t begin = gr_max(first + window->lead - (window->length - 1), 0);
    along->extent = gr_min(first + count + window->lead, along->extent) - begin;
    for (int input = GR_FIRST_INPUT; input < job->operands; input++)
        if (along->stride[input] != 0)
            job->operand[input].data += begin * along->stride[input];
    job->operand[GR_OUT].data += first * job->result_axis.step;
    job->result_axis.length = count;
    window->lead += first - begin;
}

bool gr_drive_windows(gr_backend *backend, const gr_job *given, gr_error *error) {
    GR_COPY_JOB(job, given);
    const int64_t length = job.result_axis.length;
    job.window = gr_window_within(job.window, length);
    job.window.min_count = fewest_elements(&job.recipe, job.window);
    const int64_t most = gr_min(gr_most_line_elements(backend, &job), SECTION_ELEMENTS);
    const int64_t wanted = gr_walks_rows(&job)
                               ? length
                               : gr_max(SECTION_WINDOWS * job.window.length, SHORTEST_SECTION);
    const int64_t lines =
        gr_min(gr_max(most / gr_min(wanted, length), 1), gr_space_size(&job.kept));
    const int64_t results = gr_max(most / lines, job.window.length);
    gr_cut cut;
    gr_cut_between_outputs(&job, lines, backend->limits.dims, &cut);
    const int64_t parts = gr_ceil_div(length, results);
    for (int64_t index = 0; index < (job.report ? 1 : cut.slabs * parts); index++) {
        GR_SLAB(section, &job, &cut, index / parts);
        gr_order_by_position(&section);
        const int64_t first = index % parts * results;
        narrow_to_results(&section, first, gr_min(results, length - first));
        if (!gr_run_as_lines(backend, &section, run_section, error))
            return false;
    }
    return true;
}
