// A call has two attributes: the name of its operation, and a list of words that has the rest.
// gpureduce/_integrations/jax/words.py writes those in the order in which they are read here.
#include "xla/handlers.h"

#include <stdio.h>
#include <stdlib.h>

#include "engine/engine.h"
#include "engine/expression.h"
#include "engine/settings.h"

enum { X, Y, WEIGHTS, WHERE, OFFSETS, INDICES, INITIAL, ROLES };
enum { ABSENT, ARRAY, NUMBER, TERMS };

typedef struct {
    gr_array array;
    gr_array source[GR_MOST_SOURCES];
    gr_expression expression;
} operand;

// This lives on the heap, as it is too large for the stacks of XLA's threads.
typedef struct {
    const gr_ffi_frame *frame;
    const int64_t *word;
    int64_t words, next;
    bool is_malformed;
    int buffers; // that have been read
    gr_execution execution;
    gr_request request;
    gr_result_spec spec;
    gr_error error;
    gr_array result[GR_MOST_RESULTS];
    operand operand[ROLES];
} call;

static bool refuse(call *self) {
    return GR_FAIL(&self->error, GR_VALUE_ERROR,
                   "the call is malformed, or was compiled by another release of gpureduce");
}

static int64_t next_word(call *self) {
    self->is_malformed |= self->next == self->words;
    return self->is_malformed ? 0 : self->word[self->next++];
}

// A list starts with its length. Returns NULL for an empty one.
static const void *next_list(call *self, int64_t *length) {
    *length = next_word(self);
    if (*length < 0 || *length > self->words - self->next) {
        self->is_malformed = true;
        *length = 0;
    }
    self->next += *length;
    return *length > 0 ? &self->word[self->next - *length] : NULL;
}

static int dtype_of(int type) {
#define CASE(name, number, dtype)                                                                  \
    case number: return dtype;
    switch (type) {
        GR_FFI_TYPES(CASE)
    default: return -1;
    }
#undef CASE
}

static bool read_buffer(call *self, const gr_ffi_buffer *buffer, const char *name,
                        gr_array *array) {
    if (dtype_of(buffer->type) < 0 || buffer->ndim > GR_MAX_DIMS)
        return refuse(self);
    *array = (gr_array){name, buffer->data, dtype_of(buffer->type),
                        .device = self->execution.device, .stream = self->execution.stream};
    for (; array->shape.ndim < buffer->ndim; array->shape.ndim++)
        array->shape.extent[array->shape.ndim] = buffer->extent[array->shape.ndim];
    gr_set_dense_strides(array);
    return gr_check_array(array, false, &self->error);
}

static bool read_next_buffer(call *self, const char *name, gr_array *array) {
    const gr_ffi_buffers *arguments = &self->frame->arguments;
    return self->buffers < arguments->count
               ? read_buffer(self, arguments->buffer[self->buffers++], name, array)
               : refuse(self);
}

static bool read_terms(call *self, const char *name, operand *input) {
    const int64_t count = next_word(self);
    int64_t words = 0;
    const gr_node *nodes = next_list(self, &words);
    const gr_formula formula = {nodes, (int)(words * (int64_t)sizeof words / sizeof *nodes)};
    if (count < 1 || count > GR_MOST_SOURCES || !nodes || formula.count > GR_MOST_NODES)
        return refuse(self);
    const gr_array *sources[GR_MOST_SOURCES];
    for (int s = 0; s < count; s++) {
        sources[s] = &input->source[s];
        if (!read_next_buffer(self, name, &input->source[s]))
            return false;
    }
    input->array = (gr_array){.name = name};
    return gr_make_expression(&input->expression, formula, sources, (int)count, &input->array,
                              &self->error);
}

static bool read_number(call *self, const char *name, gr_array *array) {
    const int64_t type = next_word(self);
    int64_t length = 0;
    char *bits = (char *)next_list(self, &length);
    *array = (gr_array){name, bits, (gr_dtype)type, .device = GR_CPU};
    return (bits && type >= 0 && type < GR_TYPES) || refuse(self);
}

// Sets `*found` to NULL for a role that the call lacks.
static bool read_operand(call *self, int role, const gr_array **found) {
    static const char *const names[ROLES] = {"x",       "y",       "weights", "where",
                                             "offsets", "indices", "initial"};
    operand *input = &self->operand[role];
    const int64_t form = next_word(self);
    *found = form == ABSENT ? NULL : &input->array;
    switch (form) {
    case ABSENT: return true;
    case ARRAY: return read_next_buffer(self, names[role], &input->array);
    case NUMBER: return read_number(self, names[role], &input->array);
    case TERMS: return read_terms(self, names[role], input);
    default: return refuse(self);
    }
}

