// Two elements share a byte when their addresses are close. Each address is a sum of strides, so
// this is a search for multiples of the strides whose sum falls into a short interval.
#include "plan/overlap.h"

#include <stdlib.h>

enum { MOST_STRIDES = 4 * GR_SPACE_DIMS, MOST_TRIES = 1 << 20 };

// Each stride may be taken up to `most` times. They are distinct, and in rising order.
typedef struct {
    struct {
        int64_t stride, most;
    } term[MOST_STRIDES];
    int count;
    int tries;
} search;

static void add_stride(search *self, int64_t stride, int64_t most) {
    stride = llabs(stride);
    if (stride == 0 || most <= 0)
        return;
    int at = 0;
    while (at < self->count && self->term[at].stride < stride)
        at++;
    if (at == self->count || self->term[at].stride != stride) {
        memmove(&self->term[at + 1], &self->term[at],
                (size_t)(self->count++ - at) * sizeof *self->term);
        self->term[at].stride = stride;
        self->term[at].most = 0;
    }
    self->term[at].most += most;
}

static int64_t greatest_common_divisor(int64_t a, int64_t b) {
    while (b != 0) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

// Whether the smallest `count` strides can sum to something from `low` to `high`.
static bool can_reach(search *self, int count, int64_t low, int64_t high) {
    if (high < 0 || low <= 0 || count == 0)
        return high >= 0 && low <= 0;
    const int64_t stride = self->term[count - 1].stride;
    int64_t reach_of_rest = 0;
    int64_t divisor = stride;
    for (int i = 0; i < count - 1; i++) {
        int64_t reach = 0;
        if (__builtin_mul_overflow(self->term[i].stride, self->term[i].most, &reach) ||
            __builtin_add_overflow(reach_of_rest, reach, &reach_of_rest))
            return true;
        divisor = greatest_common_divisor(divisor, self->term[i].stride);
    }
    if (high / divisor * divisor < low)
        return false;
    const int64_t fewest = gr_ceil_div(gr_max(low - reach_of_rest, 0), stride);
    for (int64_t times = gr_min(high / stride, self->term[count - 1].most); times >= fewest;
         times--)
        if (++self->tries > MOST_TRIES ||
            can_reach(self, count - 1, low - times * stride, high - times * stride))
            return true;
    return false;
}

static void add_operand(search *self, const gr_job *job, int operand) {
    for (int d = 0; d < gr_dim_count(job); d++)
        add_stride(self, gr_dim_at(job, d)->stride[operand], gr_dim_at(job, d)->extent - 1);
}

bool gr_operands_may_overlap(const gr_job *first, int first_operand, const gr_job *second,
                             int second_operand) {
    const gr_span a = gr_operand_span(first, first_operand);
    const gr_span b = gr_operand_span(second, second_operand);
    if (a.end <= b.first || b.end <= a.first)
        return false;
    search self;
    self.count = self.tries = 0;
    add_operand(&self, first, first_operand);
    add_operand(&self, second, second_operand);
    // The first operand steps up from its lowest byte, and the second down from its highest.
    const int64_t gap = (int64_t)(b.end - 1 - a.first);
    const int within =
        first->operand[first_operand].size + second->operand[second_operand].size - 2;
    return can_reach(&self, self.count, gap - within, gap);
}

// Whether two elements meet that first differ along `axis`. The later one is at least one step
// further along it, and anywhere before or after the other along the axes that follow.
static bool meet_along(const int64_t *shape, const int64_t *strides, int ndim, int item_size,
                       int axis) {
    search self;
    self.count = self.tries = 0;
    add_stride(&self, strides[axis], shape[axis] - 2);
    int64_t middle = -llabs(strides[axis]);
    for (int later = axis + 1; later < ndim; later++) {
        int64_t reach = 0;
        if (__builtin_mul_overflow(llabs(strides[later]), shape[later] - 1, &reach) ||
            __builtin_add_overflow(middle, reach, &middle) || middle > INT64_MAX / 2)
            return true;
        add_stride(&self, strides[later], 2 * (shape[later] - 1));
    }
    return can_reach(&self, self.count, middle - (item_size - 1), middle + (item_size - 1));
}

bool gr_may_overlap_itself(const int64_t *shape, const int64_t *strides, int ndim, int item_size) {
    for (int axis = 0; axis < ndim; axis++)
        if (shape[axis] == 0)
            return false;
    for (int axis = 0; axis < ndim; axis++)
        if (shape[axis] > 1 && meet_along(shape, strides, ndim, item_size, axis))
            return true;
    return false;
}
