// Runs a program on a chunk of terms that is small enough to stay in the first cache. Each
// instruction is one vector loop over the chunk, in whole blocks, so that no loop has a remainder.
#include "base/bytes.h"
#include "cpu/vector/vector.h"
#include "cpu/workspace.h"
#include "expr/instructions.h"

enum {
    BLOCK = GR_TERM_BLOCK,
    // Values that are not kept take turns in this many buffers. At most a condition, two operands
    // and a result are alive at once.
    RING = GR_TERM_BUFFERS - GR_MOST_TEMPORARIES,
    PREFETCH_DISTANCE = GR_PAGE_BYTES,
    LINE = 64,
};

// A value has an element for each term. One that is the same for all of them has a single block.
typedef struct {
    const char *data;
    int step; // the elements from one block to the next: BLOCK, or 0
} value;

// A processor holds few misses at once, so a burst of prefetches would stall it, and then leave
// memory idle. Each loop therefore asks for a few of the lines that lie ahead, with every block.
typedef struct {
    const char *const *line;
    int per_block;
} lookahead;

typedef void loop(void *to, value a, value b, int blocks, lookahead ahead);

#define DEFINE_BLOCK_LOOP(name, In, Out, function)                                                 \
    GR_INLINE void block_of_##name(gr_##Out *restrict to, const gr_##In *restrict a,               \
                                   const gr_##In *restrict b) {                                    \
        GR_PRAGMA(GCC unroll 8)                                                                                  \
        for (int i = 0; i < BLOCK; i++)                                                            \
            to[i] = function(a[i], b[i]);                                                          \
    }
#define DEFINE_LOOP(name, In, Out)                                                                 \
    static void loop_of_##name(void *to, value a, value b, int blocks, lookahead ahead) {          \
        for (ptrdiff_t i = 0; i < blocks; i++) {                                                   \
            for (int asked = 0; asked < ahead.per_block; asked++)                                  \
                gr_prefetch(*ahead.line++, 0, 1, false);                                           \
            block_of_##name((gr_##Out *)to + i * BLOCK, (const gr_##In *)a.data + i * a.step,      \
                            (const gr_##In *)b.data + i * b.step);                                 \
        }                                                                                          \
    }
