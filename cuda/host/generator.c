// The source has one line for each instruction, which calls its row of expr/instructions.h. So a
// compiled kernel has no arithmetic of its own. device/compiled/ has the rest of it.
#include "host/generator.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "host/terms.h"

// These bound the text: that of one word of a program, and all the rest.
enum { BYTES_PER_WORD = 320, OTHER_BYTES = 8192 };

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

static bool has_quick_form(uint32_t code) {
    switch (code) {
    case GR_INSTRUCTION_divide_f32:
    case GR_INSTRUCTION_divide_into_f32:
    case GR_INSTRUCTION_sqrt_f32:
    case GR_INSTRUCTION_exp_f32:
    case GR_INSTRUCTION_exp_f64:
    case GR_INSTRUCTION_log_f32:
    case GR_INSTRUCTION_log1p_f32:
    case GR_INSTRUCTION_sin_f32:
    case GR_INSTRUCTION_cos_f32: return true;
    default: return false;
    }
}

static bool is_division(uint32_t code) {
    return code == GR_INSTRUCTION_divide_f32 || code == GR_INSTRUCTION_divide_into_f32 ||
           code == GR_INSTRUCTION_divide_f64 || code == GR_INSTRUCTION_divide_into_f64;
}

static bool rounds_to_16_bits(uint32_t code) {
    return code == GR_INSTRUCTION_to_float16_f32 || code == GR_INSTRUCTION_to_bfloat16_f32;
}

// A quotient of 16-bit floats has a form of its own, which needs no checks.
bool gr_has_quick_forms(const gr_kernel_key *key) {
    const int words = key->start[GR_MOST_INPUTS];
    for (int at = 0; at < words;) {
        const uint32_t code = gr_decode_instruction(key->word[at]).code;
        at += gr_words_of_instruction(key->word[at]);
        const bool is_narrow =
            at < words && rounds_to_16_bits(gr_decode_instruction(key->word[at]).code);
        if (has_quick_form(code) && !(is_division(code) && is_narrow))
            return true;
    }
    return false;
}

int gr_copy_programs(const gr_job *slab, const gr_term_sources *terms, const uint32_t *word,
                     gr_kernel_key *key) {
    for (int i = 0; i <= GR_MOST_INPUTS; i++)
        key->start[i] = terms->start[i];
    for (int mask = GR_FIRST_LISTED; mask < slab->operands; mask++)
        key->missing |= slab->operand[mask].is_missing << mask;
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
    uint32_t last_code;
    bool reads_signs; // of NaNs, which only our own conversions keep
    // Whether each value holds the bits of a 16-bit float too (device/compiled/machine.cuh).
    bool a_is_narrow, b_is_narrow, is_narrow[GR_MOST_TEMPORARIES];
} writer;

__attribute__((format(printf, 2, 3))) static void put(writer *self, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    self->length +=
        (size_t)vsnprintf(self->text + self->length, self->room - self->length, format, arguments);
    va_end(arguments);
    GR_ASSERT(self->length < self->room);
}

static void put_fetch(writer *self, gr_instruction instruction, int at) {
    self->b_is_narrow =
        instruction.fetch == GR_FETCH_TEMPORARY && self->is_narrow[instruction.index];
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
    const uint32_t code = instruction.code;
    const char *type = rows[code].type ? rows[code].type : "";
    const bool divides_by_root = code == GR_INSTRUCTION_divide_into_f32 && !instruction.swaps &&
                                 self->last_code == GR_INSTRUCTION_sqrt_f32;
    char operands[64];
    (void)snprintf(operands, sizeof operands, "as<gr_%s>(%c), as<gr_%s>(%c)", type,
                   instruction.swaps ? 'b' : 'a', type, instruction.swaps ? 'a' : 'b');
    self->a_is_narrow = code == GR_INSTRUCTION_LOAD && self->b_is_narrow;
    switch (code) {
    case GR_INSTRUCTION_LOAD: put(self, "a = b;"); break;
    case GR_INSTRUCTION_TEST: put(self, "holds = (uint32_t)a != 0; a = b;"); break;
    case GR_INSTRUCTION_CHOOSE_32: put(self, "a = holds ? (uint32_t)a : (uint32_t)b;"); break;
    case GR_INSTRUCTION_CHOOSE_64: put(self, "a = holds ? a : b;"); break;
    default:
        put(self, "a = bits_of(");
        if (has_quick_form(code))
            put(self, "QUICK ? quick_%s_%s(%s, checks) : ",
                divides_by_root ? "root_into" : rows[code].name, type, operands);
        if (is_division(code))
            put(self, "%s_sparing_zero(%s));", rows[code].name, operands);
        else
            put(self, "gr_instruction_%s_%s(%s));", rows[code].name, type, operands);
    }
}

// The name of the 16-bit float that an instruction rounds to, packs or unpacks; or NULL.
static const char *narrow_type_of(uint32_t code) {
    switch (code) {
    case GR_INSTRUCTION_to_float16_f32:
    case GR_INSTRUCTION_pack_float16_f32:
    case GR_INSTRUCTION_unpack_float16_u32: return "GR_FLOAT16";
    case GR_INSTRUCTION_to_bfloat16_f32:
    case GR_INSTRUCTION_pack_bfloat16_f32:
    case GR_INSTRUCTION_unpack_bfloat16_u32: return "GR_BFLOAT16";
    default: return NULL;
    }
}

