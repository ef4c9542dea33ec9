// A slab knows its terms by made-up strides. The kernels are given those of each source instead.
#include "host/terms.h"

#include "host/arguments.h"
#include "host/packs.h"
#include "host/tuning.h"

enum { MOST_ARGUMENT_BYTES = 4096 };
_Static_assert(sizeof(gr_evaluate_args) <= MOST_ARGUMENT_BYTES &&
                   sizeof(gr_fused_args) <= MOST_ARGUMENT_BYTES,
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

static void describe_sources(const gr_job *slab, const term_dims *dims, gr_term_sources *sources) {
    const gr_terms *terms = slab->operand[GR_VALUES].terms;
    int64_t start[GR_MOST_SOURCES];
    int64_t along[GR_TERM_DIMS][GR_MOST_SOURCES];
    *sources = (gr_term_sources){0};
    gr_source_offsets(terms, (intptr_t)slab->operand[GR_VALUES].data - GR_TERMS_ORIGIN, start);
    for (int d = 0; d < GR_TERM_DIMS; d++) {
        gr_source_offsets(terms, dims->dim[d] ? dims->dim[d]->stride[GR_VALUES] : 0, along[d]);
        if (d > 0)
            sources->extent[d - 1] = gr_divisor_of(dims->dim[d - 1] ? dims->dim[d - 1]->extent : 1);
    }
    for (int s = 0; s < terms->sources; s++) {
        gr_operand source = terms->source[s];
        int64_t stride[GR_TERM_DIMS];
        for (int d = 0; d < GR_TERM_DIMS; d++)
            stride[d] = along[d][s];
        source.data += start[s];
        sources->source[s] = describe_array(source, dims, stride);
    }
}

// Copies a program, less each fetch of a source that the interpreter still has as its operand.
static void copy_instructions(const gr_job *slab, uint32_t words, uint32_t *to) {
    enum { NO_SOURCE = GR_MOST_SOURCES };
    const int lane_bytes = gr_lane_bytes(slab);
    uint32_t held = NO_SOURCE;
    memcpy(to, gr_program_of(slab)->word, words * sizeof *to);
    for (uint32_t at = 0; at < words;) {
        gr_instruction instruction = gr_decode_instruction(to[at]);
        const bool is_shortcut =
            to[at] == gr_shortcut(lane_bytes, false) || to[at] == gr_shortcut(lane_bytes, true);
        if (instruction.fetch == GR_FETCH_SOURCE && instruction.index == held)
            instruction.fetch = GR_FETCH_NOTHING;
        else if (instruction.fetch != GR_FETCH_NOTHING && !is_shortcut)
            held = instruction.fetch == GR_FETCH_SOURCE ? instruction.index : NO_SOURCE;
        to[at] = gr_encode_instruction(instruction);
        at += instruction.fetch == GR_FETCH_CONSTANT_64   ? 3
              : instruction.fetch == GR_FETCH_CONSTANT_32 ? 2
                                                          : 1;
    }
}

void gr_describe_evaluation(const gr_job *slab, gr_evaluate_args *args) {
    const gr_program *program = gr_program_of(slab);
    term_dims dims = {.position_dims = GR_TERM_DIMS};
    place_dims(&dims, 0, &slab->kept);
    describe_sources(slab, &dims, &args->terms);
    int64_t stride[GR_TERM_DIMS] = {0};
    for (int d = 0; d < slab->kept.ndim; d++)
        stride[d] = slab->kept.dim[d].stride[GR_OUT];
    args->out = describe_array(slab->operand[GR_OUT], &dims, stride);
    args->size = (uint32_t)gr_space_size(&slab->kept);
    args->terms.words = (uint32_t)program->words;
    copy_instructions(slab, args->terms.words, args->word);
}

// Counts the sources that move from term to term.
static int count_streams(const gr_term_sources *terms) {
    int streams = 0;
    for (int s = 0; s < GR_MOST_SOURCES; s++)
        streams += terms->source[s].step[0] != 0;
    return streams;
}

void gr_describe_fusion(const gr_job *slab, gr_fused_args *args) {
    const gr_program *program = gr_program_of(slab);
    term_dims dims = {.position_dims = GR_FUSED_DIMS};
    place_dims(&dims, 0, &slab->reduced);
    place_dims(&dims, GR_FUSED_DIMS, &slab->kept);
    describe_sources(slab, &dims, &args->terms);
    args->kernel_type = gr_fused_kernel_type(slab);
    args->prefetches = count_streams(&args->terms) <= GR_MOST_PREFETCHED_SOURCES;
    args->temporaries_offset = (uint32_t)gr_reduction_shared_bytes(&slab->recipe);
    args->terms.words = (uint32_t)program->words_to_reduce;
    copy_instructions(slab, args->terms.words, args->word);
}
