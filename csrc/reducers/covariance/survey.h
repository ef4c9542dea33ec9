// A survey finds the range of a variable, and its lowest bit. Those give the scale of its features.
#pragma once

#include "numeric/edges.h"
#include "numeric/keys.h"
#include "reducers/covariance/tiles.h"

// In a pairwise job, gaps are then the only NaNs.
GR_INLINE double gr_with_gap(bool skips_nan, double value, bool is_missing) {
    return is_missing ? (double)NAN : value != value && !skips_nan ? (double)INFINITY : value;
}

// This is a survey under way. `finest` is at most the lowest bit that is set in any element.
typedef struct {
    double greatest, least, finest;
    uint64_t has_nan, has_infinity;
} gr_running_survey;

GR_INLINE gr_running_survey gr_begin_survey(void) {
    const gr_running_survey survey = {-(double)INFINITY, (double)INFINITY, (double)INFINITY, 0, 0};
    return survey;
}

// Clearing the last set bit of a power of two takes half of it or more, which will do.
GR_INLINE gr_running_survey gr_survey_element(gr_running_survey survey, double value) {
    const double size = fabs(value);
    const uint64_t bits = gr_bits_of_double(size);
    const double last_bit = size - gr_double_of_bits(bits & (bits - 1));
    const bool is_finite = size < (double)INFINITY;
    survey.greatest = (is_finite & (value > survey.greatest)) ? value : survey.greatest;
    survey.least = (is_finite & (value < survey.least)) ? value : survey.least;
    survey.finest = ((size > 0) & (last_bit < survey.finest)) ? last_bit : survey.finest;
    survey.has_nan = value != value ? 1 : survey.has_nan;
    survey.has_infinity = size == (double)INFINITY ? 1 : survey.has_infinity;
    return survey;
}

GR_INLINE uint64_t gr_key_of_double(double value) {
    return gr_key_of_element(GR_FLOAT64, gr_bits_of_double(value));
}

GR_INLINE double gr_double_of_key(uint64_t key) {
    return gr_double_of_bits(gr_element_of_key(GR_FLOAT64, key));
}

GR_INLINE gr_survey gr_end_survey(const gr_covariance_job *job, gr_running_survey survey) {
    const gr_survey ended = {{gr_key_of_double(survey.greatest), gr_key_of_double(-survey.least),
                              ~gr_bits_of_double(survey.finest), job->is_pairwise && survey.has_nan,
                              survey.has_infinity || (!job->is_pairwise && survey.has_nan)}};
    return ended;
}

// Each finite element of a variable, less the shift, is below 2^top in size, and is a multiple of
// 2^(top - width). A width of zero means that all are zero.
typedef struct {
    double shift;
    int top, width;
    int holds;       // GR_HAS_GAP and GR_HAS_BAD
    bool is_rounded; // it has integers that no double holds
} gr_scale;

GR_INLINE int gr_exponent_above(double positive) {
    const gr_unrounded value = gr_unrounded_of_double(positive);
    return value.exponent + 64 - gr_leading_zeros(value.significand);
}

// An offset that is common to all elements would drown their covariance. Where they are within a
// factor of two of one another, it is subtracted, and that is exact (Sterbenz's lemma).
GR_NOINLINE gr_scale gr_scale_of(const gr_covariance_job *job, int32_t variable) {
    const uint64_t *word = job->surveys[variable].word;
    const double greatest = gr_double_of_key(word[GR_GREATEST_KEY]);
    const double least = -gr_double_of_key(word[GR_LEAST_KEY]);
    gr_scale scale = {0, 0, 0, 0, false};
    scale.holds = (word[GR_GAP_SEEN] ? GR_HAS_GAP : 0) | (word[GR_BAD_SEEN] ? GR_HAS_BAD : 0);
    if (!(least <= greatest))
        return scale;
    scale.is_rounded = gr_is_long_integer(job->source[variable >= job->first_variables].type) &&
                       (greatest >= 0x1p53 || least <= -0x1p53);
    if (!job->is_exact && least > 0 && greatest <= 2 * least)
        scale.shift = least;
    if (!job->is_exact && greatest < 0 && least >= 2 * greatest)
        scale.shift = greatest;
    const double reach = fmax(greatest - scale.shift, scale.shift - least);
    if (reach == 0)
        return scale;
    scale.top = gr_exponent_above(fmax(reach, 0x1p-1000)); // so that 2^-top is a double
    const double finest = gr_double_of_bits(~word[GR_FINEST_KEY]);
    scale.width = scale.top - (scale.is_rounded ? 0 : gr_exponent_above(finest) - 1);
    return scale;
}

// What the variables on one side of a tile hold between them.
typedef struct {
    int width, holds;
} gr_side;

GR_INLINE gr_side gr_side_of(const gr_scale *scales, int count) {
    gr_side side = {0, 0};
    for (int i = 0; i < count; i++) {
        side.width = scales[i].width > side.width ? scales[i].width : side.width;
        side.holds |= scales[i].holds;
    }
    return side;
}
