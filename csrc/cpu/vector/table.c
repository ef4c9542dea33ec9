// This is the table through which the walk reaches one instruction set's loops.
#include "cpu/vector/vector.h"

#define QUOTE_EXPANDED(name) #name
#define QUOTE(name) QUOTE_EXPANDED(name)

#define LOOPS_OF(NAME, name, ...) [NAME] = &GR_FOR_ISA(gr_##name##_loops),

const gr_loops GR_FOR_ISA(gr_loops) = {
    .name = QUOTE(GR_ISA),
    .of = {GR_REDUCER_TABLE(LOOPS_OF)},
    .count_kept = GR_FOR_ISA(gr_count_kept),
    .convert = GR_FOR_ISA(gr_convert_elements),
    .blank = GR_FOR_ISA(gr_blank_elements),
    .exclude = GR_FOR_ISA(gr_exclude_missing),
    .mark_nan = GR_FOR_ISA(gr_mark_nan_elements),
    .transpose = GR_FOR_ISA(gr_transpose_elements),
    .find_groups = GR_FOR_ISA(gr_find_plain_groups),
    .count_stretch = GR_FOR_ISA(gr_count_in_slots),
    .add_stretch = GR_FOR_ISA(gr_add_to_slots),
    .add_scattered = GR_FOR_ISA(gr_add_scattered_rows),
    .round_scattered = GR_FOR_ISA(gr_round_scattered_slots),
    .survey_panel = GR_FOR_ISA(gr_survey_panel),
    .multiply_panel = GR_FOR_ISA(gr_multiply_panel),
    .round_panel = GR_FOR_ISA(gr_round_panel),
    .compute_chunk = GR_FOR_ISA(gr_interpret),
    .expand = GR_FOR_ISA(gr_expand_outputs),
    .extend_scan = GR_FOR_ISA(gr_extend_scan),
    .total_tiles = GR_FOR_ISA(gr_total_tiles),
    .roll_tiles = GR_FOR_ISA(gr_roll_tiles),
    .load_tiles = GR_FOR_ISA(gr_load_tiles),
    .store_tiles = GR_FOR_ISA(gr_store_tiles),
    .mask_tiles = GR_FOR_ISA(gr_mask_tiles),
    .make_keys = GR_FOR_ISA(gr_make_keys),
    .select_keys = GR_FOR_ISA(gr_select_keys),
    .count_digits = GR_FOR_ISA(gr_count_digits),
};
