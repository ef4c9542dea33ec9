// A kernel is never unloaded, since a graph may hold it and CUDA cannot say whether one does. So
// the cache takes keys until it is full, and later ones are interpreted.
//
// The background thread runs only NVRTC, and sleeps when it has no work: waking it costs a call far
// less than making it. A calling thread loads what it has compiled.
#define _POSIX_C_SOURCE 200809L
#include "host/kernel_cache.h"

#include <signal.h>
#include <stdlib.h>
#include <time.h>

#include "host/nvrtc.h"
#include "host/tuning.h"

enum { MOST_KERNELS = 1024, COUNTERS = 1024 };
#define NO_ROOM "1024 others are compiled already"
#define NO_MEMORY "there was no memory to compile it"
enum { STACK_BYTES = 32 << 20, POLL_NS = 20000000, SECOND_NS = 1000000000 };

typedef enum { QUEUED, COMPILED, LOADING, READY, FAILED } stage;

typedef struct {
    stage stage;
    void *image; // once it is compiled, until it is loaded
    gr_kernel kernel;
    gr_error failure;
    gr_kernel_key key;
} entry;

// The lock guards all of this, except that an entry belongs to the thread that compiles or loads
// it.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t progress = PTHREAD_COND_INITIALIZER, news = PTHREAD_COND_INITIALIZER;
static uint64_t hashes[MOST_KERNELS];
static entry *entries[MOST_KERNELS];
static int entry_count, compiled_count; // the entries between the two are the queue
static bool has_thread;
static atomic_bool has_news; // that the thread has not been told of; it is read without the lock
// A key that is not yet hot has only a counter, which another may take over.
static struct {
    uint64_t hash;
    int64_t heat;
} counters[COUNTERS];

static atomic_int compile_mode;

void gr_gpu_set_compile_mode(gr_compile_mode mode) {
    atomic_store_explicit(&compile_mode, (int)mode, memory_order_relaxed);
}

gr_compile_mode gr_current_compile_mode(void) {
    return (gr_compile_mode)atomic_load(&compile_mode);
}

int gr_gpu_compiled_kernels(void) {
    pthread_mutex_lock(&lock);
    const int count = entry_count;
    pthread_mutex_unlock(&lock);
    return count;
}

void gr_gpu_find_compiler_in(const char *lines) {
    gr_set_nvrtc_candidates(lines);
}

void gr_gpu_stop_compiling(void) {
    gr_close_nvrtc();
}

static bool compile(entry *self) {
    char *source = gr_generate_source(&self->key);
    const bool ok =
        source ? gr_compile_source(source, self->key.architecture, &self->image, &self->failure)
               : GR_FAIL(&self->failure, GR_MEMORY_ERROR, NO_MEMORY);
    free(source);
    return ok;
}

// The lock must be held. An image is not needed once it is loaded.
static void advance(entry *self, stage reached) {
    if (reached != COMPILED) {
        free(self->image);
        self->image = NULL;
    }
    self->stage = reached;
    pthread_cond_broadcast(&progress);
}

static void *compile_queue(GR_UNUSED void *nothing) {
    pthread_mutex_lock(&lock);
    for (;; compiled_count++) {
        while (compiled_count == entry_count)
            pthread_cond_wait(&news, &lock);
        entry *next = entries[compiled_count];
        pthread_mutex_unlock(&lock);
        const bool ok = compile(next);
        pthread_mutex_lock(&lock);
        advance(next, ok ? COMPILED : FAILED);
    }
    return NULL;
}

