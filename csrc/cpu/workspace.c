// Keeps the workspaces that no thread is using on a shelf, and allocates tables of exact sums.
#define _GNU_SOURCE
#include "cpu/workspace.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

// The shelf has no lock, so that a fork at any moment leaves it usable.
enum { SHELF_PLACES = 256 };
static _Atomic(gr_workspace *) shelf[SHELF_PLACES];

bool gr_take_workspaces(gr_workspace **spaces, int count) {
    int taken = 0;
    for (int place = 0; place < SHELF_PLACES && taken < count; place++)
        if (atomic_load(&shelf[place]) && (spaces[taken] = atomic_exchange(&shelf[place], NULL)))
            taken++;
    for (; taken < count; taken++) {
        spaces[taken] = aligned_alloc(_Alignof(gr_workspace), sizeof(gr_workspace));
        if (!spaces[taken]) {
            gr_return_workspaces(spaces, taken);
            return false;
        }
    }
    return true;
}

void gr_return_workspaces(gr_workspace **spaces, int count) {
    for (int place = 0; place < SHELF_PLACES && count > 0; place++) {
        gr_workspace *empty = NULL;
        if (atomic_compare_exchange_strong(&shelf[place], &empty, spaces[count - 1]))
            count--;
    }
    while (count > 0)
        free(spaces[--count]);
}

// Asks for huge pages. Each small page would fault twice, as it is read and then written, and the
// second fault would interrupt every other thread.
void *gr_allocate_table(int64_t bytes, bool zeros) {
    char *table = zeros ? calloc((size_t)bytes, 1) : malloc((size_t)bytes);
#ifdef MADV_HUGEPAGE
    const int64_t huge_page = 2 << 20;
    const int64_t before = (int64_t)(-(uintptr_t)table % (uintptr_t)huge_page);
    if (table && bytes - before >= huge_page)
        (void)madvise(table + before, (size_t)(bytes - before), MADV_HUGEPAGE);
#endif
    return table;
}