#define DEFINE_PLAIN_LOOP(name, In, Out, ...)                                                      \
    DEFINE_BLOCK_LOOP(name##_##In, In, Out, gr_instruction_##name##_##In)                          \
    DEFINE_LOOP(name##_##In, In, Out)
GR_PLAIN_STEPS(DEFINE_PLAIN_LOOP)

// All angles are taken as usual ones first, and the few huge ones are then done again.
#define DEFINE_TRIGONOMETRIC_LOOP(name, bits)                                                      \
    GR_INLINE void block_of_##name##_f##bits(                                                      \
        gr_f##bits *restrict to, const gr_f##bits *restrict a, GR_UNUSED const gr_f##bits *b) {    \
        gr_u##bits has_huge = 0;                                                                   \
        for (int i = 0; i < BLOCK; i++) {                                                          \
            to[i] = gr_usual_##name##bits(a[i]);                                                   \
            has_huge |= gr_is_huge_angle##bits(a[i]);                                              \
        }                                                                                          \
        for (int i = 0; has_huge && i < BLOCK; i++)                                                \
            if (gr_is_huge_angle##bits(a[i]))                                                      \
                to[i] = gr_##name##bits(a[i]);                                                     \
    }                                                                                              \
    DEFINE_LOOP(name##_f##bits, f##bits, f##bits)
DEFINE_TRIGONOMETRIC_LOOP(sin, 32)
DEFINE_TRIGONOMETRIC_LOOP(sin, 64)
DEFINE_TRIGONOMETRIC_LOOP(cos, 32)
DEFINE_TRIGONOMETRIC_LOOP(cos, 64)

#define LOOP_OF(name, In, ...) [GR_INSTRUCTION_##name##_##In] = loop_of_##name##_##In,
static loop *const loops[GR_INSTRUCTION_CODES] = {GR_INSTRUCTION_TABLE(LOOP_OF)};

#define CHOOSE(Word)                                                                               \
    GR_SIMD                                                                                        \
    for (int i = 0; i < BLOCK; i++) {                                                              \
        const Word chosen = ((const Word *)a.data)[block * a.step + i];                            \
        const Word other = ((const Word *)b.data)[block * b.step + i];                             \
        ((Word *)to)[block * BLOCK + i] = holds[i] ? chosen : other;                               \
    }

static void choose(void *to, bool is_wide, value condition, value a, value b, int blocks) {
    for (ptrdiff_t block = 0; block < blocks; block++) {
        const uint32_t *holds = (const uint32_t *)condition.data + block * condition.step;
        if (is_wide) { // NOLINT(bugprone-branch-clone): the types differ
            CHOOSE(uint64_t)
        } else {
            CHOOSE(uint32_t)
        }
    }
}

typedef struct {
    const gr_chunk *chunk;
    int count, blocks;
    unsigned turn;
    int lines, asked, per_block;
    const char *line[GR_MOST_SOURCES * GR_CHUNK_BYTES / LINE];
} machine;

static void list_lines_ahead(machine *self) {
    const gr_chunk *chunk = self->chunk;
    int lines = 0;
    for (int s = 0; s < chunk->sources; s++) {
        const gr_block from = chunk->source[s].block;
        const int size = chunk->source[s].size;
        if (chunk->source[s].is_long && from.stride == size &&
            (chunk->rows == 1 || from.row_stride == from.stride * chunk->width))
            for (int at = 0, bytes = self->count * size; at < bytes; at += LINE)
                // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie past the array
                self->line[lines++] = (const char *)((uintptr_t)from.data + PREFETCH_DISTANCE + at);
    }
    self->lines = lines;
    self->asked = 0;
    self->per_block = lines == 0 ? 0 : (lines - 1) / (self->blocks * chunk->loops) + 1;
}

static lookahead take_lines(machine *self, int blocks) {
    const bool has_enough = self->asked + blocks * self->per_block <= self->lines;
    const lookahead ahead = {self->line + self->asked, has_enough ? self->per_block : 0};
    self->asked += blocks * ahead.per_block;
    return ahead;
}

static char *buffer_of(const machine *self, unsigned number) {
    return self->chunk->buffers + number * self->chunk->buffer_bytes;
}

static char *next_buffer(machine *self) {
    return buffer_of(self, self->turn++ % RING);
}

static value uniform(machine *self, uint64_t bits, bool is_wide) {
    uint64_t *block = (uint64_t *)next_buffer(self);
    bits = is_wide ? bits : (uint32_t)bits * 0x100000001U;
    for (int i = 0; i < BLOCK; i++)
        block[i] = bits;
    return (value){(const char *)block, 0};
}

#define RESIZE(To, From)                                                                           \
    GR_SIMD                                                                                        \
    for (int i = 0; i < count; i++)                                                                \
        ((To *)to)[i] = (To)((const From *)from)[i];

// Goes between elements of 1 or 2 bytes and words of 4.
static void resize(void *to, int to_size, const void *from, int from_size, int count) {
    // NOLINTBEGIN(bugprone-branch-clone): the types differ
    switch (to_size - from_size) {
    case 3: RESIZE(uint32_t, uint8_t) break;
    case 2: RESIZE(uint32_t, uint16_t) break;
    case -2: RESIZE(uint16_t, uint32_t) break;
    default: RESIZE(uint8_t, uint32_t) break;
    }
    // NOLINTEND(bugprone-branch-clone)
}

// A source is read where it is, if it is dense and native and has whole blocks.
static value fetch_source(machine *self, const gr_chunk_source *source) {
    const gr_chunk *chunk = self->chunk;
    const int size = source->size;
    const gr_block from = source->block;
    const bool is_one_row = chunk->rows == 1 || from.row_stride == from.stride * chunk->width;
    if (is_one_row && from.stride == 0) {
        const uint64_t bits = gr_load_bits(from.data, size);
        return uniform(self, source->swapped ? gr_swap_bytes(bits, size) : bits, size == 8);
    }
    const char *dense = from.data;
    if (!is_one_row || from.stride != size || source->swapped ||
        (uintptr_t)dense % (unsigned)size != 0 || (size >= 4 && self->count % BLOCK != 0)) {
        char *gathered = size < 4 ? chunk->spare : next_buffer(self);
        gr_copy_block((gr_block){gathered, (int64_t)chunk->width * size, size}, from, chunk->rows,
                      chunk->width, size, source->swapped);
        dense = gathered;
    }
    if (size >= 4)
        return (value){dense, BLOCK};
    char *words = next_buffer(self);
    resize(words, 4, dense, size, self->count);
    return (value){words, BLOCK};
}

static void store(const machine *self, char *to, int size, value result) {
    const int piece = result.step == 0 ? BLOCK : self->count;
    for (int done = 0; done < self->count; done += piece, to += (ptrdiff_t)piece * size) {
        if (size < 4)
            resize(to, size, result.data, 4, piece);
        else
            memcpy(to, result.data, (size_t)piece * (size_t)size);
    }
}

void GR_FOR_ISA(gr_interpret)(const gr_chunk *chunk, char *to) {
    const gr_program *program = chunk->program;
    const int size = gr_type_size(program->type);
    machine self;
    self.chunk = chunk;
    self.count = chunk->rows * chunk->width;
    self.turn = 0;
    self.blocks = (self.count + BLOCK - 1) / BLOCK;
    list_lines_ahead(&self);
    bool is_uniform[GR_MOST_TEMPORARIES];
    value running = {chunk->spare, 0};
    value condition = running;
    for (const uint32_t *word = program->word, *end = word + chunk->words; word < end;) {
        const gr_instruction instruction = gr_decode_instruction(*word++);
        value operand = running;
        if (instruction.fetch == GR_FETCH_SOURCE) {
            operand = fetch_source(&self, &chunk->source[instruction.index]);
        } else if (instruction.fetch == GR_FETCH_TEMPORARY) {
            operand =
                (value){buffer_of(&self, RING + instruction.index), // NOLINTNEXTLINE: it was kept
                        is_uniform[instruction.index] ? 0 : BLOCK};
        } else if (instruction.fetch != GR_FETCH_NOTHING) {
            const bool is_wide = instruction.fetch == GR_FETCH_CONSTANT_64;
            operand = uniform(&self, word[0] | (uint64_t)word[is_wide] << 32, is_wide);
            word += 1 + is_wide;
        }
        if (instruction.code <= GR_INSTRUCTION_TEST) {
            condition = running;
            running = operand;
            continue;
        }

        const bool chooses = instruction.code <= GR_INSTRUCTION_CHOOSE_64;
        const bool varies =
            running.step != 0 || operand.step != 0 || (chooses && condition.step != 0);
        char *result = instruction.keep ? buffer_of(&self, RING + instruction.keep - 1)
                       : word == end && varies && size >= 4 ? to
                                                            : next_buffer(&self);
        const int blocks = varies ? self.blocks : 1;
        if (chooses)
            choose(result, instruction.code == GR_INSTRUCTION_CHOOSE_64, condition, running,
                   operand, blocks);
        else
            loops[instruction.code](result, instruction.swaps ? operand : running,
                                    instruction.swaps ? running : operand, blocks,
                                    take_lines(&self, blocks));
        running = (value){result, varies ? BLOCK : 0};
        if (instruction.keep)
            is_uniform[instruction.keep - 1] = !varies;
    }
    while (self.asked < self.lines)
        gr_prefetch(self.line[self.asked++], 0, 1, false);
    if (running.data != to)
        store(&self, to, size, running);
}
