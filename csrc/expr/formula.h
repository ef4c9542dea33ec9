// A formula is a list of nodes, each an operator on earlier ones. The last is the result. Its maker
// has settled the types: apart from a cast, and the condition of `where`, a node's operands agree.
#pragma once

#include "numeric/types.h"

// Each row has NumPy's name for an operator, and its number of operands. Those after `where` are
// our own. A saved torch.export program holds the numbers of the rows, so a new one goes at the
// end.
// clang-format off
#define GR_OPERATOR_TABLE(X) \
    X(source, 0) X(constant, 0) X(cast, 1) \
    X(add, 2) X(subtract, 2) X(multiply, 2) X(divide, 2) X(floor_divide, 2) X(remainder, 2) \
    X(power, 2) X(negative, 1) X(absolute, 1) X(square, 1) X(sign, 1) X(minimum, 2) X(maximum, 2) \
    X(less, 2) X(less_equal, 2) X(greater, 2) X(greater_equal, 2) X(equal, 2) X(not_equal, 2) \
    X(bitwise_and, 2) X(bitwise_or, 2) X(bitwise_xor, 2) X(invert, 1) \
    X(left_shift, 2) X(right_shift, 2) \
    X(sqrt, 1) X(floor, 1) X(ceil, 1) X(trunc, 1) X(rint, 1) X(copysign, 2) \
    X(exp, 1) X(expm1, 1) X(log, 1) X(log1p, 1) X(sin, 1) X(cos, 1) X(tanh, 1) X(where, 3) \
    X(exp_of_gap, 2) X(chain_multiply, 2) X(chain_divide, 2) \
    X(logsumexp_term, 2) X(logsumexp_rest, 2)
// clang-format on

#define GR_OPERATOR_ENUMERATOR(name, ...) GR_OP_##name,
enum { GR_OPERATOR_TABLE(GR_OPERATOR_ENUMERATOR) GR_OPERATORS };

enum { GR_MOST_NODES = 1024 };

// gpureduce/_map/ packs the same fields.
typedef struct {
    uint8_t op;
    uint8_t type;        // of its result
    uint16_t operand[3]; // earlier nodes; for a source, the first is the number of its array
    uint64_t bits;       // of a constant
} gr_node;

typedef struct {
    const gr_node *node;
    int count;
} gr_formula;

static inline int gr_operand_count(const gr_node *node) {
#define GR_OPERAND_COUNT(name, count) count,
    static const uint8_t counts[GR_OPERATORS] = {GR_OPERATOR_TABLE(GR_OPERAND_COUNT)};
#undef GR_OPERAND_COUNT
    return counts[node->op];
}

static inline bool gr_is_comparison(int op) {
    return op >= GR_OP_less && op <= GR_OP_not_equal;
}
