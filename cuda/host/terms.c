// A slab knows its terms by made-up strides. The kernels are given those of each source instead.
#include "host/terms.h"

#include "host/arguments.h"
#include "host/packs.h"
#include "host/tuning.h"

enum { MOST_ARGUMENT_BYTES = 4096 };
_Static_assert(sizeof(gr_evaluate_args) <= MOST_ARGUMENT_BYTES &&
                   sizeof(gr_fused_args) <= MOST_ARGUMENT_BYTES &&
                   sizeof(gr_fused_scatter_args) <= MOST_ARGUMENT_BYTES,
               "a kernel's argument is too large");

static bool has_only_computed_values(const gr_job *job) {
    for (int input = GR_VALUES + 1; input < job->operands; input++)
        if (gr_is_in_memory(job, input))
            return false;
    return gr_program_of(job) != NULL;
}

const char *gr_why_not_fused(const gr_device *device, const gr_job *job) {
    if (job->task == GR_COPY)
        return gr_is_native(job, GR_OUT) ? NULL : "out is unaligned or byte-swapped";
    if (job->task == GR_CAST)
        return "out has another type";
    if (!has_only_computed_values(job))
        return "there is a second input or a mask";
    if ((job->task != GR_REDUCE && job->task != GR_ADD_TO_STATES) || !job->recipe.traits.fuses ||
        (job->task == GR_ADD_TO_STATES && job->recipe.traits.squares) || job->strategy != GR_AUTO)
        return "this reduction has no fused kernel";
    if (job->kept.ndim > GR_FUSED_DIMS || job->reduced.ndim > GR_FUSED_DIMS)
        return "the arrays have too many axes that do not merge";
    if (gr_space_size(&job->reduced) < GR_FEWEST_FUSED_TERMS)
        return "each output has few terms";
    const gr_program *program = gr_program_of(job);
    if (program->words_to_reduce > GR_FUSED_WORDS ||
        gr_reduction_shared_bytes(&job->recipe) + program->temporaries * GR_TEMPORARY_BYTES >
            device->most_shared_bytes)
        return "the formula is long";
    return NULL;
}

int gr_temporaries_of(const gr_job *slab) {
    int64_t most = 0;
    for (int input = GR_FIRST_INPUT; input < slab->operands; input++)
        if (slab->operand[input].terms)
            most = gr_max(most, slab->operand[input].terms->program->temporaries);
    return (int)most;
}

gr_type gr_fused_kernel_type(const gr_job *slab) {
    const gr_recipe *recipe = &slab->recipe;
    const bool adds_integers = recipe->traits.sums > 0 && !recipe->traits.encloses;
    const gr_type own_real = gr_program_of(slab)->is_wide ? GR_FLOAT64 : GR_FLOAT32;
    const bool has_kind = recipe->x_type == GR_BOOL ? adds_integers : recipe->x_type == own_real;
    return has_kind && gr_has_typed_kernels(slab) ? recipe->x_type : GR_TYPES;
}

int gr_lane_bytes(const gr_job *slab) {
    const bool is_generic = slab->task != GR_COPY && gr_fused_kernel_type(slab) == GR_TYPES;
    return gr_program_of(slab)->is_wide || is_generic ? 8 : 4;
}

// A slab's dimensions, in the places that the kernels know them by. Gaps are NULL.
typedef struct {
    const gr_dim *dim[GR_TERM_DIMS];
    int position_dims;
} term_dims;

static void place_dims(term_dims *dims, int first, const gr_space *space) {
    GR_ASSERT(space->ndim <= dims->position_dims);
    for (int d = 0; d < space->ndim; d++)
        dims->dim[first + d] = &space->dim[d];
}

