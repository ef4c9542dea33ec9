// Runs slabs that have operands on the host. Several threads pack them into the ring's pinned
// buffers, while one stream uploads those and the job's stream reduces them.
#pragma once

#include "host/launcher.h"
#include "host/ring.h"
#include "plan/cut.h"

enum {
    GR_STAGED_ALIGNMENT = 256,
    GR_STAGED_BYTES = GR_BUFFER_BYTES - GR_MOST_OPERANDS * GR_STAGED_ALIGNMENT,
};

bool gr_needs_staging(const gr_job *job);
int gr_staging_threads(const gr_job *job, const gr_cut *cut);

// Where a slab's host operands lie in a buffer. The inputs come first, and then the results.
typedef struct {
    int64_t offset[GR_MOST_OPERANDS];
    int64_t input_bytes, output_bytes;
} gr_packing;

// Gives `operand` dense strides in `packed`, a copy of the slab, in the order of the slab's memory.
// Returns its bytes.
int64_t gr_pack_strides(const gr_job *slab, gr_job *packed, int operand);

// Makes `copy`, a new job, take an input to its packed `memory`, or a result from there.
void gr_lay_out_transfer(const gr_job *slab, const gr_job *packed, int operand, gr_operand memory,
                         gr_job *copy);

// Turns `packed`, a copy of the slab, into the slab as it will be in `buffer`.
void gr_pack_slab(const gr_job *slab, const gr_ring_buffer *buffer, gr_job *packed,
                  gr_packing *packing);

bool gr_run_staged(const gr_device *device, const gr_job *job, const gr_cut *cut,
                   gr_slab_launcher *launch, gr_error *error);
