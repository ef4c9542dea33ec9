// The extremes of windows along dense rows of floats take so little arithmetic that moving them
// into lanes would cost most of the time. So here a tile is as long as a window, and its suffixes
// wait in the cells of its results. Plain comparisons cannot order NaNs or the two zeros, so any of
// those leaves the job to the batches (cpu/lines/windows.c).
#include "cpu/lines/window_extremes.h"

#include <stdatomic.h>

#include "cpu/backend.h"
#include "numeric/float_mode.h"
#include "threads/pool.h"

enum { PIECE_ELEMENTS = 1 << 13, SHORTEST_LINE = 64 };

typedef struct {
    const gr_job *job;
    int64_t lines, results, cuts; // of a piece, and the pieces along a line
    atomic_bool has_failed;
} extremes_grid;

// One line's elements and results, and those from `first` to `end` of the results.
typedef struct {
    const void *elements;
    void *results;
    int64_t length, first, end;
    gr_window window;
} stretch;

// On x86, fmax is a call, and compilers may turn a comparison into moves between registers.
#ifdef __x86_64__
#define CHOOSE(instruction, function, a, b) __asm__(instruction " %1, %0" : "+x"(a) : "x"(b))
#else
#define CHOOSE(instruction, function, a, b) ((a) = function(a, b))
#endif
#define DEFINE_CHOICE(name, Real, instruction, function)                                           \
    GR_INLINE Real name(Real a, Real b) {                                                          \
        CHOOSE(instruction, function, a, b);                                                       \
        return a;                                                                                  \
    }
DEFINE_CHOICE(least_floats_of, float, "minss", fminf)
DEFINE_CHOICE(greatest_floats_of, float, "maxss", fmaxf)
DEFINE_CHOICE(least_doubles_of, double, "minsd", fmin)
DEFINE_CHOICE(greatest_doubles_of, double, "maxsd", fmax)

// In a whole tile the two passes run together, since each waits for its own last step. They cross
// in the middle. A tile at an end may lack results, and its windows may lack elements.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
#define DEFINE_ROLLING(name, Real, Bits, loser)                                                    \
    GR_INLINE void name##_whole(const Real *entering, Real *restrict results, int64_t length) {    \
        const Real *leaving = entering - (length - 1);                                             \
        Real prefix = loser;                                                                       \
        Real suffix = loser;                                                                       \
        int64_t up = 0;                                                                            \
        int64_t down = length - 1;                                                                 \
        for (; up < down; up++, down--) {                                                          \
            results[up] = prefix = name##_of(prefix, entering[up]);                                \
            results[down] = suffix = name##_of(suffix, leaving[down]);                             \
        }                                                                                          \
        if (up == down)                                                                            \
            results[up] = loser;                                                                   \
        for (; up < length; up++, down--) {                                                        \
            results[up] = name##_of(results[up], prefix = name##_of(prefix, entering[up]));        \
            results[down] = name##_of(results[down], suffix = name##_of(suffix, leaving[down]));   \
        }                                                                                          \
    }                                                                                              \
    static void name##_at_end(stretch part, int64_t first) {                                       \
        const int64_t length = part.window.length;                                                 \
        const int64_t count = gr_min(length, part.end - first);                                    \
        const int64_t entering = first + part.window.lead;                                         \
        const Real *x = part.elements;                                                             \
        Real *results = (Real *)part.results + first;                                              \
        Real best = loser;                                                                         \
        for (int64_t i = length - 1, at = entering; i >= 0; i--, at--) {                           \
            best = at >= 0 && at < part.length ? name##_of(best, x[at]) : best;                    \
            if (i < count)                                                                         \
                results[i] = best;                                                                 \
        }                                                                                          \
        best = loser;                                                                              \
        for (int64_t i = 0, at = entering; i < count; i++, at++) {                                 \
            best = at < part.length ? name##_of(best, x[at]) : best;                               \
            const int64_t elements = gr_min(at + 1, part.length) - gr_max(at + 1 - length, 0);     \
            results[i] =                                                                           \
                elements < part.window.min_count ? (Real)NAN : name##_of(results[i], best);        \
        }                                                                                          \
    }                                                                                              \
    static bool name(stretch part) {                                                               \
        const int64_t length = part.window.length;                                                 \
        const int64_t lag = length - 1 - part.window.lead;                                         \
        const int64_t end = gr_min(part.end + part.window.lead, part.length);                      \
        /* The first term has the sign bit for a NaN, and the second for -0. */                    \
        const Bits sign = (Bits)1 << (8 * sizeof(Bits) - 1);                                       \
        const Bits infinity = (Bits)gr_infinity_bits(sizeof(Bits) == 4 ? GR_FLOAT32 : GR_FLOAT64); \
        Bits odd = 0;                                                                              \
        for (int64_t at = gr_max(part.first - lag, 0); at < end; at++) {                           \
            const Bits bits = ((const Bits *)part.elements)[at];                                   \
            odd |= (infinity - (bits & ~sign)) | (bits & ~(bits - 1));                             \
        }                                                                                          \
        for (int64_t first = part.first; first < part.end; first += length) {                      \
            if (first >= lag && first + length + part.window.lead <= end)                          \
                name##_whole((const Real *)part.elements + first + part.window.lead,               \
                             (Real *)part.results + first, length);                                \
            else                                                                                   \
                name##_at_end(part, first);                                                        \
        }                                                                                          \
        return !(odd & sign);                                                                      \
    }
