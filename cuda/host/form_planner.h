// This is what the choices of a form share (host/forms.h).
#pragma once

#include "host/generator.h"
#include "host/launch_config.h"

typedef struct {
    gr_kernel_key key;
    gr_launch_config config; // all but its kernel, and how its outputs are split
    int64_t term_bytes;      // that a term costs in reading or in arithmetic
    int64_t sweep;           // the positions that the threads of an output take at once
} gr_compiled_plan;

// The dimensions of the terms are those of their positions, and from this one on of their outputs.
enum { GR_KEPT_DIM = GR_FUSED_DIMS };
enum { GR_NO_SOURCE = -1 };

typedef struct {
    const gr_job *slab;
    gr_device *device;
    gr_term_sources terms;
    int64_t extent[GR_TERM_DIMS];
    int64_t outputs, length; // an evaluation has one output
    int position_dims;
    int cost;      // of a term, in instructions
    bool is_tiled; // the sources are small beside the terms, so arithmetic takes the time
    gr_compiled_plan *plan;
    gr_form *form;
} gr_form_planner;

// Whether the kernel keeps no total across a call (device/compiled/reduction.cuh).
static inline bool gr_has_short_moments(const gr_form_planner *self) {
    const gr_recipe *recipe = &self->slab->recipe;
    return self->form->length > 0 && recipe->traits.squares && gr_result_count(recipe) == 1;
}

// The outputs that one pack covers.
static inline int64_t gr_pack_outputs(const gr_form *form) {
    return form->along_rows ? 1 : form->pack;
}

int64_t gr_stride_along(const gr_form_planner *self, const gr_term_array *array, int d);

int64_t gr_elements_of(const gr_form_planner *self, const gr_term_array *array);

// Returns the largest source that is dense along the packs.
int gr_find_leader(const gr_form_planner *self);

// A long run that does not start and end at packs has its edges taken singly.
void gr_choose_pack(const gr_form_planner *self, bool may_have_edges);

gr_array_form gr_form_of_array(const gr_form_planner *self, const gr_term_array *array);

void gr_describe_sources(const gr_form_planner *self);

// Counts what one item of a batch loads: its bytes, or the registers that hold them.
int64_t gr_size_of_item(const gr_form_planner *self, bool in_registers);

// A batch puts enough bytes in flight, if the registers hold them and the code stays short.
int64_t gr_most_items(const gr_form_planner *self);

// Guesses the registers that a thread needs, and so the blocks that fit without spilling them.
void gr_choose_blocks(const gr_form_planner *self);

void gr_describe_recipe(const gr_form_planner *self);
