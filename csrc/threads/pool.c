// Callers post batches of pieces, and work on them beside the workers that join in. Waking a
// thread takes longer than a small batch, so a thread that waits stays awake for a moment first.
#define _POSIX_C_SOURCE 200809L
#include "threads/pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <time.h>

// The default follows `ulimit -s`, and may be tiny or huge. Our own code needs under 64 KiB, and
// the rest is for the CUDA driver and for other libraries' thread-local data.
enum { STACK_BYTES = 2 << 20 };

enum { LINGERING_NS = 100000 };

typedef struct batch {
    gr_piece_runner *run;
    void *context;
    gr_error *error;
    int64_t count;
    _Atomic int64_t next;
    atomic_int busy;          // the helpers that have not left
    int joined, most_helpers; // a helper's number is never given out again
    atomic_bool failed;
    struct batch *later;
} batch;

// The lock guards all of the pool and of its batches that is not atomic.
static struct {
    pthread_mutex_t lock;
    pthread_cond_t work_posted, helper_left;
    batch *batches;
    int workers, sleepers;
    atomic_uint posted; // how many batches there have been
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER,
          .work_posted = PTHREAD_COND_INITIALIZER,
          .helper_left = PTHREAD_COND_INITIALIZER};

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

// Lets any other thread run, and returns whether a wait that began at `start` may go on awake.
static bool lingers(int64_t start) {
    sched_yield();
    return nanoseconds() - start < LINGERING_NS;
}

static void lock_pool(void) {
    for (const int64_t start = nanoseconds(); pthread_mutex_trylock(&pool.lock) != 0;) {
        if (!lingers(start)) {
            pthread_mutex_lock(&pool.lock);
            return;
        }
    }
}

static void work_on(batch *work, int worker) {
    for (int64_t index = work->next++; index < work->count && !work->failed; index = work->next++) {
        gr_error error;
        if (!work->run(work->context, index, worker, &error) &&
            !atomic_exchange(&work->failed, true))
            *work->error = error;
    }
}

static bool needs_help(const batch *work) {
    return work->next < work->count && !work->failed && work->joined < work->most_helpers;
}

// A signal costs its sender microseconds, so each thread that starts on a batch wakes only a few.
static void unlock_and_wake(const batch *work, int most) {
    // Workers that are awake will come by themselves, unless other batches keep them.
    const bool has_enough =
        pool.workers - pool.sleepers >= work->most_helpers && !pool.batches->later;
    const bool wakes = pool.sleepers > 0 && needs_help(work) && !has_enough;
    pthread_mutex_unlock(&pool.lock);
    for (int i = 0; wakes && i < most; i++)
        pthread_cond_signal(&pool.work_posted);
}

// This is called and left with the lock held.
static void wait_for_batch(void) {
    const unsigned seen = pool.posted;
    pthread_mutex_unlock(&pool.lock);
    for (const int64_t start = nanoseconds(); pool.posted == seen && lingers(start);)
        continue;
    lock_pool();
    if (pool.posted == seen) {
        pool.sleepers++;
        pthread_cond_wait(&pool.work_posted, &pool.lock);
        pool.sleepers--;
    }
}

static void *run_worker(void *unused) {
    lock_pool();
    for (;;) {
        batch *work = pool.batches;
        while (work && !needs_help(work))
            work = work->later;
        if (!work) {
            wait_for_batch();
            continue;
        }
        const int number = ++work->joined;
        work->busy++;
        unlock_and_wake(work, 3);
        work_on(work, number);
        // The batch may be gone as soon as its last helper has left.
        const bool was_last = --work->busy == 0;
        lock_pool();
        if (was_last)
            pthread_cond_broadcast(&pool.helper_left);
    }
    return unused;
}

// The child has none of the parent's threads, and the lock may have been copied while held.
static void reset_in_child(void) {
    pthread_mutex_init(&pool.lock, NULL);
    pthread_cond_init(&pool.work_posted, NULL);
    pthread_cond_init(&pool.helper_left, NULL);
    pool.batches = NULL;
    pool.workers = pool.sleepers = 0;
}

static void watch_for_fork(void) {
    pthread_atfork(NULL, NULL, reset_in_child);
}

// If the system refuses a thread, the work is shared among fewer.
static void start_workers(int wanted) {
    // Workers inherit a full mask, so that signals keep reaching the program's own threads.
    sigset_t all;
    sigset_t callers;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &callers);
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) == 0) {
        pthread_attr_setstacksize(&attributes, STACK_BYTES);
        pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
        pthread_t thread;
        while (pool.workers < wanted && pthread_create(&thread, &attributes, run_worker, NULL) == 0)
            pool.workers++;
        pthread_attr_destroy(&attributes);
    }
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
}

bool gr_parallel_for(int64_t count, int threads, gr_piece_runner *run, void *context,
                     gr_error *error) {
    if (count <= 1 || threads <= 1) {
        for (int64_t index = 0; index < count; index++)
            if (!run(context, index, 0, error))
                return false;
        return true;
    }

    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_for_fork);
    batch work = {.run = run, .context = context, .error = error, .count = count};
    work.most_helpers = (count < threads ? (int)count : threads) - 1;

    lock_pool();
    if (pool.workers < work.most_helpers)
        start_workers(work.most_helpers);
    work.later = pool.batches;
    pool.batches = &work;
    pool.posted++;
    unlock_and_wake(&work, work.most_helpers > 1 ? 2 : 1);
    work_on(&work, 0);
    for (const int64_t start = nanoseconds(); work.busy > 0 && lingers(start);)
        continue;
    lock_pool();
    while (work.busy > 0)
        pthread_cond_wait(&pool.helper_left, &pool.lock);
    batch **link = &pool.batches;
    while (*link != &work)
        link = &(*link)->later;
    *link = work.later;
    pthread_mutex_unlock(&pool.lock);
    return !work.failed;
}
