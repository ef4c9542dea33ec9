// Runs a program (expr/program.h) on N terms a thread, so that finding each instruction costs
// little beside doing it. The running values stay in registers. A Lane holds the bits of one,
// zero-extended: it is uint32_t for a program with no wider value, and otherwise uint64_t.
#pragma once

#include "device/terms/places.cuh"
#include "expr/instructions.h"

template <class Lane>
constexpr int LANES = GR_BATCH_BYTES / sizeof(Lane);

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

// A row of the table of instructions becomes a case. A narrow machine leaves out those that it
// cannot hold. NOLINTBEGIN(bugprone-macro-parentheses): the first argument is a pragma
#define GR_INSTRUCTION_CASE(UNROLLING, name, In, Out)                                              \
    case GR_INSTRUCTION_##name##_##In:                                                             \
        if constexpr (sizeof(gr_##In) <= sizeof(Lane) && sizeof(gr_##Out) <= sizeof(Lane)) {       \
            UNROLLING                                                                              \
            for (int i = 0; i < N; i++)                                                            \
                to[i] = lane_of<Lane>(gr_instruction_##name##_##In(number_of<gr_##In>(a[i]),       \
                                                                   number_of<gr_##In>(b[i])));     \
        }                                                                                          \
        break;
// NOLINTEND(bugprone-macro-parentheses)
#define GR_CASE_IF_LIGHT(...) GR_INSTRUCTION_CASE(GR_UNROLL, __VA_ARGS__)
#define GR_CASE_IF_HEAVY(...)
#define GR_UNROLLED_CASE(name, In, Out, weight, ...) GR_CASE_IF_##weight(name, In, Out)
#define GR_LOOPING_CASE(name, In, Out, ...) GR_INSTRUCTION_CASE(GR_NO_UNROLL, name, In, Out)

// NOLINTBEGIN(bugprone-branch-clone, readability-function-size): the cases are rows of a table

// This is for HEAVY instructions, whose long formulas need the registers, and for instructions that
// swap.
template <class Lane, int N>
GR_NOINLINE void do_instruction_in_memory(uint32_t code, Lane *to, const Lane *a, const Lane *b) {
    switch (code) {
        GR_INSTRUCTION_TABLE(GR_LOOPING_CASE)
    default: break;
    }
}

// Combines the running values `a` with the operands `b`. Bit i of `holds` is lane i's condition.
template <class Lane, int N>
GR_INLINE void do_instruction(gr_instruction instruction, Lane (&a)[N], Lane (&b)[N],
                              uint32_t &holds) {
    Lane *to = a;
    switch (instruction.swaps ? (uint32_t)GR_INSTRUCTION_CODES : instruction.code) {
        GR_INSTRUCTION_TABLE(GR_UNROLLED_CASE)
    case GR_INSTRUCTION_TEST:
        holds = 0;
        GR_UNROLL
        for (int i = 0; i < N; i++)
            holds |= (uint32_t)(a[i] != 0) << i;
        [[fallthrough]];
    case GR_INSTRUCTION_LOAD: copy_lanes<N>(a, b); break;
    case GR_INSTRUCTION_CHOOSE_32:
    case GR_INSTRUCTION_CHOOSE_64:
        GR_UNROLL
        for (int i = 0; i < N; i++)
            a[i] = holds >> i & 1 ? a[i] : b[i];
        break;
    default: {
        alignas(GR_PACK_BYTES) Lane stored[2][N];
        copy_lanes<N>(stored[0], a);
        copy_lanes<N>(stored[1], b);
        do_instruction_in_memory<Lane, N>(instruction.code, stored[0], stored[instruction.swaps],
                                          stored[!instruction.swaps]);
        copy_lanes<N>(a, stored[0]);
        copy_lanes<N>(b, stored[1]); // so that it needs no registers during the call
    }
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
            copy_lanes<PER_PIECE>(kept.lane, &lanes[p * PER_PIECE]);
            piece(temporary, p) = kept;
        }
    }

    GR_METHOD void fetch(uint32_t temporary, Lane (&lanes)[N]) const {
        GR_UNROLL
        for (int p = 0; p < PIECES; p++) {
            const Piece kept = piece(temporary, p);
            copy_lanes<PER_PIECE>(&lanes[p * PER_PIECE], kept.lane);
        }
    }
};

// Does the instruction `encoded` if it is a shortcut (term_args.h), and moves `at` past its
// constant.
template <class Real, class Lane, int N>
GR_INLINE bool take_shortcut(uint32_t encoded, const uint32_t *word, uint32_t &at, Lane (&a)[N]) {
    const auto with_constant = [&](auto combine) {
        const Real b =
            number_of<Real>(sizeof(Real) == 8 ? word[at] | (uint64_t)word[at + 1] << 32 : word[at]);
        at += sizeof(Real) / sizeof *word;
        GR_UNROLL
        for (int i = 0; i < N; i++)
            a[i] = lane_of<Lane>(combine(number_of<Real>(a[i]), b));
        return true;
    };
    if (encoded == gr_shortcut(sizeof(Real), false))
        return with_constant([](Real x, Real y) { return x + y; });
    if (encoded == gr_shortcut(sizeof(Real), true))
        return with_constant([](Real x, Real y) { return x * y; });
    return false;
}

// Leaves the terms of `places` in `running`. The lanes beyond those hold anything: no instruction
// can trap. An instruction that fetches nothing has the operand of the instruction before.
template <class Lane, int N, int DIMS>
GR_INLINE void interpret(const uint32_t *word, uint32_t words, const Places<N, DIMS> &places,
                         char *memory, Lane (&running)[N]) {
    const Temporaries<Lane, N> temporaries = {memory};
    Lane operand[N] = {};
    uint32_t holds = 0;
    uint32_t at = 0;
    GR_NO_UNROLL
    do {
        const uint32_t encoded = word[at++];
        if constexpr (sizeof(Lane) == 8)
            if (take_shortcut<double>(encoded, word, at, running))
                continue;
        // The exact pass's small machine also runs programs that were copied for a narrow one.
        if constexpr (sizeof(Lane) == 4 || N < LANES<Lane>)
            if (take_shortcut<float>(encoded, word, at, running))
                continue;
        const gr_instruction instruction = gr_decode_instruction(encoded);
        if (instruction.fetch == GR_FETCH_SOURCE) {
            load_source(places, places.terms.source[instruction.index], operand);
        } else if (instruction.fetch == GR_FETCH_TEMPORARY) {
            temporaries.fetch(instruction.index, operand);
        } else if (instruction.fetch != GR_FETCH_NOTHING) {
            uint64_t constant = word[at++];
            if (sizeof(Lane) == 8 && instruction.fetch == GR_FETCH_CONSTANT_64)
                constant |= (uint64_t)word[at++] << 32;
            fill_lanes(operand, (Lane)constant);
        }
        do_instruction(instruction, running, operand, holds);
        if (instruction.keep != 0)
            temporaries.keep(instruction.keep - 1, running);
    } while (at < words);
}
