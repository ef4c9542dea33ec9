// Takes the tiles of a batch side by side, a step at a time (cpu/lines/windows.h). Each loop is
// written once, and compiled for each finalizer.
#include "cpu/lines/windows.h"
#include "cpu/vector/vector.h"

typedef gr_window_batch batch;

// A running total is an enclosure, a key, or the deviations. Words that it lacks are never stored.
typedef struct {
    double a, b, c, d;
} total;

GR_INLINE bool squares(gr_finalizer kind) {
    return kind == GR_VARIANCE || kind == GR_DEVIATION;
}

#define LOAD(kind, words, i)                                                                       \
    ((total){(words)[0][i], (kind) == GR_GREATEST ? 0 : (words)[1][i],                             \
             (kind) == GR_GREATEST ? 0 : (words)[2][i], squares(kind) ? (words)[3][i] : 0})

GR_INLINE void store(gr_finalizer kind, double *first_word, ptrdiff_t word_step, total t) {
    first_word[0] = t.a;
    if (kind != GR_GREATEST) {
        first_word[word_step] = t.b;
        first_word[2 * word_step] = t.c;
    }
    if (squares(kind))
        first_word[3 * word_step] = t.d;
}

GR_INLINE total of_enclosure(gr_enclosure sum) {
    return (total){sum.head, sum.tail, sum.error_bound, 0};
}

GR_INLINE gr_enclosure enclosure_of(total t) {
    return gr_enclosure_of(t.a, t.b, t.c);
}

GR_INLINE total of_deviations(gr_deviations sums) {
    return (total){sums.sum.high, sums.sum.low, sums.squares.head, sums.squares.tail};
}

GR_INLINE gr_deviations deviations_of(total t) {
    return (gr_deviations){{t.a, t.b}, {t.c, t.d}};
}

// Not all vector units compare unsigned words, so a key has its top bit flipped. This is its own
// inverse.
GR_INLINE double signed_key(double x) {
    const uint64_t bits = gr_bits_of_double(x);
    return gr_double_of_bits(bits ^ ((int64_t)bits < 0 ? INT64_MAX : 0));
}

GR_INLINE total nothing(gr_finalizer kind) {
    return (total){kind == GR_GREATEST ? -0.0 : 0, 0, 0, 0};
}

GR_INLINE total merged(gr_finalizer kind, total s, total t) {
    if (kind == GR_GREATEST)
        return (total){
            (int64_t)gr_bits_of_double(s.a) > (int64_t)gr_bits_of_double(t.a) ? s.a : t.a, 0, 0, 0};
    return squares(kind) ? of_deviations(gr_deviations_merge(deviations_of(s), deviations_of(t)))
                         : of_enclosure(gr_enclosure_merge(enclosure_of(s), enclosure_of(t)));
}

GR_INLINE bool is_there(double x) {
    return gr_bits_of_double(x) != GR_NO_ELEMENT;
}

// Adds an element to a lane's running total, and returns that.
GR_INLINE total add(batch *self, gr_finalizer kind, int lane, double x) {
    total t = LOAD(kind, self->running, lane);
    if (kind == GR_GREATEST) {
        t = merged(kind, t, (total){signed_key(x), 0, 0, 0});
    } else if (squares(kind)) {
        const double shift = self->shift[lane];
        const double scale = gr_inverse_of_power(self->unit[lane]);
        t = of_deviations(
            gr_deviations_add(deviations_of(t), is_there(x) ? x : shift, scale, shift * scale));
    } else {
        t = of_enclosure(gr_enclosure_add(enclosure_of(t), is_there(x) ? x : 0));
    }
    store(kind, &self->running[0][lane], GR_BATCH_LANES, t);
    self->count[lane] += is_there(x) ? 1 : 0;
    return t;
}

GR_INLINE void clear_running(batch *self, gr_finalizer kind) {
    const int lanes = self->lanes;
    GR_SIMD
    for (int lane = 0; lane < lanes; lane++)
        store(kind, &self->running[0][lane], GR_BATCH_LANES, nothing(kind));
}

