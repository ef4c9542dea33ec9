// Finds the kernels by number, loads each at its first use, and launches them.
#pragma once

#include "form.h"
#include "host/device.h"
#include "host/kernel_table.h"
#include "reducers/table.h"

typedef struct {
    CUfunction function;
    char name[56];
    int threads, shared_bytes; // of a block
    int resident_blocks;       // on the whole GPU
    bool can_start_early;      // its code has the instruction that waits for the kernel before it
    bool starts_early;         // it uses that before it reads anything
    bool is_fused;             // its argument is a gr_fused_args
    const gr_form *form;       // NULL unless it is compiled
} gr_kernel;

// Fails unless this build has code for the device, whose context must be current.
bool gr_check_code(const gr_device *device, gr_error *error);

// Whether the slab's program has too many temporaries for shared memory.
bool gr_spills_temporaries(const gr_device *device, const gr_job *slab);

// The slab gives the reducer, and sizes the kernel's shared memory. GR_TYPES as the type
// selects the generic kernel, or the row's only one. The device's context must be current.
bool gr_load_kernel(gr_device *device, gr_kernel_id id, gr_type type, const gr_job *slab,
                    gr_kernel *kernel, gr_error *error);

// Loads an image that was compiled as the program ran. The kernel has its name and its form.
bool gr_load_compiled(const gr_device *device, const void *image, gr_kernel *kernel,
                      gr_error *error);

bool gr_launch_kernel(const gr_kernel *kernel, int64_t tiles, int64_t splits, CUstream stream,
                      const void *args, gr_error *error);
