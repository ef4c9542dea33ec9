// Groups can be given by their members instead of by labels, as the rows of a sparse matrix are. A
// list of indices has one entry for each member, and a group's entries lie side by side: they are
// its segment, from offsets[g] to offsets[g + 1]. Without indices, entry e stands for position e.
//
// The lists may be the user's, so none is trusted. A segment whose offsets decrease or leave the
// list is empty, and an index that is out of range is skipped.
#pragma once

#include "plan/job.h"
#include "reducers/segment.h"

// A vector that lies along no dimension of its job.
typedef struct {
    gr_operand operand;
    int64_t stride;
    gr_type type;
} gr_list;

enum { GR_OFFSETS, GR_INDICES, GR_ENTRY_WEIGHTS, GR_ENTRY_MASK, GR_LISTS };

// The members of all groups of a job, in any memory and of any type. Only the offsets are required.
struct gr_members {
    gr_list list[GR_LISTS];
    int64_t entries;
    int64_t base;    // the position that an index of 0 stands for
    bool are_sorted; // they come from our own sort, so every index is in range
};

static inline bool gr_has_list(const gr_members *members, int list) {
    return members && members->list[list].operand.place != GR_ABSENT;
}