static gr_precision precision_of(const batch *self) {
    return gr_precision_of_pairs(self->tiles->length + 2);
}

// The last finite element that it sees becomes the shift.
GR_INLINE void survey_row(batch *self, const double *row) {
    const int lanes = self->lanes;
    GR_SIMD
    for (int lane = 0; lane < lanes; lane++) {
        const double x = row[lane];
        const double size = gr_is_finite(x) ? fabs(x) : 0;
        const double lowest = gr_lowest_bit64(size);
        const double grain = self->grain[lane];
        const double largest = self->largest[lane];
        const double shift = self->shift[lane];
        self->grain[lane] = lowest < grain ? lowest : grain;
        self->largest[lane] = size > largest ? size : largest;
        self->shift[lane] = gr_is_finite(x) ? x : shift;
    }
}

// The shift is the last finite element of `earlier`, unless `later` has one, and then its first.
static void survey(batch *self, const double *earlier, const double *later) {
    for (int lane = 0; lane < self->lanes; lane++) {
        self->shift[lane] = self->largest[lane] = 0;
        self->grain[lane] = (double)INFINITY;
    }
    for (int step = 0; step < self->tiles->length; step++)
        survey_row(self, earlier + (ptrdiff_t)step * self->pitch);
    for (int step = self->tiles->length - 1; later && step >= 0; step--)
        survey_row(self, later + (ptrdiff_t)step * self->pitch);
}

GR_INLINE gr_survey survey_of(const batch *self, int lane) {
    return (gr_survey){self->shift[lane], self->grain[lane], self->largest[lane]};
}

GR_INLINE gr_window_frame frame_of(const batch *self, int lane) {
    return (gr_window_frame){self->shift[lane], self->unit[lane], self->grain[lane],
                             self->sum_error[lane], self->squares_error[lane]};
}

GR_INLINE void set_frame(batch *self, int lane, gr_window_frame frame, double most_elements,
                         gr_precision precision) {
    self->shift[lane] = frame.shift;
    self->unit[lane] = frame.unit;
    self->grain[lane] = frame.grain;
    self->sum_error[lane] = frame.sum_error;
    self->squares_error[lane] = frame.squares_error;
    self->spread_error[lane] = gr_spread_error_of(&frame, most_elements, precision).rest;
}

static void keep_totals(const batch *self, gr_finalizer kind, gr_window_total *kept) {
    for (int lane = 0; lane < self->lanes; lane++, kept++) {
        const total t = LOAD(kind, self->running, lane);
        *kept =
            (gr_window_total){.count = (int32_t)self->count[lane], .is_spoilt = self->is_spoilt};
        if (kind == GR_GREATEST) {
            kept->key = gr_bits_of_double(t.a) ^ gr_sign_bit(GR_FLOAT64);
        } else if (squares(kind)) {
            kept->survey = survey_of(self, lane);
            const gr_window_frame frame =
                gr_window_frame_of(self->recipe->x_type == GR_FLOAT64, kept->survey);
            const gr_moments_total sums =
                gr_enclose_deviations(&frame, deviations_of(t), kept->count, precision_of(self));
            kept->sum = sums.sum;
            kept->squares = sums.squares;
        } else {
            kept->sum = enclosure_of(t);
        }
    }
}

GR_INLINE void total_tiles(batch *self, gr_finalizer kind) {
    const int lanes = self->lanes;
    if (squares(kind))
        survey(self, self->entering, NULL);
    for (int lane = 0; lane < lanes; lane++) {
        self->count[lane] = 0;
        if (squares(kind))
            self->unit[lane] = gr_unit_for(self->recipe->x_type == GR_FLOAT64, self->largest[lane]);
    }
    clear_running(self, kind);
    for (int step = self->tiles->length - 1; step >= 0; step--) {
        if (step + 1 + self->tiles->rest == self->tiles->length)
            keep_totals(self, kind, self->middles);
        const double *row = self->entering + (ptrdiff_t)step * self->pitch;
        GR_SIMD
        for (int lane = 0; lane < lanes; lane++)
            add(self, kind, lane, row[lane]);
    }
    keep_totals(self, kind, self->totals);
}

