// Gives each label the elements of its group, a row at a time.
#include "cpu/tasks.h"

#include "base/bytes.h"

enum { LABELS_AHEAD = 32, SHORTEST_ROW = 8, CACHED_GROUPS = 1 << 16 };

// Loops read this copy of a job's fields, which their stores cannot be taken to change.
typedef struct {
    const char *labels;
    int64_t count, label_stride;
    bool is_narrow;
    gr_block table, out; // a row of the table is a group, and one of `out` is a label's
    int64_t groups;
} line;

GR_INLINE gr_block group_at(const line *self, int64_t position) {
    static char zeros[sizeof(uint64_t)];
    const char *at = self->labels + position * self->label_stride;
    const int64_t label = self->is_narrow ? *(const int32_t *)at : *(const int64_t *)at;
    if ((uint64_t)label >= (uint64_t)self->groups)
        return (gr_block){zeros, 0, 0};
    return (gr_block){self->table.data + label * self->table.row_stride, 0, self->table.stride};
}

GR_INLINE void take_rows(line self, int64_t width, int size) {
    const int64_t prefetched = width > 1 || self.groups > CACHED_GROUPS ? self.count : 0;
    for (int64_t position = 0; position < self.count; position++) {
        if (position + LABELS_AHEAD < prefetched)
            __builtin_prefetch(group_at(&self, position + LABELS_AHEAD).data);
        const gr_block from = group_at(&self, position);
        const gr_block to = {self.out.data + position * self.out.row_stride, 0, self.out.stride};
        if (width >= SHORTEST_ROW) {
            gr_copy_block(to, from, 1, width, size, false);
            continue;
        }
        for (int64_t i = 0; i < width; i++)
            gr_store_bits(to.data + i * to.stride, size,
                          gr_load_bits(from.data + i * from.stride, size));
    }
}

void gr_take_on_cpu(const gr_job *job) {
    const bool has_rows = gr_takes_rows(job);
    const gr_dim *row = has_rows ? &job->kept.dim[0] : &(gr_dim){.extent = 1};
    const gr_dim *labelled = &job->reduced.dim[0];
    const gr_operand *operand = job->operand;
    for (int64_t number = 0; number < gr_space_size(&job->kept) / row->extent; number++) {
        int64_t offset[GR_MOST_OPERANDS];
        gr_space_locate(&job->kept, has_rows, number, offset);
        const line labels = {.labels = operand[GR_LABELS].data,
                             .count = labelled->extent,
                             .label_stride = labelled->stride[GR_LABELS],
                             .is_narrow = operand[GR_LABELS].size == 4,
                             .table = {operand[GR_VALUES].data + offset[GR_VALUES], job->group_step,
                                       row->stride[GR_VALUES]},
                             .out = {operand[GR_OUT].data + offset[GR_OUT],
                                     labelled->stride[GR_OUT], row->stride[GR_OUT]},
                             .groups = job->groups.spec.size};
        // The commonest cases have loops of their own.
        if (row->extent == 1 && operand[GR_OUT].size == 4)
            take_rows(labels, 1, 4);
        else if (row->extent == 1 && operand[GR_OUT].size == 8)
            take_rows(labels, 1, 8);
        else
            take_rows(labels, row->extent, operand[GR_OUT].size);
    }
}
