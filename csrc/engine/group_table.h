// This plan for a GR_GROUP job adds its elements to a table (reducers/group_table.h), in as many
// passes as keep the table within its budget.
#pragma once

#include "plan/slabs.h"

gr_driver gr_drive_table;

// Returns the picoseconds that it would take.
double gr_table_cost(const gr_backend *backend, const gr_job *job);

// Fails at the first label that is out of range and has an element that counts. The host waits.
gr_driver gr_check_all_labels;