void GR_FOR_ISA(gr_total_tiles)(batch *self) {
    if (self->recipe->traits.selects)
        total_tiles(self, GR_GREATEST);
    else if (self->recipe->traits.squares)
        total_tiles(self, GR_VARIANCE);
    else
        total_tiles(self, GR_TOTAL);
}

// Starts each lane's running total and count as those of its middle, and finds its frame.
GR_INLINE void begin_with_middles(batch *self, gr_finalizer kind) {
    const int lanes = self->lanes;
    const gr_precision precision = precision_of(self);
    const bool are_float64 = self->recipe->x_type == GR_FLOAT64;
    const double of_tile = 2.0 * self->tiles->length;
    clear_running(self, kind);
    if (squares(kind))
        survey(self, self->leaving, self->entering);
    for (int lane = 0; self->middles && lane < lanes; lane++) {
        const gr_window_total *middle = self->middles + lane;
        self->count[lane] = middle->count;
        self->is_spoilt |= middle->is_spoilt != 0;
        total t = of_enclosure(middle->sum);
        if (kind == GR_GREATEST) {
            t.a = gr_double_of_bits(middle->key ^ gr_sign_bit(GR_FLOAT64));
        } else if (squares(kind)) {
            gr_deviations sums = {{0, 0}, {0, 0}};
            const gr_survey own = survey_of(self, lane);
            set_frame(self, lane,
                      middle->count > 0 ? gr_frame_of_middle(self->recipe, *middle, own, &sums)
                                        : gr_window_frame_of(are_float64, own),
                      middle->count + of_tile, precision);
            t = of_deviations(sums);
        }
        store(kind, &self->running[0][lane], GR_BATCH_LANES, t);
    }
    if (self->middles)
        return;
    GR_SIMD
    for (int lane = 0; lane < lanes; lane++) {
        self->count[lane] = 0;
        if (squares(kind))
            set_frame(self, lane, gr_window_frame_of(are_float64, survey_of(self, lane)), of_tile,
                      precision);
    }
}

// A result that is also exact can be rounded again, even from a tie.
GR_INLINE gr_result round_sum(gr_finalizer kind, gr_enclosure sum, double count, bool *is_exact) {
    const gr_ends ends = gr_enclosure_ends(kind == GR_MEAN ? gr_enclosure_divide(sum, count) : sum);
    const double lower = ends.head + ends.lower;
    const bool is_nan = sum.head != sum.head;
    *is_exact = (ends.lower == 0) & (ends.upper == 0);
    return gr_result_of(is_nan ? gr_nan_bits(GR_FLOAT64) : gr_bits_of_double(lower),
                        is_nan | (lower - (ends.head + ends.upper) == 0));
}

// Takes the results of one step that the vector loop left. `leaving` has been counted out already.
static void round_the_rest(batch *self, ptrdiff_t row) {
    const gr_recipe *recipe = self->recipe;
    const gr_finalizer kind = recipe->finalizer[0];
    for (int lane = 0; lane < self->lanes; lane++) {
        if (gr_bits_of_double(self->results[row + lane]) != GR_UNPROVED)
            continue;
        const total t =
            merged(kind, LOAD(kind, self->suffixes, row + lane), LOAD(kind, self->running, lane));
        const int32_t count = (int32_t)self->count[lane] + is_there(self->leaving[row + lane]);
        gr_result result;
        if (squares(kind)) {
            const gr_window_frame frame = frame_of(self, lane);
            result = gr_round_deviations(recipe, &frame, deviations_of(t), count,
                                         precision_of(self), self->entering[lane] == frame.shift);
        } else {
            result = gr_round_window_sum(recipe, enclosure_of(t), count);
        }
        if (result.proved)
            self->results[row + lane] = gr_real_value(recipe->result_type, result.bits);
        self->has_unproved |= !result.proved;
    }
}

