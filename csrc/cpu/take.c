#include "cpu/take.h"

#include "base/bytes.h"

enum { LABELS_AHEAD = 16, SHORTEST_ROW = 8 };

// Returns NULL for a label that is out of range.
GR_INLINE char *group_at(const gr_job *job, char *table, int64_t position) {
    const gr_operand *labels = &job->operand[GR_LABELS];
    const char *at = labels->data + position * job->reduced.dim[0].stride[GR_LABELS];
    const int64_t label = labels->size == 4 ? *(const int32_t *)at : *(const int64_t *)at;
    return label >= 0 && label < job->groups.spec.size ? table + label * job->group_step : NULL;
}

// Moves the elements of `row` for each label. With a constant `size`, a short row needs no call.
GR_INLINE void take_rows(const gr_job *job, char *table, char *out, const gr_dim *row, int size) {
    static char zeros[sizeof(uint64_t)];
    const gr_dim *labelled = &job->reduced.dim[0];
    for (int64_t position = 0; position < labelled->extent; position++) {
        if (position + LABELS_AHEAD < labelled->extent)
            __builtin_prefetch(group_at(job, table, position + LABELS_AHEAD));
        char *group = group_at(job, table, position);
        const gr_block from = {group ? group : zeros, 0, group ? row->stride[GR_VALUES] : 0};
        const gr_block to = {out + position * labelled->stride[GR_OUT], 0, row->stride[GR_OUT]};
        if (row->extent >= SHORTEST_ROW) {
            gr_copy_block(to, from, 1, row->extent, size, false);
            continue;
        }
        for (int64_t i = 0; i < row->extent; i++)
            gr_store_bits(to.data + i * to.stride, size,
                          gr_load_bits(from.data + i * from.stride, size));
    }
}

void gr_take_on_cpu(const gr_job *job) {
    const bool has_rows = gr_takes_rows(job);
    const gr_dim *row = has_rows ? &job->kept.dim[0] : &(gr_dim){.extent = 1};
    for (int64_t line = 0; line < gr_space_size(&job->kept) / row->extent; line++) {
        int64_t offset[GR_MOST_OPERANDS];
        gr_space_locate(&job->kept, has_rows, line, offset);
        char *table = job->operand[GR_VALUES].data + offset[GR_VALUES];
        char *out = job->operand[GR_OUT].data + offset[GR_OUT];
        if (job->operand[GR_OUT].size == 4)
            take_rows(job, table, out, row, 4);
        else
            take_rows(job, table, out, row, job->operand[GR_OUT].size);
    }
}