// Signals are left to the program's own threads.
static bool make_thread(void) {
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    const bool ok = pthread_create(&thread, &attributes, compile_queue, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return ok;
}

// The lock must be held. After a failure, the next call tries again.
static bool wake_thread(void) {
    has_thread = has_thread || make_thread();
    has_news = !has_thread;
    pthread_cond_signal(&news);
    return has_thread;
}

void gr_start_compiling(void) {
    if (!atomic_load_explicit(&has_news, memory_order_relaxed))
        return;
    pthread_mutex_lock(&lock);
    wake_thread();
    pthread_mutex_unlock(&lock);
}

// This is FNV-1a, on words.
static uint64_t hash_of(const gr_kernel_key *key) {
    uint64_t hash = 0xCBF29CE484222325U;
    for (size_t at = 0; at < gr_key_bytes(key); at += sizeof(uint32_t)) {
        uint32_t word = 0;
        memcpy(&word, (const char *)key + at, sizeof word);
        hash = (hash ^ word) * 0x100000001B3U;
    }
    return hash ^ hash >> 32;
}

static entry *find(const gr_kernel_key *key, uint64_t hash) {
    for (int i = 0; i < entry_count; i++)
        if (hashes[i] == hash && memcmp(&entries[i]->key, key, gr_key_bytes(key)) == 0)
            return entries[i];
    return NULL;
}

static bool heats_up(const gr_job *slab, uint64_t hash) {
    if (slab->report)
        return false;
    const int at = (int)(hash % COUNTERS);
    const int64_t terms = gr_space_size(&slab->kept) * gr_space_size(&slab->reduced);
    counters[at].heat =
        (counters[at].hash == hash ? counters[at].heat : 0) + terms + GR_HEAT_OF_CALL;
    counters[at].hash = hash;
    return counters[at].heat >= GR_HOT_TERMS;
}

static entry *add(const gr_kernel_key *key, uint64_t hash, const char **why_not) {
    const bool is_full = entry_count == MOST_KERNELS;
    entry *added = is_full ? NULL : calloc(1, sizeof *added);
    if (!added) {
        *why_not = is_full ? NO_ROOM : NO_MEMORY;
        return NULL;
    }
    memcpy(&added->key, key, gr_key_bytes(key));
    hashes[entry_count] = hash;
    has_news = true;
    return entries[entry_count++] = added;
}

// The lock must be held, and is held again on return.
static bool wait_for(const entry *self, const gr_job *slab, gr_error *error) {
    bool ok = true;
    while (ok && (self->stage == QUEUED || self->stage == LOADING)) {
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_sec += (until.tv_nsec + POLL_NS) / SECOND_NS;
        until.tv_nsec = (until.tv_nsec + POLL_NS) % SECOND_NS;
        pthread_cond_timedwait(&progress, &lock, &until);
        pthread_mutex_unlock(&lock);
        ok = gr_may_continue(slab, 0, error);
        pthread_mutex_lock(&lock);
    }
    return ok;
}

// The same. Loading may wait for the GPU, so other threads go on meanwhile.
static void load(const gr_device *device, entry *self) {
    self->stage = LOADING;
    pthread_mutex_unlock(&lock);
    self->kernel = (gr_kernel){.name = GR_COMPILED_NAME, .form = &self->key.form};
    const bool ok = gr_load_compiled(device, self->image, &self->kernel, &self->failure);
    pthread_mutex_lock(&lock);
    advance(self, ok ? READY : FAILED);
}

static bool may_load(const gr_job *slab) {
    bool is_captured = false;
    gr_error ignored;
    return slab->report || (gr_is_capturing(slab->stream, &is_captured, &ignored) && !is_captured);
}

bool gr_look_up_kernel(gr_device *device, const gr_job *slab, const gr_kernel_key *key,
                       gr_lookup *found, gr_error *error) {
    const uint64_t hash = hash_of(key);
    const bool waits = gr_current_compile_mode() == GR_BEFORE_CALL;
    *found = (gr_lookup){.why_not = "it has not been used enough yet"};
    pthread_mutex_lock(&lock);
    entry *self = find(key, hash);
    if (!self && (waits || heats_up(slab, hash)))
        self = add(key, hash, &found->why_not);
    const bool ok =
        !self || !waits || self->stage > LOADING || !wake_thread() || wait_for(self, slab, error);
    if (ok && self && self->stage == COMPILED && may_load(slab))
        load(device, self);
    if (self && self->stage == READY)
        *found = (gr_lookup){.kernel = &self->kernel};
    else if (self)
        found->why_not = self->stage == FAILED ? self->failure.message : "it is being compiled";
    pthread_mutex_unlock(&lock);
    return ok;
}