static void read_options(call *self) {
    gr_request *request = &self->request;
    int64_t length = 0;
    self->is_malformed |= next_word(self) != GR_XLA_WORDS_TAG;
    request->checks = next_word(self) ? GR_ALL_CHECKS : GR_USUAL_CHECKS;
    request->quantiles.in_percent = next_word(self) != 0;
    request->window.length = next_word(self);
    request->window.lead = next_word(self);
    request->window.min_count = next_word(self);
    request->axes.number = next_list(self, &length);
    request->axes.count = (int)gr_min(length, GR_MAX_DIMS);
    const double *ddof = next_list(self, &length);
    request->ddof = ddof ? *ddof : 0;
    request->fill = next_list(self, &length);
    request->initial = next_list(self, &length);
    request->quantiles.fraction = next_list(self, &request->quantiles.count);
    gr_group_options *groups = &request->groups;
    groups->size = next_word(self);
    groups->raises = next_word(self) != 0;
    groups->density = next_word(self) != 0;
    groups->weighs_entries = next_word(self) != 0;
    groups->edge_type = (gr_type)next_word(self);
    groups->edges = next_list(self, &length);
    self->is_malformed |= groups->size < 0 || (groups->edges && length != groups->size + 1);
}

// Beside offsets, the labels give only the length of their axis.
static void make_up_labels(call *self) {
    static char zero;
    const gr_shape *values = &self->operand[X].array.shape;
    const int64_t axis = values->ndim + self->request.axes.number[0];
    gr_array *labels = &self->operand[Y].array;
    *labels = (gr_array){"labels", &zero, GR_INT8, .device = GR_CPU};
    labels->shape = (gr_shape){1, {axis >= 0 && axis < values->ndim ? values->extent[axis] : 0}};
    self->request.argument[Y] = labels;
}

static bool read_call(call *self) {
    gr_request *request = &self->request;
    read_options(self);
    if (self->is_malformed)
        return refuse(self);
    const gr_array **found[ROLES] = {&request->argument[X],       &request->argument[Y],
                                     &request->argument[WEIGHTS], &request->where,
                                     &request->groups.offsets,    &request->groups.indices,
                                     &request->groups.initial};
    for (int role = 0; role < ROLES; role++)
        if (!read_operand(self, role, found[role]))
            return false;
    const gr_ffi_buffers *results = &self->frame->results;
    if (self->is_malformed || !request->argument[X] || results->count < 1 ||
        results->count > GR_MOST_RESULTS)
        return refuse(self);
    if (request->groups.offsets && request->axes.count == 1)
        make_up_labels(self);
    for (int i = 0; i < results->count; i++)
        if (!read_buffer(self, results->buffer[i], "the result", &self->result[i]))
            return false;
    return true;
}

static bool evaluate(call *self) {
    const gr_array *terms = self->request.argument[X];
    if (!gr_can_copy(terms, self->result))
        return refuse(self);
    return gr_prepare(&self->execution, &terms, 1, self->result, GR_STAY_ON_HOST, &self->error) &&
           gr_copy(&self->execution, terms, self->result, false, &self->error);
}

// The one result, of int32, has room for the offsets as int64, and then for the members.
static bool sort(call *self) {
    const gr_array *labels = self->request.argument[X];
    const int64_t size = self->request.groups.size;
    const int64_t count = gr_shape_size(&labels->shape);
    gr_array *offsets = &self->result[0];
    gr_array *members = &self->result[1];
    if (gr_max(size, count) > GR_SLAB_ELEMENTS || offsets->dtype != GR_INT32 ||
        !gr_same_shape(&offsets->shape, &(gr_shape){1, {2 * (size + 1) + count}}))
        return refuse(self);
    *members = *offsets;
    members->data += (size + 1) * (int64_t)sizeof(int64_t);
    members->shape.extent[0] = count;
    offsets->dtype = GR_INT64;
    offsets->shape.extent[0] = size + 1;
    gr_set_dense_strides(offsets);
    const gr_request request = {
        gr_find_operation("Groups"), {labels}, .dtype = GR_DEFAULT_DTYPE, .groups.size = size};
    return gr_infer(&request, &self->spec, &self->error) &&
           gr_prepare_request(&request, &self->execution, &self->error) &&
           gr_sort_request(&request, &self->spec, &self->execution, offsets, members, &self->error);
}

