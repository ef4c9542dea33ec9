// These functions run the CPU's tasks other than a plain reduction, for the table in cpu/cpu.c.
#pragma once

#include "cpu/backend.h"

// Each of these runs one piece of a job on the thread that calls it.
void gr_take_on_cpu(const gr_job *job);     // GR_TAKE
void gr_read_tally(const gr_job *job);      // GR_ROUND_TALLY or GR_MERGE_TALLY
void gr_scan_counts(const gr_job *job);     // GR_SCAN_COUNTS
void gr_narrow_searches(const gr_job *job); // GR_NARROW_SEARCHES
void gr_work_on_expansions(gr_job *job, const gr_reader *reader); // any task of theirs

// Each of these shares a whole job among threads, or describes it.
typedef bool gr_job_sharer(gr_cpu_backend *cpu, const gr_job *job, gr_error *error);
gr_job_sharer gr_place_members;   // GR_ADD_TO_GROUPS, with a table that has `members`
gr_job_sharer gr_share_tiles;     // GR_COVARY
gr_job_sharer gr_share_segments;  // GR_REDUCE_SEGMENTS
gr_job_sharer gr_share_scatter;   // GR_SCATTER, or GR_REDUCE_SEGMENTS that adds to its results
gr_job_sharer gr_share_scan;      // GR_SCAN, of lines
gr_job_sharer gr_share_windows;   // GR_ROLL
gr_job_sharer gr_share_selection; // GR_SELECT, of lines or of segments, or GR_COUNT_KEYS

// These are the members of gr_backend that have their names.
double gr_cpu_scatter_cost(const gr_backend *backend, const gr_job *job);
int64_t gr_cpu_scan_part(const gr_backend *backend, const gr_job *job);
gr_selection_plan gr_cpu_selection_plan(const gr_backend *backend, const gr_job *job);