static gr_term_array describe_array(gr_operand operand, const term_dims *dims,
                                    const int64_t stride[GR_TERM_DIMS]) {
    gr_term_array array = {operand.data, (uint8_t)operand.size, operand.swapped,
                           .is_straight = true};
    uint64_t address_bits = (uintptr_t)operand.data;
    for (int d = 0; d < GR_TERM_DIMS; d++) {
        const bool has_inner = d % dims->position_dims != 0 && dims->dim[d - 1] && dims->dim[d];
        array.step[d] = stride[d] - (has_inner ? dims->dim[d - 1]->extent * stride[d - 1] : 0);
        array.is_straight &= d == 0 || d >= dims->position_dims || array.step[d] == 0;
        address_bits |= (uint64_t)stride[d];
    }
    array.unaligned = address_bits % (uint64_t)operand.size != 0;
    const bool has_even_outputs =
        dims->position_dims == GR_TERM_DIMS || array.step[GR_TERM_DIMS - 1] == 0;
    if (array.is_straight && has_even_outputs && stride[0] != 0 && !array.swapped &&
        !array.unaligned)
        array.plain_size = array.size;
    return array;
}

// The sources and the programs of a slab's inputs, as they are joined.
typedef struct {
    term_dims dims;
    gr_term_sources *terms;
    int sources;
    uint32_t *word;
    int words, room;
} joined_inputs;

static bool is_same_array(const gr_term_array *a, const gr_term_array *b) {
    return a->data == b->data && a->size == b->size && a->swapped == b->swapped &&
           memcmp(a->step, b->step, sizeof a->step) == 0;
}

// Returns the array's number among the sources, or GR_MOST_SOURCES if they are full.
static uint32_t add_source(joined_inputs *self, gr_operand operand,
                           const int64_t stride[GR_TERM_DIMS]) {
    const gr_term_array array = describe_array(operand, &self->dims, stride);
    int number = 0;
    while (number < self->sources && !is_same_array(&self->terms->source[number], &array))
        number++;
    if (number == self->sources && number < GR_MOST_SOURCES)
        self->terms->source[self->sources++] = array;
    return (uint32_t)number;
}

static bool add_array(joined_inputs *self, const gr_job *slab, int input) {
    int64_t stride[GR_TERM_DIMS];
    for (int d = 0; d < GR_TERM_DIMS; d++)
        stride[d] = self->dims.dim[d] ? self->dims.dim[d]->stride[input] : 0;
    const gr_instruction load = {.code = GR_INSTRUCTION_LOAD,
                                 .fetch = GR_FETCH_SOURCE,
                                 .index = add_source(self, slab->operand[input], stride)};
    if (load.index == GR_MOST_SOURCES || self->words == self->room)
        return false;
    self->word[self->words++] = gr_encode_instruction(load);
    return true;
}

static bool add_terms(joined_inputs *self, const gr_job *slab, int input) {
    const gr_terms *terms = slab->operand[input].terms;
    const gr_program *program = terms->program;
    const int words = slab->task == GR_COPY ? program->words : program->words_to_reduce;
    if (self->words + words > self->room)
        return false;
    int64_t start[GR_MOST_SOURCES];
    int64_t along[GR_TERM_DIMS][GR_MOST_SOURCES];
    gr_source_offsets(terms, (intptr_t)slab->operand[input].data - GR_TERMS_ORIGIN, start);
    for (int d = 0; d < GR_TERM_DIMS; d++)
        gr_source_offsets(terms, self->dims.dim[d] ? self->dims.dim[d]->stride[input] : 0,
                          along[d]);
    uint32_t number[GR_MOST_SOURCES];
    for (int s = 0; s < terms->sources; s++) {
        gr_operand source = terms->source[s];
        int64_t stride[GR_TERM_DIMS];
        for (int d = 0; d < GR_TERM_DIMS; d++)
            stride[d] = along[d][s];
        source.data += start[s];
        if ((number[s] = add_source(self, source, stride)) == GR_MOST_SOURCES)
            return false;
    }
    uint32_t *word = memcpy(self->word + self->words, program->word, (size_t)words * sizeof *word);
    for (int at = 0; at < words; at += gr_words_of_instruction(word[at])) {
        gr_instruction instruction = gr_decode_instruction(word[at]);
        if (instruction.fetch == GR_FETCH_SOURCE)
            instruction.index = number[instruction.index];
        word[at] = gr_encode_instruction(instruction);
    }
    self->words += words;
    return true;
}

static term_dims dims_of(const gr_job *slab) {
    const bool stores = slab->task == GR_COPY;
    term_dims dims = {.position_dims = stores ? GR_TERM_DIMS : GR_FUSED_DIMS};
    place_dims(&dims, 0, stores ? &slab->kept : &slab->reduced);
    if (!stores)
        place_dims(&dims, GR_FUSED_DIMS, &slab->kept);
    return dims;
}