static void put_conversion(writer *self, uint32_t code) {
    const char *type = narrow_type_of(code);
    const bool unpacks =
        code == GR_INSTRUCTION_unpack_float16_u32 || code == GR_INSTRUCTION_unpack_bfloat16_u32;
    const bool packs = !unpacks && !rounds_to_16_bits(code);
    if (!packs || !self->a_is_narrow)
        put(self, "a = %s<%s>(a);", unpacks ? "unpack" : "narrow", type);
    if (packs)
        put(self, " a = pack<%s, %d>(a);", type, self->key->form.walk == GR_EVALUATION);
    self->a_is_narrow = !packs;
}

// An operator on 16-bit floats is an instruction on float32, and then one that rounds. The GPU has
// one for both, if the operands are known to be of that type.
static bool has_narrow_twin(const writer *self, gr_instruction instruction, uint32_t next_code) {
    const uint32_t code = instruction.code;
    const bool has_operand = self->b_is_narrow || instruction.fetch == GR_FETCH_CONSTANT_32;
    const bool is_binary = code == GR_INSTRUCTION_add_f32 || code == GR_INSTRUCTION_multiply_f32 ||
                           code == GR_INSTRUCTION_subtract_f32 ||
                           code == GR_INSTRUCTION_subtract_from_f32 || is_division(code);
    return self->a_is_narrow && rounds_to_16_bits(next_code) && instruction.keep == 0 &&
           !instruction.swaps && (is_binary ? has_operand : code == GR_INSTRUCTION_square_f32);
}

static void put_program(writer *self, int input) {
    const gr_kernel_key *key = self->key;
    const int end = key->start[input + 1];
    for (int at = key->start[input]; at < end;) {
        gr_instruction instruction = gr_decode_instruction(key->word[at]);
        put_fetch(self, instruction, at);
        at += gr_words_of_instruction(key->word[at]);
        const gr_instruction next = gr_decode_instruction(at < end ? key->word[at] : 0);
        if (has_narrow_twin(self, instruction, next.code)) {
            const char *type = narrow_type_of(next.code);
            if (instruction.fetch == GR_FETCH_CONSTANT_32)
                put(self, "b = narrow<%s>(b); ", type);
            put(self, "a = narrow_%s<%s>(a, b);", rows[instruction.code].name, type);
            instruction = next;
            at++;
        } else if (narrow_type_of(instruction.code) && !self->reads_signs) {
            put_conversion(self, instruction.code);
        } else {
            put_operation(self, instruction);
        }
        self->last_code = instruction.code;
        if (instruction.keep != 0) {
            put(self, " temporary[%u] = a;", instruction.keep - 1);
            self->is_narrow[instruction.keep - 1] = self->a_is_narrow;
        }
        put(self, "\n");
    }
    const int operand = GR_FIRST_INPUT + input;
    if (operand >= GR_FIRST_LISTED)
        put(self, "inputs.keep &= (uint32_t)a %s 0;\n", key->missing >> operand & 1 ? "==" : "!=");
    else
        put(self, "inputs.%s = a;\n",
            operand == GR_VALUES   ? "x"
            : operand == GR_LABELS ? "label"
                                   : "y");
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
    static const struct {
        const char *header, *args;
    } walks[GR_WALKS] = {[GR_EVALUATION] = {"evaluation", "evaluate"},
                         [GR_REDUCTION] = {"reduction", "fused"},
                         [GR_GROUPING] = {"grouping", "fused"},
                         [GR_SCATTERING] = {"scattering", "fused_scatter"},
                         [GR_GATHERING] = {"gathering", "fused"}};
    const int words = key->start[GR_MOST_INPUTS];
    writer self = {.key = key, .room = OTHER_BYTES + (size_t)words * BYTES_PER_WORD};
    if (!(self.text = malloc(self.room)))
        return NULL;
    for (int at = 0; at < words; at++)
        self.reads_signs |=
            gr_decode_instruction(key->word[at]).code == GR_INSTRUCTION_copysign_f32;

    put(&self, "#include \"device/compiled/%s.cuh\"\nstruct Formula {\n",
        walks[key->form.walk].header);
    put_form(&self);
    put(&self,
        "static constexpr bool HAS_SECOND = %d;\n"
        "template <bool QUICK>\n"
        "GR_INLINE Inputs compute(const uint32_t *word, const uint64_t *source, Checks &checks) {\n"
        "Inputs inputs;\n"
        "uint64_t a = 0, b = 0, temporary[GR_MOST_TEMPORARIES];\n"
        "bool holds = false;\n",
        key->start[1] < key->start[GR_LABELS - GR_FIRST_INPUT]);
    for (int input = 0; input < GR_MOST_INPUTS; input++)
        if (key->start[input] < key->start[input + 1])
            put_program(&self, input);
    put(&self,
        "return inputs;\n}\n};\n"
        "GR_KERNEL_WITH(%d, gr_%s_args, " GR_COMPILED_NAME ", %d) { walk<Formula>(args); }\n",
        gr_threads_of(&key->form), walks[key->form.walk].args, key->form.blocks);
    return self.text;
}
