// Runs a program (expr/program.h) on N terms a thread, so that finding each step costs little
// beside doing it. The running values stay in registers. A Lane holds the bits of one,
// zero-extended: it is uint32_t for a program with no wider value, and otherwise uint64_t.
#ifndef GR_DEVICE_TERMS_INTERPRETER_CUH
#define GR_DEVICE_TERMS_INTERPRETER_CUH

#include "device/terms/places.cuh"
#include "expr/steps.h"

template <class Lane>
constexpr int LANES = GR_BYTES_IN_FLIGHT / sizeof(Lane);

template <class Number, class Lane>
GR_INLINE Number number_of(Lane lane) {
    Number number;
    memcpy(&number, &lane, sizeof number);
    return number;
}

template <class Lane, class Number>
GR_INLINE Lane lane_of(Number number) {
    Lane lane = 0;
    memcpy(&lane, &number, sizeof number);
    return lane;
}

// Each row of the table of steps is a case in one of two switches, by its weight. A narrow machine
// leaves out the rows that it cannot hold.
#define GR_STEP_CASE(name, In, Out)                                                                \
    case GR_STEP_##name##_##In:                                                                    \
        if constexpr (sizeof(gr_##In) <= sizeof(Lane) && sizeof(gr_##Out) <= sizeof(Lane)) {       \
            GR_UNROLL                                                                              \
            for (int i = 0; i < N; i++)                                                            \
                a[i] = lane_of<Lane>(                                                              \
                    gr_step_##name##_##In(number_of<gr_##In>(a[i]), number_of<gr_##In>(b[i])));    \
        }                                                                                          \
        break;
#define GR_NO_CASE(...)
#define GR_LIGHT_CASE_IF_LIGHT GR_STEP_CASE
#define GR_LIGHT_CASE_IF_HEAVY GR_NO_CASE
#define GR_HEAVY_CASE_IF_LIGHT GR_NO_CASE
#define GR_HEAVY_CASE_IF_HEAVY GR_STEP_CASE
#define GR_LIGHT_CASE(name, In, Out, weight, ...) GR_LIGHT_CASE_IF_##weight(name, In, Out)
#define GR_HEAVY_CASE(name, In, Out, weight, ...) GR_HEAVY_CASE_IF_##weight(name, In, Out)

// NOLINTBEGIN(bugprone-branch-clone, readability-function-size): the cases are rows of a table
template <class Lane>
GR_NOINLINE Lane do_heavy_step(uint32_t code, Lane first, Lane second) {
    constexpr int N = 1;
    Lane a[N] = {first};
    const Lane b[N] = {second};
    switch (code) {
        GR_STEP_TABLE(GR_HEAVY_CASE)
    default: break;
    }
    return a[0];
}

// Combines the running values `a` with the operands `b`. Bit i of `holds` is lane i's condition.
template <class Lane, int N>
GR_INLINE void do_step(uint32_t code, Lane (&a)[N], const Lane (&b)[N], uint32_t &holds) {
    switch (code) {
        GR_STEP_TABLE(GR_LIGHT_CASE)
    case GR_STEP_TEST:
        holds = 0;
        GR_UNROLL
        for (int i = 0; i < N; i++)
            holds |= (uint32_t)(a[i] != 0) << i;
        [[fallthrough]];
    case GR_STEP_LOAD:
        GR_UNROLL
        for (int i = 0; i < N; i++)
            a[i] = b[i];
        break;
    case GR_STEP_CHOOSE_32:
    case GR_STEP_CHOOSE_64:
        GR_UNROLL
        for (int i = 0; i < N; i++)
            a[i] = holds >> i & 1 ? a[i] : b[i];
        break;
    default:
        GR_UNROLL
        for (int i = 0; i < N; i++)
            a[i] = do_heavy_step(code, a[i], b[i]);
    }
}
// NOLINTEND(bugprone-branch-clone, readability-function-size)

// A temporary is kept in pieces of the widest load, with those of all threads side by side. Each
// thread has its own, so no barrier is needed.
template <class Lane, int N>
struct Temporaries {
    static constexpr int PER_PIECE = GR_PACK_BYTES / sizeof(Lane), PIECES = N / PER_PIECE;
    struct alignas(GR_PACK_BYTES) Piece {
        Lane lane[PER_PIECE];
    };
    char *memory;

    GR_METHOD Piece &piece(uint32_t temporary, int number) const {
        return reinterpret_cast<Piece *>(
            memory)[(temporary * PIECES + number) * GR_BLOCK + thread_index()];
    }

    GR_METHOD void keep(uint32_t temporary, const Lane (&lanes)[N]) const {
        GR_UNROLL
        for (int p = 0; p < PIECES; p++) {
            Piece kept;
            memcpy(kept.lane, &lanes[p * PER_PIECE], sizeof kept);
            piece(temporary, p) = kept;
        }
    }

    GR_METHOD void fetch(uint32_t temporary, Lane (&lanes)[N]) const {
        GR_UNROLL
        for (int p = 0; p < PIECES; p++) {
            const Piece kept = piece(temporary, p);
            memcpy(&lanes[p * PER_PIECE], kept.lane, sizeof kept);
        }
    }
};

// Leaves the terms of `places` in `running`. The lanes beyond those hold anything: no step can
// trap.
template <class Lane, int N, int DIMS>
GR_INLINE void interpret(const uint32_t *word, const Places<N, DIMS> &places, char *memory,
                         Lane (&running)[N]) {
    const Temporaries<Lane, N> temporaries = {memory};
    Lane operand[N] = {};
    uint32_t holds = 0;
    GR_NO_UNROLL
    for (uint32_t at = 0; at < places.terms.words;) {
        const gr_step step = gr_decode_step(word[at++]);
        if (step.fetch == GR_FETCH_SOURCE) {
            places.load(places.terms.source[step.index], operand);
        } else if (step.fetch == GR_FETCH_TEMPORARY) {
            temporaries.fetch(step.index, operand);
        } else if (step.fetch != GR_FETCH_NOTHING) {
            uint64_t constant = word[at++];
            if (sizeof(Lane) == 8 && step.fetch == GR_FETCH_CONSTANT_64)
                constant |= (uint64_t)word[at++] << 32;
            GR_UNROLL
            for (int i = 0; i < N; i++)
                operand[i] = (Lane)constant;
        }
        if (step.swaps) {
            GR_UNROLL
            for (int i = 0; i < N; i++) {
                const Lane first = operand[i];
                operand[i] = running[i];
                running[i] = first;
            }
        }
        do_step(step.code, running, operand, holds);
        if (step.keep != 0)
            temporaries.keep(step.keep - 1, running);
    }
}

#endif
