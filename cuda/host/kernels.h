// Finds the kernels by number, loads each at its first use, and launches them.
#ifndef GR_HOST_KERNELS_H
#define GR_HOST_KERNELS_H

#include "acc/table.h"
#include "host/device.h"
#include "kernel_args.h"

typedef enum {
    GR_ROW_PACKS,
    GR_ROW_ELEMENTS,
    GR_COLUMN_PACKS,
    GR_COLUMN_ELEMENTS,
    GR_SHORT,
    GR_SEGMENT_PACKS,
    GR_SEGMENT_ELEMENTS,
    GR_WALKS
} gr_walk_kind;

typedef enum {
    GR_COMBINE,
    GR_EXACT_LISTED,
    GR_COMBINE_AND_EXACT,
    GR_ADD_EXACTLY,
    GR_EXACT_LISTED_TERMS,
    GR_COMBINE_AND_EXACT_TERMS,
    GR_COMBINE_PARTS,
    GR_EXACT_SEGMENTS,
    GR_STAGES
} gr_stage_kind;

// These belong to no accumulator. The other kernels have higher numbers.
enum {
    GR_FINALIZE_STATES_KERNEL,
    GR_MOVE_KERNEL,
    GR_TAKE_KERNEL,
    GR_ROUND_GROUPS_KERNEL,
    GR_ROUND_DENSITIES_KERNEL,
    GR_CARRY_GROUPS_KERNEL,
    GR_WRITE_EDGES_KERNEL,
    GR_ROUND_TALLY_KERNEL,
    GR_MERGE_TALLY_KERNEL,
    GR_SUM_COUNTS_KERNEL,
    GR_SCAN_COUNTS_KERNEL,
    GR_PLACE_MEMBERS_KERNEL,
    GR_SEGMENT_ENDS_KERNEL,
    GR_ATOMIC_KERNEL,
    GR_THREAD_KERNEL,
    GR_SHARED_KERNEL,
    GR_TREE_KERNEL,
    GR_TREE_OF_BLOCKS_KERNEL,
    GR_EVALUATE_32BIT_KERNEL,
    GR_EVALUATE_64BIT_KERNEL,
    GR_FUSED_32BIT_KERNEL,
    GR_FUSED_64BIT_KERNEL,
    GR_FUSED_IN_FLOAT32_KERNEL,
    GR_ADD_CHUNKS_KERNEL,
    GR_ADD_CHUNK_SQUARES_KERNEL,
    GR_ROUND_JOINED_KERNEL,
    GR_FLOAT32_PREFIXES_KERNEL,
    GR_FLOAT64_PREFIXES_KERNEL,
    GR_REAL_PREFIXES_KERNEL,
    GR_INTEGER_PREFIXES_KERNEL,
    GR_NARROW_SEARCHES_KERNEL,
    // Each of these is for keys of 32 bits, and the next number for those of 64.
    GR_SELECT_IN_REGISTERS_KERNEL,
    GR_SELECT_IN_BLOCKS_KERNEL = GR_SELECT_IN_REGISTERS_KERNEL + 2,
    GR_COUNT_KEYS_KERNEL = GR_SELECT_IN_BLOCKS_KERNEL + 2,
    GR_FIXED_KERNELS = GR_COUNT_KEYS_KERNEL + 2
};

// GR_TYPES as the type selects the generic loader.
int gr_walk_kernel(gr_accumulator accumulator, gr_type type, gr_walk_kind walk);
int gr_walk_kernel_in_float32(gr_accumulator accumulator, gr_type type, gr_walk_kind walk);
int gr_stage_kernel(gr_accumulator accumulator, gr_stage_kind stage);
int gr_group_kernel(gr_slot_kind kind, gr_type label_type);

typedef struct {
    CUfunction function;
    char name[56];
    int shared_bytes;
    int resident_blocks;  // on the whole GPU
    bool can_start_early; // its code has the instruction that waits for the kernel before it
    bool starts_early;    // it uses that before it reads anything
    bool is_fused;        // its argument is a gr_fused_args
} gr_kernel;

// Fails unless this build has code for the device, whose context must be current.
bool gr_check_code(const gr_device *device, gr_error *error);

// Whether the slab's program has too many temporaries for shared memory.
bool gr_spills_temporaries(const gr_device *device, const gr_job *slab);

// The slab sizes the kernel's shared memory. The device's context must be current.
bool gr_load_kernel(gr_device *device, int number, const gr_job *slab, gr_kernel *kernel,
                    gr_error *error);

bool gr_launch_kernel(const gr_kernel *kernel, int64_t tiles, int64_t splits, CUstream stream,
                      const void *args, gr_error *error);

#endif
