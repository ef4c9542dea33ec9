// Callers post batches of tasks, and work on them beside the workers that join in.
#define _POSIX_C_SOURCE 200809L
#include "threads/pool.h"

#include <pthread.h>
#include <signal.h>
#include <stddef.h>

// The default follows `ulimit -s`, and may be tiny or huge. Our own code needs under 64 KiB, and
// the rest is for the CUDA driver and for other libraries' thread-local data.
enum { STACK_BYTES = 2 << 20 };

typedef struct batch {
    gr_parallel_task *task;
    void *context;
    gr_error *error;
    int64_t next, count;
    int helpers, most_helpers;
    bool failed;
    struct batch *later;
} batch;

// The lock guards the pool and every batch in it.
static struct {
    pthread_mutex_t lock;
    pthread_cond_t work_posted, helper_left;
    batch *batches;
    int workers;
} pool = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, PTHREAD_COND_INITIALIZER, NULL, 0};

// Called and left with the lock held.
static void work_on(batch *work, int worker) {
    while (work->next < work->count) {
        int64_t index = work->next++;
        gr_error error;
        pthread_mutex_unlock(&pool.lock);
        bool ok = work->task(work->context, index, worker, &error);
        pthread_mutex_lock(&pool.lock);
        if (!ok && !work->failed) {
            work->failed = true;
            work->next = work->count;
            *work->error = error;
        }
    }
}

static void *run_worker(void *unused) {
    pthread_mutex_lock(&pool.lock);
    for (;;) {
        batch *work = pool.batches;
        while (work && (work->next == work->count || work->helpers == work->most_helpers))
            work = work->later;
        if (!work) {
            pthread_cond_wait(&pool.work_posted, &pool.lock);
            continue;
        }
        work_on(work, ++work->helpers);
        if (--work->helpers == 0)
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
    pool.workers = 0;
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

bool gr_parallel_for(int64_t count, int threads, gr_parallel_task *task, void *context,
                     gr_error *error) {
    if (count <= 1 || threads <= 1) {
        for (int64_t index = 0; index < count; index++)
            if (!task(context, index, 0, error))
                return false;
        return true;
    }

    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_for_fork);
    batch work = {.task = task, .context = context, .error = error, .count = count};
    work.most_helpers = (count < threads ? (int)count : threads) - 1;

    pthread_mutex_lock(&pool.lock);
    if (pool.workers < work.most_helpers)
        start_workers(work.most_helpers);
    work.later = pool.batches;
    pool.batches = &work;
    for (int i = 0; i < work.most_helpers; i++)
        pthread_cond_signal(&pool.work_posted);
    work_on(&work, 0);
    while (work.helpers > 0)
        pthread_cond_wait(&pool.helper_left, &pool.lock);
    batch **link = &pool.batches;
    while (*link != &work)
        link = &(*link)->later;
    *link = work.later;
    pthread_mutex_unlock(&pool.lock);
    return !work.failed;
}