// NOLINTEND(bugprone-macro-parentheses)

DEFINE_ROLLING(least_floats, float, uint32_t, INFINITY)
DEFINE_ROLLING(greatest_floats, float, uint32_t, -INFINITY)
DEFINE_ROLLING(least_doubles, double, uint64_t, (double)INFINITY)
DEFINE_ROLLING(greatest_doubles, double, uint64_t, -(double)INFINITY)

static bool run_piece(void *context, int64_t index, int worker, gr_error *error) {
    extremes_grid *grid = context;
    const gr_job *job = grid->job;
    if (!gr_may_continue(job, worker, error))
        return false;
    const bool is_least = job->recipe.finalizer[0] == GR_LEAST;
    bool (*const roll)(stretch) = job->recipe.x_type == GR_FLOAT32
                                      ? (is_least ? least_floats : greatest_floats)
                                      : (is_least ? least_doubles : greatest_doubles);
    const int64_t first = index % grid->cuts * grid->results;
    const int64_t first_line = index / grid->cuts * grid->lines;
    const int64_t end_line = gr_min(first_line + grid->lines, gr_space_size(&job->kept));
    gr_float_mode callers;
    gr_enter_float_mode(&callers);
    for (int64_t line = first_line; line < end_line && !grid->has_failed; line++) {
        int64_t at[GR_MOST_OPERANDS];
        gr_space_locate(&job->kept, 0, line, at);
        if (!roll((stretch){job->operand[GR_VALUES].data + at[GR_VALUES],
                            job->operand[GR_OUT].data + at[GR_OUT], job->reduced.dim[0].extent,
                            first, gr_min(first + grid->results, job->result_axis.length),
                            job->window}))
            grid->has_failed = true;
    }
    gr_restore_float_mode(&callers);
    return true;
}

bool gr_try_plain_extremes(const gr_job *job, bool *is_done, gr_error *error) {
    const gr_recipe *recipe = &job->recipe;
    const int size = job->operand[GR_VALUES].size;
    const int64_t results = job->result_axis.length;
    *is_done = false;
    if (!recipe->traits.selects || !gr_is_native_real(recipe->x_type) ||
        recipe->result_type != recipe->x_type || gr_has_masks(job) || recipe->force_exact ||
        job->reduced.dim[0].stride[GR_VALUES] != size || job->result_axis.step != size ||
        job->window.min_count > job->window.length || results < SHORTEST_LINE)
        return true;
    const int64_t tiles = gr_max(PIECE_ELEMENTS / job->window.length, 4);
    extremes_grid grid = {job, gr_max(PIECE_ELEMENTS / results, 1), tiles * job->window.length, 0,
                          false};
    grid.cuts = gr_ceil_div(results, grid.results);
    const int64_t pieces = gr_ceil_div(gr_space_size(&job->kept), grid.lines) * grid.cuts;
    const int64_t threads =
        gr_ceil_div(gr_space_size(&job->kept) * results * size, GR_BYTES_PER_THREAD);
    const bool ok =
        gr_parallel_for(pieces, (int)gr_min(job->threads, threads), run_piece, &grid, error);
    *is_done = ok && !grid.has_failed;
    return ok;
}
