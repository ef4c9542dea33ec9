// Threads add to one cell of a tally with carries, for ThreadSanitizer to watch.
#include <gpureduce/tally.h>
#include <pthread.h>

enum { THREADS = 4, ADDS = 1 << 14, PLANES = 1 + GR_TALLY_BINS64 };

static int64_t cells[GR_TALLY_HEAD + PLANES] = {[GR_TALLY_TAG] = GR_TALLY_THIS_LAYOUT,
                                                [GR_TALLY_BITS] = 64,
                                                [GR_TALLY_SIZE] = 1,
                                                [GR_TALLY_COPIES] = 1,
                                                [GR_TALLY_PLANE_STRIDE] = 1};

static void *add(void *unused) {
    for (int i = 0; i < ADDS; i++) {
        gr_atomic_add(cells, 0, 2.0); // which is 2^51 in bin 32
        gr_atomic_add(cells, 1, 2.0);
    }
    return unused;
}

int main(void) {
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], 0, add, 0) != 0)
            return 2;
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], 0);
    // The total of 2^67 has been carried two bins up.
    const int64_t *bins = cells + GR_TALLY_HEAD + 1;
    return !(bins[32] == 0 && bins[34] == 8 && cells[GR_TALLY_FAULTS] == GR_TALLY_BAD_INDEX);
}
