#include "plan/tasks.h"

const gr_task_traits gr_tasks[GR_TASKS] = {
    [GR_ADD_TO_STATES] = {.ends_in_states = true},
    [GR_MERGE_STATES] = {.ends_in_states = true},
    [GR_ADD_CHUNKS] = {.ends_in_states = true},
    [GR_COPY] = {.moves_elements = true},
    [GR_CAST] = {.moves_elements = true},
    [GR_FILL] = {.moves_elements = true, .only_writes = true},
    [GR_WRITE_EDGES] = {.only_writes = true, .reads_groups = true},
    [GR_ADD_TO_GROUPS] = {.reads_groups = true},
    [GR_CARRY_GROUPS] = {.reads_groups = true},
    [GR_ROUND_GROUPS] = {.reads_groups = true},
    [GR_ROUND_TALLY] = {.reads_tally = true},
    [GR_MERGE_TALLY] = {.reads_tally = true},
    [GR_SCAN_COUNTS] = {.comes_cut = true},
    [GR_REDUCE_SEGMENTS] = {.comes_cut = true},
    [GR_SCATTER] = {.comes_cut = true, .reads_groups = true},
    [GR_SCAN] = {.comes_cut = true},
    [GR_SELECT] = {.comes_cut = true},
    [GR_COUNT_KEYS] = {.comes_cut = true},
    [GR_NARROW_SEARCHES] = {.comes_cut = true},
};
