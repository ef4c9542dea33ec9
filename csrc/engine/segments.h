// This plan for a GR_GROUP job reduces the members of each group (plan/segments.h), after sorting
// the labels if it has those.
#ifndef GR_ENGINE_SEGMENTS_H
#define GR_ENGINE_SEGMENTS_H

#include "plan/slabs.h"

gr_driver gr_drive_segments;

#endif
