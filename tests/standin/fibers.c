#define _GNU_SOURCE
#include "fibers.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "numeric/float_mode.h"

enum { POISON = 0xA5, GUARD = 128 << 10 };
// An odd number of cache lines, so that the tops of the stacks do not evict one another.
enum { STACK_BYTES = (128 << 10) + 9 * 64 };

typedef void *resume_point[5];

// Threads that wait for one another. `round` moves on when the last of them arrives.
typedef struct {
    uint32_t arrived, round;
} meeting;

typedef struct {
    resume_point resume;
    const meeting *awaited;
    uint32_t awaited_round;
    bool finished;
} fiber;

standin_place standin_here;

static fiber fibers[GR_WIDE_BLOCK];
static resume_point scheduler;
static standin_kernel *running_kernel;
static const void *running_args;
static bool faulted;

static struct {
    uint32_t alive;
    meeting barrier, warps[GR_WIDE_BLOCK / GR_WARP];
    // Two of each: a fast thread may enter the next round before a slow one has read this one.
    bool votes[2];
    uint32_t offered[2][GR_WIDE_BLOCK];
} block;

static uint32_t random_below(uint32_t limit) {
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)((state >> 32) * limit >> 32);
}

static void shuffle(uint32_t *order, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        uint32_t other = random_below(i + 1);
        order[i] = other == i ? 0 : order[other];
        order[other] = i;
    }
}

__attribute__((noinline)) static void jump(resume_point to) {
    __builtin_longjmp(to, 1);
}

// Several times as fast as the C library's jumps, and unlike swapcontext without a system call.
static void switch_to(resume_point from, resume_point to) {
    if (__builtin_setjmp(from) == 0)
        jump(to);
}

static void yield(void) {
    switch_to(fibers[standin_here.thread].resume, scheduler);
}

static void release_if_complete(meeting *place, uint32_t expected) {
    if (place->arrived != expected || expected == 0)
        return;
    place->arrived = 0;
    place->round++;
    if (place == &block.barrier)
        block.votes[place->round & 1] = false;
}

static void meet(meeting *place, uint32_t expected) {
    fiber *self = &fibers[standin_here.thread];
    self->awaited = place;
    self->awaited_round = place->round;
    place->arrived++;
    release_if_complete(place, expected);
    yield();
    self->awaited = NULL;
}

bool standin_barrier(bool condition) {
    uint32_t parity = block.barrier.round & 1;
    block.votes[parity] |= condition;
    meet(&block.barrier, block.alive);
    return block.votes[parity];
}

const uint32_t *standin_share(uint32_t value) {
    uint32_t thread = standin_here.thread;
    meeting *warp = &block.warps[thread / GR_WARP];
    uint32_t *offered = block.offered[warp->round & 1];
    offered[thread] = value;
    meet(warp, GR_WARP);
    return offered + (thread - thread % GR_WARP);
}

void standin_fault(const char *what) {
    if (!faulted)
        (void)fprintf(stderr, "stand-in: %s, in thread %u of block (%u, %u)\n", what,
                      standin_here.thread, standin_here.tile, standin_here.split);
    faulted = true;
}

static void fiber_main(void) {
    for (;;) {
        yield();
        running_kernel(running_args);
        fibers[standin_here.thread].finished = true;
        release_if_complete(&block.barrier, --block.alive);
    }
}

static void start_fiber(uint32_t thread) {
    static char stacks[GR_WIDE_BLOCK][STACK_BYTES];
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stacks[thread], .ss_size = STACK_BYTES};
    makecontext(&context, fiber_main, 0);
    standin_here.thread = thread;
    if (__builtin_setjmp(scheduler) == 0)
        setcontext(&context);
}

static bool can_run(const fiber *thread) {
    return !thread->finished &&
           (!thread->awaited || thread->awaited->round != thread->awaited_round);
}

// Each warp runs as far as it can before the next, so a missing barrier shows.
static bool run_warp(uint32_t warp) {
    uint32_t lanes[GR_WARP];
    shuffle(lanes, GR_WARP);
    bool ran = false;
    for (bool again = true; again; ran |= again) {
        again = false;
        for (int i = 0; i < GR_WARP; i++) {
            standin_here.thread = warp * GR_WARP + lanes[i];
            if (can_run(&fibers[standin_here.thread])) {
                switch_to(scheduler, fibers[standin_here.thread].resume);
                again = true;
            }
        }
    }
    return ran;
}

// It ends where forbidden pages begin, so that even a read past it stops the process.
static char *shared_memory(size_t bytes) {
    _Alignas(GUARD) static char room[2 * GUARD];
    static bool guarded;
    guarded = guarded || mprotect(room + GUARD, GUARD, PROT_NONE) == 0;
    return memset(room + GUARD - bytes, POISON, bytes);
}

static void run_block(uint32_t threads, size_t shared_bytes) {
    standin_here.shared = shared_memory(shared_bytes);
    memset(&block, 0, sizeof block);
    block.alive = threads;
    for (uint32_t thread = 0; thread < threads; thread++) {
        fibers[thread].finished = false;
        fibers[thread].awaited = NULL;
    }
    while (block.alive > 0 && !faulted) {
        uint32_t warps[GR_WIDE_BLOCK / GR_WARP];
        shuffle(warps, threads / GR_WARP);
        bool ran = false;
        for (uint32_t i = 0; i < threads / GR_WARP; i++)
            ran |= run_warp(warps[i]);
        if (!ran)
            standin_fault("deadlock");
    }
}

bool standin_launch(standin_kernel *kernel, const void *args, uint32_t tiles, uint32_t splits,
                    uint32_t threads, size_t shared_bytes) {
    static uint32_t started;
    gr_float_mode callers;
    gr_enter_float_mode(&callers);
    for (started = faulted ? 0 : started; started < threads; started++)
        start_fiber(started);
    uint32_t *order = malloc((size_t)tiles * splits * sizeof *order);
    faulted = !order;
    if (order)
        shuffle(order, tiles * splits);
    running_kernel = kernel;
    running_args = args;
    standin_here.tiles = tiles;
    for (uint32_t i = 0; i < tiles * splits && !faulted; i++) {
        standin_here.tile = order[i] % tiles;
        standin_here.split = order[i] / tiles;
        run_block(threads, shared_bytes);
    }
    free(order);
    gr_restore_float_mode(&callers);
    return !faulted;
}
