// Pinning memory takes long, so flags are made a page at a time, and kept when they are returned.
#include "host/gpu.h"

#include "host/kernel_cache.h"
#include "host/tasks.h"
#include "plan/flag.h"

enum { PAGE_BYTES = 4096 };

typedef union flag {
    uint32_t word;
    union flag *next; // while it is free
} flag;

static flag *free_flags;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

// The lock must be held.
static bool add_page(gr_error *error) {
    void *page = NULL;
    if (!GR_CU(error, MemHostAlloc, &page, PAGE_BYTES,
               CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP))
        return false;
    flag *flags = page;
    for (size_t i = 0; i < PAGE_BYTES / sizeof *flags; i++) {
        flags[i].next = free_flags;
        free_flags = &flags[i];
    }
    return true;
}

bool gr_gpu_take_flag(int ordinal, uint32_t **taken, gr_error *error) {
    gr_context_guard guard;
    if (!gr_enter_device(ordinal, &guard, error))
        return false;
    pthread_mutex_lock(&lock);
    const bool ok = free_flags || add_page(error);
    if (ok) {
        *taken = &free_flags->word;
        free_flags = free_flags->next;
        **taken = 0;
    }
    pthread_mutex_unlock(&lock);
    gr_leave_device(&guard);
    return ok;
}

void gr_gpu_return_flag(uint32_t *taken) {
    flag *returned = (flag *)taken;
    pthread_mutex_lock(&lock);
    returned->next = free_flags;
    free_flags = returned;
    pthread_mutex_unlock(&lock);
}

bool gr_gpu_mark_flag(gr_flag *watched, gr_error *error) {
    CUevent event = NULL;
    if (!GR_CU(error, EventCreate, &event, CU_EVENT_DISABLE_TIMING))
        return false;
    if (!GR_CU(error, EventRecord, event, watched->stream)) {
        gr_cu.EventDestroy(event);
        return false;
    }
    watched->mark = event;
    return true;
}

// Without a mark, any of the stream's work may still write to the flag.
bool gr_gpu_close_flag(gr_flag *watched, gr_error *error) {
    gr_start_compiling();
    const bool ok = watched->mark ? GR_CU(error, EventSynchronize, watched->mark)
                                  : GR_CU(error, StreamSynchronize, watched->stream);
    if (watched->mark)
        gr_cu.EventDestroy(watched->mark);
    watched->is_set = *watched->word;
    gr_gpu_return_flag(watched->word);
    return ok;
}
