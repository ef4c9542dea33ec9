// Checks a formula, puts its nodes in an order that needs few temporaries, and emits their
// instructions. The order changes no result, since every node keeps its own operands.
#include "expr/compile.h"

#include "expr/emit.h"
#include "numeric/dtype.h"

enum { NONE = -1 };

typedef struct {
    gr_formula formula;
    gr_emitter emitter;
    int running; // the node whose value is the running one
    int ordered;
    int16_t order[GR_MOST_NODES];
    struct {
        int16_t need; // about how many values are alive while it is computed; 0 once it is ordered
        int16_t readers; // the nodes that have yet to read it
        int16_t temporary;
    } of[GR_MOST_NODES];
    bool is_taken[GR_MOST_TEMPORARIES + 1];
} compiler;

static bool is_well_formed(gr_formula formula, int index) {
    const gr_node *node = &formula.node[index];
    if (node->op >= GR_OPERATORS || node->type >= GR_TYPES)
        return false;
    for (int i = 0; i < gr_operand_count(node); i++) {
        if (node->operand[i] >= index)
            return false;
        const int type = formula.node[node->operand[i]].type;
        const int wanted = node->op == GR_OP_where && i == 0 ? GR_BOOL
                           : gr_is_comparison(node->op)      ? formula.node[node->operand[0]].type
                                                             : node->type;
        if (type != wanted && node->op != GR_OP_cast)
            return false;
    }
    return !gr_is_comparison(node->op) || node->type == GR_BOOL;
}

static bool check(gr_formula formula, const gr_type *types, int sources, gr_error *error) {
    if (formula.count < 1 || formula.count > GR_MOST_NODES)
        return GR_FAIL(error, GR_VALUE_ERROR, "a formula has from 1 to %d nodes", GR_MOST_NODES);
    for (int index = 0; index < formula.count; index++) {
        const gr_node *node = &formula.node[index];
        if (!is_well_formed(formula, index) ||
            (node->op == GR_OP_source && node->operand[0] >= sources))
            return GR_FAIL(error, GR_VALUE_ERROR, "node %d of the formula is malformed", index);
        if (node->op == GR_OP_source && types[node->operand[0]] != node->type)
            return GR_FAIL(error, GR_VALUE_ERROR,
                           "an array had type %s when it was mapped, and now has type %s",
                           gr_dtype_names[node->type], gr_dtype_names[types[node->operand[0]]]);
    }
    return true;
}

// A leaf is fetched by each instruction that reads it. A narrow source is none, as it must be
// unpacked.
static bool is_leaf(const gr_node *node) {
    return node->op == GR_OP_constant ||
           (node->op == GR_OP_source && gr_type_size((gr_type)node->type) >= 4);
}

// These are Sethi and Ullman's numbers.
static void count_needs(compiler *self) {
    for (int index = 0; index < self->formula.count; index++) {
        const gr_node *node = &self->formula.node[index];
        int need = !is_leaf(node);
        for (int i = 0, most = 0; i < gr_operand_count(node); i++) {
            const int wanted = self->of[node->operand[i]].need;
            most = wanted > most ? wanted : most + (wanted == most && wanted > 0);
            need = most > need ? most : need;
        }
        self->of[index].need = (int16_t)need;
        self->of[index].readers = 0;
        self->of[index].temporary = NONE;
        self->emitter.program->is_wide |= gr_type_size((gr_type)node->type) == 8;
    }
}

// The neediest operand goes first. A condition goes last, so that it is the running value.
static int next_operand(const compiler *self, const gr_node *node) {
    const int first = node->op == GR_OP_where;
    int next = NONE;
    for (int i = first; i < gr_operand_count(node); i++)
        if (self->of[node->operand[i]].need > (next == NONE ? 0 : self->of[next].need))
            next = node->operand[i];
    return next == NONE && first && self->of[node->operand[0]].need > 0 ? node->operand[0] : next;
}

// This is a depth-first search with a stack of its own, as a thread's may be small.
static void order_nodes(compiler *self) {
    int16_t path[GR_MOST_NODES];
    int depth = 0;
    path[depth++] = (int16_t)(self->formula.count - 1);
    while (depth > 0) {
        const gr_node *node = &self->formula.node[path[depth - 1]];
        const int next = next_operand(self, node);
        if (next != NONE) {
            path[depth++] = (int16_t)next;
            continue;
        }
        self->order[self->ordered++] = path[--depth];
        self->of[path[depth]].need = 0;
        for (int i = 0; i < gr_operand_count(node); i++)
            self->of[node->operand[i]].readers++;
    }
}

static gr_instruction_operand source_operand(const gr_node *node) {
    return (gr_instruction_operand){.fetch = GR_FETCH_SOURCE, .index = node->operand[0]};
}