GR_INLINE void roll_forwards(batch *self, gr_finalizer kind, bool narrows) {
    const gr_window_tiles tiles = *self->tiles;
    const int lanes = self->lanes;
    const gr_ties ties = gr_ties_of(self->recipe->result_type);
    const uint64_t sign = gr_staged_sign(self->recipe, GR_FLOAT64);
    const double ddof = gr_ddof_for_exact_degrees(self->recipe->ddof, tiles.window);
    const double share = gr_spread_error_of(&(gr_window_frame){0}, 0, precision_of(self)).share;
    const double min_count = tiles.min_count;
    for (int step = 0; step < tiles.length; step++) {
        const ptrdiff_t row = (ptrdiff_t)step * self->pitch;
        const double *entering = self->entering + row;
        const double *leaving = self->leaving + row;
        uint64_t doubts = 0;
        GR_SIMD_REDUCE(|, doubts)
        for (int lane = 0; lane < lanes; lane++) {
            const total prefix = add(self, kind, lane, entering[lane]);
            const total t = merged(kind, LOAD(kind, self->suffixes, row + lane), prefix);
            const double n = self->count[lane];
            self->count[lane] = n - (is_there(leaving[lane]) ? 1 : 0);
            bool is_exact = kind == GR_GREATEST;
            gr_result result;
            if (kind == GR_GREATEST) {
                const double x = signed_key(t.a);
                result = gr_result_of(
                    x == x ? gr_bits_of_double(x) ^ sign : gr_nan_bits(GR_FLOAT64), true);
            } else if (squares(kind)) {
                result = gr_quick_deviations(
                    kind == GR_DEVIATION, deviations_of(t), gr_window_divisor_of(true, n, ddof),
                    (gr_spread_error){share, self->spread_error[lane]}, self->unit[lane]);
            } else {
                result = round_sum(kind, enclosure_of(t), n, &is_exact);
            }
            const uint64_t of_tie =
                narrows && gr_may_be_tie(ties, gr_double_of_bits(result.bits)) ? GR_UNPROVED : 0;
            const uint64_t doubt = ((result.proved ? 0 : GR_UNPROVED) | (is_exact ? 0 : of_tie)) &
                                   (n < min_count ? 0 : GR_UNPROVED);
            self->results[row + lane] =
                gr_double_of_bits((n < min_count ? gr_nan_bits(GR_FLOAT64) : result.bits) | doubt);
            doubts |= doubt;
        }
        if (doubts)
            round_the_rest(self, row);
    }
}

GR_INLINE void roll_backwards(batch *self, gr_finalizer kind) {
    const int lanes = self->lanes;
    begin_with_middles(self, kind);
    for (int step = self->tiles->length - 1; step >= 0; step--) {
        const ptrdiff_t row = (ptrdiff_t)step * self->pitch;
        const double *leaving = self->leaving + row;
        GR_SIMD
        for (int lane = 0; lane < lanes; lane++)
            store(kind, &self->suffixes[0][row + lane], GR_BATCH_ROOM,
                  add(self, kind, lane, leaving[lane]));
    }
    clear_running(self, kind);
}

GR_INLINE void roll_either_width(batch *self, gr_finalizer kind) {
    if (self->recipe->result_type == GR_FLOAT64)
        roll_forwards(self, kind, false);
    else
        roll_forwards(self, kind, true);
}

void GR_FOR_ISA(gr_roll_tiles)(batch *self) {
    const gr_finalizer finalizer = self->recipe->finalizer[0];
    if (self->recipe->traits.selects) {
        roll_backwards(self, GR_GREATEST);
        roll_forwards(self, GR_GREATEST, false);
        return;
    }
    if (squares(finalizer))
        roll_backwards(self, GR_VARIANCE);
    else
        roll_backwards(self, GR_TOTAL);
    if (self->is_spoilt || self->recipe->force_exact) {
        memset(self->results, 0xFF, sizeof(double) * (size_t)(self->tiles->length * self->pitch));
        self->has_unproved = true;
        return;
    }
    switch (finalizer) {
    case GR_TOTAL: roll_either_width(self, GR_TOTAL); break;
    case GR_MEAN: roll_either_width(self, GR_MEAN); break;
    case GR_VARIANCE: roll_either_width(self, GR_VARIANCE); break;
    default: roll_either_width(self, GR_DEVIATION); break;
    }
}
