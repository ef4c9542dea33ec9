// Builds a job's dimensions and operands from arrays and their gr_broadcast.
#pragma once

#include "plan/shapes.h"

// Gives the broadcast of work that has one output for each element, and so reduces nothing.
void gr_broadcast_elementwise(const gr_shape *shape, gr_broadcast *broadcast);

// This comes first, on a job that has no dimensions yet.
void gr_lay_out_dims(gr_job *job, const gr_broadcast *broadcast);

gr_operand gr_operand_of(const gr_array *array);

// `axis_of` says where the array's axes go. If it is NULL, they are the last ones.
void gr_lay_out_input(gr_job *job, const gr_broadcast *broadcast, gr_role role,
                      const gr_array *array, const int8_t *axis_of);

// The array has the axes that are kept, and with `keepdims` the others too.
void gr_lay_out_result(gr_job *job, const gr_broadcast *broadcast, gr_role role,
                       const gr_array *array, bool keepdims);

// The same for a result in which one axis of groups stands for all that are reduced.
void gr_lay_out_grouped_result(gr_job *job, const gr_broadcast *broadcast, const gr_array *array);

// A part says where a chunk lies within a larger array, along each reduced axis.
typedef struct {
    int64_t start[GR_MAX_DIMS];
    int64_t whole[GR_MAX_DIMS]; // the lengths of the larger array
} gr_part;

// Numbers the reduced elements in C order. With a `part`, they are numbered as in the larger array.
void gr_lay_out_positions(gr_job *job, const gr_part *part);

// Takes the two parts of each complex number as two outputs. This comes last.
void gr_lay_out_complex_parts(gr_job *job);

// Gives each part that the recipe joins, or each pair of them, a state of its own
// (reducers/complex.h). Until then the job's inputs have the size of whole numbers, and GR_OUT that
// of all their states.
void gr_lay_out_joined_parts(gr_job *job);