static gr_instruction_operand operand_of(const compiler *self, int index) {
    const gr_node *node = &self->formula.node[index];
    if (node->op == GR_OP_constant)
        return gr_constant_operand((gr_type)node->type, node->bits);
    return is_leaf(node) ? source_operand(node)
                         : (gr_instruction_operand){.fetch = GR_FETCH_TEMPORARY,
                                                    .index = self->of[index].temporary & UINT8_MAX};
}

static bool is_square(const gr_node *node) {
    return node->op == GR_OP_multiply && node->operand[0] == node->operand[1];
}

// Returns how many of the node's operands it takes from the running value, if that is `running`.
static int reads_of_running(const gr_node *node, int running) {
    const int count = gr_operand_count(node);
    const bool reads =
        (count > 0 && node->operand[0] == running) || (count == 2 && node->operand[1] == running);
    return reads && is_square(node) ? 2 : reads;
}

static void emit_binary(compiler *self, const gr_node *node, gr_type type) {
    const bool swaps = node->operand[0] != self->running;
    gr_instruction_operand other = operand_of(self, node->operand[swaps ? 0 : 1]);
    other.swaps = swaps;
    if (node->op == GR_OP_copysign)
        gr_emit_copysign(&self->emitter, type, other,
                         gr_operand_count(&self->formula.node[node->operand[1]]) > 0);
    else
        gr_emit_operator(&self->emitter, node->op, type, other);
}

static void emit_node(compiler *self, int index) {
    gr_emitter *emitter = &self->emitter;
    const gr_node *node = &self->formula.node[index];
    if (gr_operand_count(node) == 0) {
        gr_emit_load(emitter, is_leaf(node) ? operand_of(self, index) : source_operand(node));
        if (!is_leaf(node))
            gr_emit_unpack(emitter, (gr_type)node->type);
        return;
    }
    if (reads_of_running(node, self->running) == 0) {
        self->running = node->operand[0];
        gr_emit_load(emitter, operand_of(self, self->running));
    }
    const gr_type type = (gr_type)self->formula.node[node->operand[0]].type;
    if (node->op == GR_OP_cast)
        gr_emit_cast(emitter, type, (gr_type)node->type);
    else if (node->op == GR_OP_where)
        gr_emit_where(emitter, (gr_type)node->type, operand_of(self, node->operand[1]),
                      operand_of(self, node->operand[2]));
    else if (gr_operand_count(node) == 2 && !is_square(node))
        emit_binary(self, node, type);
    else
        gr_emit_operator(emitter, is_square(node) ? GR_OP_square : node->op, type,
                         (gr_instruction_operand){GR_FETCH_NOTHING});
}

static void keep_node(compiler *self, int index) {
    gr_program *program = self->emitter.program;
    int temporary = 0;
    while (self->is_taken[temporary])
        temporary++;
    self->emitter.overflowed |= temporary == GR_MOST_TEMPORARIES;
    self->is_taken[temporary] = temporary < GR_MOST_TEMPORARIES;
    self->of[index].temporary = (int16_t)temporary;
    if (temporary >= program->temporaries)
        program->temporaries = temporary + 1;
    gr_emit_keep(&self->emitter, temporary);
}

// A node's operands are released only after its own temporary is chosen, so that no instruction
// writes where it reads.
static void emit_nodes(compiler *self) {
    for (int turn = 0; turn < self->ordered; turn++) {
        const int index = self->order[turn];
        const gr_node *node = &self->formula.node[index];
        emit_node(self, index);
        self->running = index;
        if (turn + 1 < self->ordered &&
            self->of[index].readers >
                reads_of_running(&self->formula.node[self->order[turn + 1]], index))
            keep_node(self, index);
        for (int i = 0; i < gr_operand_count(node); i++)
            if (--self->of[node->operand[i]].readers == 0 &&
                self->of[node->operand[i]].temporary != NONE)
                self->is_taken[self->of[node->operand[i]].temporary] = false;
    }
}

bool gr_compile(gr_formula formula, const gr_type *source_types, int sources, gr_program *program,
                gr_error *error) {
    if (!check(formula, source_types, sources, error))
        return false;
    memset(program, 0, offsetof(gr_program, word));
    program->type = (gr_type)formula.node[formula.count - 1].type;
    compiler self;
    self.formula = formula;
    self.emitter = (gr_emitter){.program = program};
    self.running = NONE;
    self.ordered = 0;
    memset(self.is_taken, 0, sizeof self.is_taken);
    count_needs(&self);
    order_nodes(&self);
    emit_nodes(&self);
    gr_emit_pack(&self.emitter, program->type);
    if (self.emitter.lacks_instruction)
        return GR_FAIL(error, GR_TYPE_ERROR, "the formula has an operator that its type lacks");
    return !self.emitter.overflowed ||
           GR_FAIL(
               error, GR_VALUE_ERROR,
               "the formula is too long, with its casts and constants; evaluate() a part of it");
}