static bool reduce(call *self, const gr_operation *operation) {
    gr_request *request = &self->request;
    for (int i = 0; operation && i < GR_MOST_ARGUMENTS; i++)
        self->is_malformed |= !request->argument[i] != !operation->argument[i].name;
    if (!operation || self->is_malformed)
        return refuse(self);
    request->operation = operation;
    request->dtype = self->result[0].dtype;
    request->keepdims = !gr_makes_groups(operation) && !gr_has_result_per_element(operation->task);
    if (request->initial && gr_makes_groups(operation)) {
        gr_array *number = &self->operand[INITIAL].array;
        *number = (gr_array){"initial", (char *)request->initial, request->dtype, .device = GR_CPU};
        request->groups.initial = number;
        request->initial = NULL;
    }
    if (!gr_infer(request, &self->spec, &self->error))
        return false;
    for (int i = 0; i < self->spec.results; i++)
        if (i >= self->frame->results.count || self->result[i].dtype != request->dtype ||
            !gr_same_shape(&self->result[i].shape, &self->spec.shape))
            return refuse(self);
    return gr_prepare_request(request, &self->execution, &self->error) &&
           gr_run(request, &self->spec, &self->execution,
                  (const gr_array *[]){&self->result[0], &self->result[1]}, &self->error);
}

static bool run(call *self) {
    const gr_ffi_attributes *attributes = &self->frame->attributes;
    if (attributes->count != 2 || attributes->kinds[0] != GR_FFI_STRING ||
        attributes->kinds[1] != GR_FFI_ARRAY)
        return refuse(self);
    const gr_ffi_string *name = attributes->value[0];
    const gr_ffi_array *words = attributes->value[1];
    if (dtype_of(words->type) != GR_INT64)
        return refuse(self);
    self->word = words->data;
    self->words = (int64_t)words->length;
    char operation[64];
    (void)snprintf(operation, sizeof operation, "%.*s", (int)name->length, name->text);
    return read_call(self) &&
           (strcmp(operation, "evaluate") == 0 ? evaluate(self)
            : strcmp(operation, "sort") == 0   ? sort(self)
                                               : reduce(self, gr_find_operation(operation)));
}

// XLA's threads run beside Python's, which may change the environment. So it is read beforehand.
static gr_execution settings;

bool gr_ready_handlers(gr_error *error) {
    settings = (gr_execution){.device = GR_CPU};
    settings.has_settings = gr_prepare(&settings, NULL, 0, NULL, GR_STAY_ON_HOST, error);
    return settings.has_settings && gr_read_compile_mode(error);
}

static gr_ffi_error *fail(const gr_ffi_frame *frame, gr_error_kind kind, const char *message) {
    const int code = kind == GR_MEMORY_ERROR ? GR_FFI_RESOURCE_EXHAUSTED
                     : kind == GR_CUDA_ERROR ? GR_FFI_INTERNAL
                                             : GR_FFI_INVALID_ARGUMENT;
    return frame->api->make_error(&(gr_ffi_failure){{sizeof(gr_ffi_failure), NULL}, message, code});
}

static gr_ffi_error *handle(const gr_ffi_frame *frame, int device) {
    const gr_ffi_extension *extension = frame->head.extension;
    if (extension && extension->kind == GR_FFI_METADATA) {
        extension->metadata->version =
            (gr_ffi_version){{sizeof(gr_ffi_version), NULL}, GR_FFI_MAJOR, GR_FFI_MINOR};
        extension->metadata->traits = 0;
        return NULL;
    }
    gr_ffi_stream_query query = {{sizeof query, NULL}, frame->context, NULL};
    gr_ffi_error *error = device == GR_CPU ? NULL : frame->api->get_stream(&query);
    if (error)
        return error;
    call *self = malloc(sizeof *self);
    if (!self)
        return fail(frame, GR_MEMORY_ERROR, "there is no memory to describe the call in");
    memset(self, 0, offsetof(call, spec));
    self->frame = frame;
    self->execution = settings;
    self->execution.device = device;
    self->execution.stream = query.stream;
    self->request.axes = (gr_axes){.given = true, .is_list = true};
    error = run(self) ? NULL : fail(frame, self->error.kind, self->error.message);
    free(self);
    return error;
}

gr_ffi_error *gr_handle_on_cpu(gr_ffi_frame *frame) {
    return handle(frame, GR_CPU);
}

gr_ffi_error *gr_handle_on_gpu(gr_ffi_frame *frame) {
    return handle(frame, GR_ANY_GPU);
}
