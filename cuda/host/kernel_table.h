// This is the table of kernels. The row X(NAME, name, image, traits) is the kernel gr_name of the
// file image.cu, which the host calls GR_NAME_KERNEL. host/kernels.c explains the traits.
#pragma once

// clang-format off
#define GR_TYPED .per_reducer = true, .per_type = true
#define GR_FIRST_PASS reducer, GR_TYPED, .shared = TOTALS
#define GR_LATER_STAGE .per_reducer = true, .waits = true
#define GR_ADDS_TO_SLOTS .per_type = true, .waits = true, .is_wide = true
#define GR_INTERPRETS .temporary_bytes = GR_TEMPORARY_BYTES
#define GR_INTERPRETS_FEW .temporary_bytes = GR_FEW_TEMPORARY_BYTES
#define GR_FUSED .is_fused = true, .shared = TOTALS

#define GR_KERNEL_TABLE(X)                                                                         \
    X(ROW_PACKS, row_packs, GR_FIRST_PASS)                                                         \
    X(ROW_ELEMENTS, row_elements, GR_FIRST_PASS)                                                   \
    X(COLUMN_PACKS, column_packs, GR_FIRST_PASS)                                                   \
    X(COLUMN_ELEMENTS, column_elements, GR_FIRST_PASS)                                             \
    X(SHORT, short, GR_FIRST_PASS)                                                                 \
    X(ROW_PACKS_OF_NORM, row_packs_norm, norms, .per_type = true, .shared = TOTALS)                \
    X(ROW_PACKS_IN_FLOAT32, row_packs_in_float32, GR_FIRST_PASS)                                   \
    X(COLUMN_PACKS_IN_FLOAT32, column_packs_in_float32, GR_FIRST_PASS)                             \
    X(COLUMN_ELEMENTS_IN_FLOAT32, column_elements_in_float32, GR_FIRST_PASS)                       \
    X(COMBINE, combine, second_stage, GR_LATER_STAGE, .shared = TOTALS)                            \
    X(EXACT_LISTED, exact_listed, second_stage, GR_LATER_STAGE, .shared = TOTALS)                  \
    X(COMBINE_AND_EXACT, combine_and_exact, second_stage, GR_LATER_STAGE, .shared = TOTALS)        \
    X(ADD_EXACTLY, add_exactly, second_stage, .per_reducer = true, .shared = TOTALS)               \
    X(ADD_CHUNKS, add_chunks, chunks, .per_reducer = true, .shared = TOTALS)                       \
                                                                                                   \
    X(EVALUATE, evaluate, evaluate, .per_type = true, GR_INTERPRETS)                               \
    X(FUSED_32BIT, fused_32bit, fused_32bit, GR_FUSED, GR_INTERPRETS)                              \
    X(FUSED_64BIT, fused_64bit, fused_64bit, GR_FUSED, GR_INTERPRETS)                              \
    X(EXACT_TERMS, exact_terms, exact_terms, GR_LATER_STAGE, GR_FUSED, GR_INTERPRETS_FEW)          \
                                                                                                   \
    X(GROUP_COUNTS, group_counts, groups, .per_type = true, .shared = CACHE_OF_GROUPS)             \
    X(GROUP_EXTREMES, group_extremes, groups, .per_type = true, .shared = CACHE_OF_GROUPS)         \
    X(GROUP_BINS, group_bins, groups, .per_type = true, .shared = CACHE_OF_GROUPS)                 \
    X(GROUP_STATES, group_states, groups, .per_type = true, .shared = CACHE_OF_GROUPS)             \
    X(ROUND_GROUPS, round_groups, groups, .waits = true)                                           \
    X(ROUND_DENSITIES, round_densities, groups, )                                                  \
    X(CARRY_GROUPS, carry_groups, groups, )                                                        \
    X(WRITE_EDGES, write_edges, groups, )                                                          \
    X(TAKE, take, take, )                                                                          \
    X(SUM_COUNTS, sum_counts, sort, .waits = true)                                                 \
    X(SCAN_COUNTS, scan_counts, sort, .waits = true)                                               \
    X(PLACE_MEMBERS, place_members, sort, .waits = true, .shared = PLACED_LABELS)                  \
    X(SEGMENT_PACKS, segment_packs, segment_walks, GR_TYPED)                                       \
    X(SEGMENT_ELEMENTS, segment_elements, segment_walks, GR_TYPED)                                 \
    X(SEGMENT_ENDS, segment_elements_ends, segment_walks, )                                        \
    X(COMBINE_PARTS, combine_parts, segment_stages, GR_LATER_STAGE)                                \
    X(EXACT_SEGMENTS, exact_segments, segment_stages, GR_LATER_STAGE, GR_FUSED, GR_INTERPRETS_FEW) \
                                                                                                   \
    X(SCATTER_FEW_LABELS, scatter_few_labels, few_labels, .per_type = true, .is_wide = true)       \
    X(CLEAR_SCATTER, clear_scatter, scatter, .waits = true)                                        \
    X(SCATTER_VALUES, scatter_values, scatter, GR_ADDS_TO_SLOTS)                                   \
    X(SCATTER_PRODUCTS, scatter_products, scatter, GR_ADDS_TO_SLOTS)                               \
    X(ROUND_SCATTERED_ONE, round_scattered_one, scatter, .waits = true)                            \
    X(ROUND_SCATTERED_TWO, round_scattered_two, scatter, .waits = true)                            \
    X(EXACT_SCATTER, exact_scatter, exact_scatter, .waits = true, .shared = CACHE_OF_GROUPS,       \
      GR_INTERPRETS_FEW)                                                                           \
                                                                                                   \
    X(REAL_SCAN, scan, scan, .per_type = true)                                                     \
    X(INTEGER_SCAN, scan_integers, scan, )                                                         \
    X(EXACT_SCAN, scan_exactly, scan, .waits = true)                                               \
    X(SELECT_IN_REGISTERS, select_in_registers, selection, .per_type = true)                       \
    X(SELECT_IN_BLOCKS, select_in_blocks, selection, .per_type = true, .shared = CELLS_OF_BLOCK)   \
    X(SELECT_LONG_LINES, select_long_lines, selection, .per_type = true, .waits = true,            \
      .shared = CELLS_OF_BLOCK)                                                                    \
    X(COUNT_KEYS, count_keys, selection, .per_type = true, .shared = CELLS_OF_SPLIT)               \
    X(NARROW_SEARCHES, narrow_searches, selection, )                                               \
    X(UPLOAD_FRACTIONS, upload_fractions, many, )                                                  \
    X(SORT_LINES, sort_lines, many, .per_type = true, .shared = SKEWED_CELLS)                      \
    X(SEARCH_LINES, search_lines, many, .per_type = true, .shared = SKEWED_CELLS)                  \
    X(SEARCH_SHARED_LINES, search_shared_lines, many, .per_type = true, .waits = true,             \
      .shared = SKEWED_CELLS)                                                                      \
                                                                                                   \
    X(TILE_TOTALS, tile_totals, window_totals, GR_TYPED)                                           \
    X(MIDDLES, middles, window_totals, .waits = true)                                              \
    X(WINDOWS, windows, windows, GR_TYPED, .waits = true, .asks_for_shared = true)                 \
    X(EXACT_WINDOWS, exact_windows, exact_windows, .waits = true)                                  \
                                                                                                   \
    X(SURVEY_VARIABLES, survey_variables, covariance_products, )                                   \
    X(MULTIPLY_TILES, multiply_tiles, covariance_products, .waits = true)                          \
    X(CARRY_TILES, carry_tiles, covariance_results, .waits = true)                                 \
    X(ROUND_TILES, round_tiles, covariance_results, .waits = true)                                 \
                                                                                                   \
    X(ADD_TO_EXPANSIONS, add_to_expansions, expansions, )                                          \
    X(MERGE_EXPANSIONS, merge_expansions, expansions, )                                            \
    X(OUTGROW_EXPANSIONS, outgrow_expansions, expansions, )                                        \
    X(WIDEN_EXPANSIONS, widen_expansions, expansions, )                                            \
    X(ROUND_EXPANSIONS, round_expansions, expansions, )                                            \
                                                                                                   \
    X(FINALIZE_STATES, finalize_states, elementwise, )                                             \
    X(ROUND_JOINED, round_joined_states, elementwise, )                                            \
    X(MOVE, move, elementwise, )                                                                   \
    X(ROUND_TALLY, round_tally, tally, )                                                           \
    X(MERGE_TALLY, merge_tally, tally, )                                                           \
    X(ATOMIC, strategy_atomic, strategies, .shared = TOTALS)                                       \
    X(THREAD, strategy_thread, strategies, .shared = TOTALS)                                       \
    X(SHARED, strategy_shared, strategies, .shared = TOTALS)                                       \
    X(TREE, strategy_tree, strategies, .shared = TOTALS)                                           \
    X(TREE_OF_BLOCKS, strategy_tree_of_blocks, strategies, .shared = TOTALS)
// clang-format on

#define GR_KERNEL_NUMBER(NAME, ...) GR_##NAME##_KERNEL,
typedef enum { GR_NO_KERNEL, GR_KERNEL_TABLE(GR_KERNEL_NUMBER) GR_KERNEL_ROWS } gr_kernel_id;
