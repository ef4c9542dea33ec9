// Reads the segments of a GR_REDUCE_SEGMENTS job (plan/segments.h), on either device. Such a job
// has one reduced dimension, of "rows", and its inputs are native and within the back end's reach.
// It may see only some of the groups, of the entries and of the positions.
#pragma once

#include "base/portable.h"

// These are dense integers.
typedef struct {
    const char *data;
    bool is_wide; // int64, and not int32
} gr_integers;

typedef struct gr_segments {
    gr_integers offsets; // from the job's first group on
    gr_integers indices; // from its first entry on, or NULL
    int64_t all_entries; // an offset beyond this is out of range
    int64_t first_entry;
    int64_t first_index; // that stands for row 0
    uint32_t groups, entries, rows;
    uint32_t mean_length; // a guess at the entries of a group, for sharing out the work
    bool are_sorted;      // every index stands for one of the rows
} gr_segments;

typedef struct {
    uint32_t begin, end;
} gr_range;

GR_INLINE int64_t gr_integer_at(gr_integers list, uint32_t i) {
    return list.is_wide ? ((const int64_t *)list.data)[i] : ((const int32_t *)list.data)[i];
}

GR_INLINE uint32_t gr_clip_entry(const gr_segments *segments, int64_t offset) {
    const int64_t entry = offset - segments->first_entry;
    return entry < 0 ? 0 : entry > segments->entries ? segments->entries : (uint32_t)entry;
}

// Returns those of the job's entries that are a group's.
GR_INLINE gr_range gr_segment_of(const gr_segments *segments, uint32_t group) {
    const int64_t begin = gr_integer_at(segments->offsets, group);
    const int64_t end = gr_integer_at(segments->offsets, group + 1);
    const bool is_valid = (begin >= 0) & (begin <= end) & (end <= segments->all_entries);
    gr_range range = {gr_clip_entry(segments, is_valid ? begin : 0),
                      gr_clip_entry(segments, is_valid ? end : 0)};
    return range;
}

// An entry is skipped unless its row is below `rows`.
GR_INLINE uint64_t gr_row_of(const gr_segments *segments, uint32_t entry) {
    return segments->indices.data
               ? (uint64_t)gr_integer_at(segments->indices, entry) - (uint64_t)segments->first_index
               : entry;
}