int gr_join_inputs(const gr_job *slab, gr_term_sources *terms, uint32_t *word) {
    joined_inputs self = {.dims = dims_of(slab),
                          .terms = terms,
                          .word = word,
                          .room = slab->task == GR_COPY ? GR_PROGRAM_WORDS : GR_FUSED_WORDS};
    *terms = (gr_term_sources){0};
    for (int d = 0; d < GR_TERM_DIMS - 1; d++)
        terms->extent[d] = gr_divisor_of(self.dims.dim[d] ? self.dims.dim[d]->extent : 1);
    for (int i = 0; i < GR_MOST_INPUTS; i++) {
        const int input = GR_FIRST_INPUT + i;
        if (input < slab->operands && gr_is_in_memory(slab, input) &&
            gr_fuses_input(slab->task, input) &&
            !(slab->operand[input].terms ? add_terms : add_array)(&self, slab, input))
            return 0;
        terms->start[i + 1] = (uint16_t)self.words;
    }
    return self.sources;
}

// Drops each fetch of a source that the interpreter still has as its operand.
static void drop_repeated_fetches(const gr_job *slab, int words, uint32_t *word) {
    enum { NO_SOURCE = GR_MOST_SOURCES };
    const int lane_bytes = gr_lane_bytes(slab);
    uint32_t held = NO_SOURCE;
    for (int at = 0; at < words; at += gr_words_of_instruction(word[at])) {
        gr_instruction instruction = gr_decode_instruction(word[at]);
        const bool is_shortcut =
            word[at] == gr_shortcut(lane_bytes, false) || word[at] == gr_shortcut(lane_bytes, true);
        if (instruction.fetch == GR_FETCH_SOURCE && instruction.index == held)
            instruction.fetch = GR_FETCH_NOTHING;
        else if (instruction.fetch != GR_FETCH_NOTHING && !is_shortcut)
            held = instruction.fetch == GR_FETCH_SOURCE ? instruction.index : NO_SOURCE;
        word[at] = gr_encode_instruction(instruction);
    }
}

gr_term_array gr_describe_out(const gr_job *slab) {
    const term_dims dims = dims_of(slab);
    int64_t stride[GR_TERM_DIMS] = {0};
    for (int d = 0; d < slab->kept.ndim; d++)
        stride[d] = slab->kept.dim[d].stride[GR_OUT];
    return describe_array(slab->operand[GR_OUT], &dims, stride);
}

void gr_describe_evaluation(const gr_job *slab, gr_evaluate_args *args) {
    gr_join_inputs(slab, &args->terms, args->word);
    drop_repeated_fetches(slab, args->terms.start[1], args->word);
    args->out = gr_describe_out(slab);
    args->size = (uint32_t)gr_space_size(&slab->kept);
}

// Counts the sources that move from term to term.
static int count_streams(const gr_term_sources *terms) {
    int streams = 0;
    for (int s = 0; s < GR_MOST_SOURCES; s++)
        streams += terms->source[s].step[0] != 0;
    return streams;
}

int gr_exact_pass_shared_bytes(const gr_device *device, const gr_job *slab) {
    return slab->task == GR_SCATTER
               ? 4 * (int)gr_cache_room(GR_SLOT_STATE, gr_has_little_shared_memory(device))
               : gr_reduction_shared_bytes(&slab->recipe);
}

void gr_describe_formula(const gr_device *device, const gr_job *slab, gr_formula_args *formula) {
    gr_join_inputs(slab, &formula->terms, formula->word);
    formula->temporaries_offset = (uint32_t)gr_exact_pass_shared_bytes(device, slab);
}

void gr_describe_fusion(const gr_device *device, const gr_job *slab, gr_fused_args *args) {
    gr_formula_args *formula = &args->formula;
    gr_describe_formula(device, slab, formula);
    if (!gr_program_of(slab))
        return;
    drop_repeated_fetches(slab, formula->terms.start[1], formula->word);
    args->kernel_type = gr_fused_kernel_type(slab);
    args->prefetches = count_streams(&formula->terms) <= GR_MOST_PREFETCHED_SOURCES;
}
