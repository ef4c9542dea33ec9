// The driver of grouped reductions has two plans. With few groups it adds the elements to a table
// (engine/group_table.h). With many, or with wide rows, it sorts the labels and reduces each
// group's members (engine/segments.h).
#pragma once

#include "plan/slabs.h"

gr_driver gr_drive_groups;
