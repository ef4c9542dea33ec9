#include "cpu/vector/vector.h"

#define QUOTE_EXPANDED(name) #name
#define QUOTE(name) QUOTE_EXPANDED(name)

const gr_loops GR_FOR_ISA(gr_loops) = {
    .name = QUOTE(GR_ISA),
    .add = {[GR_REAL_SUM] = GR_FOR_ISA(gr_add_reals),
            [GR_INTEGER_SUM] = GR_FOR_ISA(gr_add_integers),
            [GR_COUNT] = GR_FOR_ISA(gr_add_counts),
            [GR_EXTREMES] = GR_FOR_ISA(gr_add_extremes),
            [GR_POSITION] = GR_FOR_ISA(gr_add_position),
            [GR_PRODUCTS] = GR_FOR_ISA(gr_add_products),
            [GR_MOMENTS] = GR_FOR_ISA(gr_add_moments)},
    .add_exact_moments = GR_FOR_ISA(gr_add_exact_moments),
    .count_kept = GR_FOR_ISA(gr_count_kept),
    .round_real = GR_FOR_ISA(gr_round_reals),
    .round_tile = GR_FOR_ISA(gr_round_single_tile),
    .convert = GR_FOR_ISA(gr_convert_elements),
    .blank = GR_FOR_ISA(gr_blank_elements),
    .exclude = GR_FOR_ISA(gr_exclude_missing),
    .mark_nan = GR_FOR_ISA(gr_mark_nan_elements),
    .transpose = GR_FOR_ISA(gr_transpose_elements),
    .find_groups = GR_FOR_ISA(gr_find_plain_groups),
    .count_stretch = GR_FOR_ISA(gr_count_in_slots),
    .add_stretch = GR_FOR_ISA(gr_add_reals_to_slots),
};
