// The driver of grouped reductions has two plans. With few groups it adds the elements to a table
// (engine/group_table.h). With many, or with wide rows, it sorts the labels and reduces each
// group's members (engine/segments.h).
#ifndef GR_ENGINE_GROUPS_H
#define GR_ENGINE_GROUPS_H

#include "plan/slabs.h"

gr_driver gr_drive_groups;

// The first adds the groups as the last kept dimension, so that the kept space covers every result.
// The second undoes that. Both leave a job of another task as it is.
void gr_show_groups(gr_job *job);
void gr_hide_groups(gr_job *job);

#endif
