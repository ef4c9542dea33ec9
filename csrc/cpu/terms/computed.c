// Cuts a tile of terms into the chunks that the interpreter takes.
#include "cpu/terms/computed.h"

#include "expr/instructions.h"
#include "plan/copy.h"
#include "plan/terms.h"

enum {
    // A row that is shorter shares a chunk with others, although its sources must then be gathered.
    SHORTEST_OWN_ROW = 128,
    // Reading ahead pays only for what is not in a cache already.
    CACHED_TERMS = 1 << 18,
};

typedef struct {
    gr_chunk chunk;
    char *origin[GR_MOST_SOURCES];
    const gr_loops *loops;
} tile;

static void compute_chunk(tile *self, int64_t row, int64_t column, int rows, int width, char *to) {
    for (int s = 0; s < self->chunk.sources; s++) {
        gr_block *block = &self->chunk.source[s].block;
        block->data = self->origin[s] + row * block->row_stride + column * block->stride;
    }
    self->chunk.rows = rows;
    self->chunk.width = width;
    self->loops->compute_chunk(&self->chunk, to);
}

// Returns whether every source goes straight on from one row to the next.
static bool find_sources(tile *self, const gr_terms *terms, gr_block place, int rows, int width,
                         bool is_long) {
    int64_t start[GR_MOST_SOURCES];
    int64_t down[GR_MOST_SOURCES];
    int64_t along[GR_MOST_SOURCES];
    gr_source_offsets(terms, (intptr_t)place.data - GR_TERMS_ORIGIN, start);
    gr_source_offsets(terms, rows > 1 ? place.row_stride : 0, down);
    gr_source_offsets(terms, width > 1 ? place.stride : 0, along);
    bool is_one_row = true;
    for (int s = 0; s < terms->sources; s++) {
        const gr_operand *source = &terms->source[s];
        self->origin[s] = source->data + start[s];
        self->chunk.source[s] =
            (gr_chunk_source){{NULL, down[s], along[s]}, source->size, source->swapped, is_long};
        is_one_row &= down[s] == along[s] * width;
    }
    return is_one_row;
}

static int count_loops(const gr_program *program, int words) {
    int loops = 0;
    for (int at = 0; at < words; at += gr_words_of_instruction(program->word[at]))
        loops += gr_decode_instruction(program->word[at]).code > GR_INSTRUCTION_CHOOSE_64;
    return (int)gr_max(loops, 1);
}

// Returns where the next tile starts in a source that is laid out as the terms are, or NULL.
static const char *next_tile(const tile *self, int64_t size, int rows, int width) {
    for (int s = 0; rows == 1 && s < self->chunk.sources; s++) {
        const gr_chunk_source *source = &self->chunk.source[s];
        if (source->is_long && source->size == size && source->block.stride == size)
            return self->origin[s] + width * size;
    }
    return NULL;
}

const char *gr_compute_tile(const gr_job *job, int operand, gr_block place, int rows, int width,
                            const gr_reader *reader, char *to) {
    const gr_terms *terms = job->operand[operand].terms;
    const gr_program *program = terms->program;
    const int64_t size = gr_type_size(program->type);
    const int64_t block_bytes = (int64_t)GR_TERM_BLOCK * 8;
    const int64_t buffers = GR_TERM_BUFFERS - GR_MOST_TEMPORARIES + program->temporaries;
    gr_workspace *space = reader->space;
    tile self;
    self.loops = reader->loops;
    self.chunk.sources = terms->sources;
    self.chunk.program = program;
    self.chunk.words =
        gr_tasks[job->task].moves_elements ? program->words : program->words_to_reduce;
    self.chunk.loops = count_loops(program, self.chunk.words);
    self.chunk.spare = space->spare_terms;
    self.chunk.buffers = space->terms;
    self.chunk.buffer_bytes =
        gr_min(GR_CHUNK_BYTES, (int64_t)sizeof space->terms / buffers / block_bytes * block_bytes);
    const int most = (int)self.chunk.buffer_bytes / (program->is_wide ? 8 : 4);
    if (find_sources(&self, terms, place, rows, width,
                     gr_space_size(&job->kept) * gr_space_size(&job->reduced) > CACHED_TERMS)) {
        width *= rows;
        rows = 1;
    }

    if (width < SHORTEST_OWN_ROW && width <= most) {
        for (int64_t row = 0; row < rows; row += most / width)
            compute_chunk(&self, row, 0, (int)gr_min(most / width, rows - row), width,
                          to + row * width * size);
        return next_tile(&self, size, rows, width);
    }
    for (int64_t row = 0; row < rows; row++)
        for (int64_t column = 0; column < width; column += most)
            compute_chunk(&self, row, column, 1, (int)gr_min(most, width - column),
                          to + (row * width + column) * size);
    return next_tile(&self, size, rows, width);
}

void gr_store_terms(const gr_job *job, const gr_reader *reader) {
    const gr_space *kept = &job->kept;
    const gr_dim *along = &kept->dim[0];
    const gr_dim down = kept->ndim > 1 ? kept->dim[1] : (gr_dim){.extent = 1};
    const int size = job->operand[GR_VALUES].size;
    for (int64_t first = 0, count = gr_space_size(kept); first < count;) {
        const int64_t column = first % along->extent;
        const int64_t row = first / along->extent % down.extent;
        const int width = (int)gr_min(GR_TILE_ELEMENTS, along->extent - column);
        const int rows =
            width < along->extent ? 1 : (int)gr_min(GR_TILE_ELEMENTS / width, down.extent - row);
        int64_t offset[GR_MOST_OPERANDS];
        gr_space_locate(kept, 0, first, offset);
        gr_compute_tile(job, GR_VALUES,
                        (gr_block){job->operand[GR_VALUES].data + offset[GR_VALUES],
                                   down.stride[GR_VALUES], along->stride[GR_VALUES]},
                        rows, width, reader, reader->space->gathered);
        gr_move_block(job,
                      (gr_block){job->operand[GR_OUT].data + offset[GR_OUT], down.stride[GR_OUT],
                                 along->stride[GR_OUT]},
                      (gr_block){reader->space->gathered, (int64_t)width * size, size}, rows,
                      width);
        first += (int64_t)rows * width;
    }
}
