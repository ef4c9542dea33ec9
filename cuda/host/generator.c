// The source has one line for each instruction, which calls its row of expr/instructions.h. So a
// compiled kernel has no arithmetic of its own. device/compiled/ has the rest of it.
#include "host/generator.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "host/terms.h"

// These bound the text: that of one word of a program, and all the rest.
enum { BYTES_PER_WORD = 256, OTHER_BYTES = 8192 };

#define ROW(name, In, Out, weight, ...)                                                            \
    [GR_INSTRUCTION_##name##_##In] = {#name, #In, weight##_COST},
enum { LIGHT_COST = 1, ELEMENTARY_COST = 20, HEAVY_COST = 50 };
static const struct {
    const char *name, *type;
    int cost;
} rows[GR_INSTRUCTION_CODES] = {GR_INSTRUCTION_TABLE(ROW)};

static int cost_of(uint32_t code) {
    switch (code) {
    case GR_INSTRUCTION_exp_f32:
    case GR_INSTRUCTION_exp_of_gap_f32:
    case GR_INSTRUCTION_log_f32:
    case GR_INSTRUCTION_tanh_f32:
    case GR_INSTRUCTION_divide_f64:
    case GR_INSTRUCTION_divide_into_f64:
    case GR_INSTRUCTION_sqrt_f64: return ELEMENTARY_COST;
    case GR_INSTRUCTION_divide_f32:
    case GR_INSTRUCTION_divide_into_f32:
    case GR_INSTRUCTION_chain_divide_f32:
    case GR_INSTRUCTION_sqrt_f32: return ELEMENTARY_COST / 2;
    default: return rows[code].cost;
    }
}

int gr_copy_programs(const gr_term_sources *terms, const uint32_t *word, gr_kernel_key *key) {
    for (int i = 0; i <= GR_MOST_INPUTS; i++)
        key->start[i] = terms->start[i];
    key->missing = terms->missing;
    const int words = key->start[GR_MOST_INPUTS];
    memset(key->word, 0, (size_t)words * sizeof *word);
    int cost = 0;
    for (int at = 0; at < words; at += gr_words_of_instruction(word[at])) {
        key->word[at] = word[at];
        cost += cost_of(gr_decode_instruction(word[at]).code);
    }
    return cost;
}

typedef struct {
    const gr_kernel_key *key;
    char *text;
    size_t length, room;
    bool reads_signs; // of NaNs, which only our own conversions keep
} writer;

__attribute__((format(printf, 2, 3))) static void put(writer *self, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    self->length +=
        (size_t)vsnprintf(self->text + self->length, self->room - self->length, format, arguments);
    va_end(arguments);
    GR_ASSERT(self->length < self->room);
}

// Stored terms must have our NaN, and those that are reduced may have any.
static bool has_native_twin(const writer *self, uint32_t code) {
    const bool packs =
        code == GR_INSTRUCTION_pack_float16_f32 || code == GR_INSTRUCTION_pack_bfloat16_f32;
    const bool converts = code == GR_INSTRUCTION_to_float16_f32 ||
                          code == GR_INSTRUCTION_to_bfloat16_f32 ||
                          code == GR_INSTRUCTION_unpack_float16_u32;
    return packs ? self->key->form.walk != GR_EVALUATION : converts && !self->reads_signs;
}

// Packing a float rounds it, so it need not be rounded just before.
static bool is_needless(gr_instruction instruction, uint32_t next_code) {
    return instruction.keep == 0 && ((instruction.code == GR_INSTRUCTION_to_float16_f32 &&
                                      next_code == GR_INSTRUCTION_pack_float16_f32) ||
                                     (instruction.code == GR_INSTRUCTION_to_bfloat16_f32 &&
                                      next_code == GR_INSTRUCTION_pack_bfloat16_f32));
}

static void put_fetch(writer *self, gr_instruction instruction, int at) {
    switch (instruction.fetch) {
    case GR_FETCH_SOURCE: put(self, "b = source[%u]; ", instruction.index); break;
    case GR_FETCH_TEMPORARY: put(self, "b = temporary[%u]; ", instruction.index); break;
    case GR_FETCH_CONSTANT_32: put(self, "b = word[%d]; ", at + 1); break;
    case GR_FETCH_CONSTANT_64:
        put(self, "b = word[%d] | (uint64_t)word[%d] << 32; ", at + 1, at + 2);
        break;
    default: break;
    }
}

static void put_operation(writer *self, gr_instruction instruction) {
    const char *name = rows[instruction.code].name;
    const char *type = rows[instruction.code].type;
    switch (instruction.code) {
    case GR_INSTRUCTION_LOAD: put(self, "a = b;"); return;
    case GR_INSTRUCTION_TEST: put(self, "holds = (uint32_t)a != 0; a = b;"); return;
    case GR_INSTRUCTION_CHOOSE_32: put(self, "a = holds ? (uint32_t)a : (uint32_t)b;"); return;
    case GR_INSTRUCTION_CHOOSE_64: put(self, "a = holds ? a : b;"); return;
    default: break;
    }
    if (has_native_twin(self, instruction.code))
        put(self, "a = bits_of(native_%s", name);
    else
        put(self, "a = bits_of(gr_instruction_%s_%s", name, type);
    put(self, "(as<gr_%s>(%c), as<gr_%s>(%c)));", type, instruction.swaps ? 'b' : 'a', type,
        instruction.swaps ? 'a' : 'b');
}

static void put_program(writer *self, int input) {
    const gr_kernel_key *key = self->key;
    const int end = key->start[input + 1];
    for (int at = key->start[input], next = at; at < end; at = next) {
        const gr_instruction instruction = gr_decode_instruction(key->word[at]);
        next += gr_words_of_instruction(key->word[at]);
        if (next < end && is_needless(instruction, gr_decode_instruction(key->word[next]).code))
            continue;
        put_fetch(self, instruction, at);
        put_operation(self, instruction);
        if (instruction.keep != 0)
            put(self, " temporary[%u] = a;", instruction.keep - 1);
        put(self, "\n");
    }
    if (GR_FIRST_INPUT + input >= GR_FIRST_LISTED)
        put(self, "inputs.keep &= (uint32_t)a %s 0;\n", key->missing >> input & 1 ? "==" : "!=");
    else
        put(self, "inputs.%c = a;\n", input == 0 ? 'x' : 'y');
}

static void put_form(writer *self) {
    int32_t field[sizeof(gr_form) / sizeof(int32_t)];
    memcpy(field, &self->key->form, sizeof field);
    put(self, "static constexpr gr_form FORM = {");
    for (size_t i = 0; i < sizeof field / sizeof *field; i++)
        put(self, "%d, ", field[i]);
    put(self, "};\n");
}

char *gr_generate_source(const gr_kernel_key *key) {
    static const char *const walks[] = {
        [GR_EVALUATION] = "evaluation", [GR_REDUCTION] = "reduction", [GR_GROUPING] = "grouping"};
    const int words = key->start[GR_MOST_INPUTS];
    writer self = {.key = key, .room = OTHER_BYTES + (size_t)words * BYTES_PER_WORD};
    if (!(self.text = malloc(self.room)))
        return NULL;
    for (int at = 0; at < words; at++)
        self.reads_signs |=
            gr_decode_instruction(key->word[at]).code == GR_INSTRUCTION_copysign_f32;

    put(&self, "#include \"device/compiled/%s.cuh\"\nstruct Formula {\n", walks[key->form.walk]);
    put_form(&self);
    put(&self,
        "static constexpr bool HAS_SECOND = %d;\n"
        "GR_INLINE Inputs compute(const uint32_t *word, const uint64_t *source) {\n"
        "Inputs inputs = {0, 0, true, 0};\n"
        "uint64_t a = 0, b = 0, temporary[GR_MOST_TEMPORARIES];\n"
        "bool holds = false;\n",
        key->start[1] < key->start[GR_FIRST_LISTED - GR_FIRST_INPUT]);
    for (int input = 0; input < GR_MOST_INPUTS; input++)
        if (key->start[input] < key->start[input + 1])
            put_program(&self, input);
    put(&self,
        "return inputs;\n}\n};\n"
        "GR_KERNEL_OF(gr_%s_args, " GR_COMPILED_NAME ", %d) { walk<Formula>(args); }\n",
        key->form.walk == GR_EVALUATION ? "evaluate" : "fused", key->form.blocks);
    return self.text;
}
