// An element's made-up address counts through the columns, then the groups, then the members.
#include "cpu/load/gather.h"

#include "cpu/load/prefetch.h"

#define ORIGIN 256 // it is aligned, and no null pointer

enum {
    AT_ONCE = 256,
    // Rows lie anywhere, so the start of each is asked for about this long before it is copied.
    PREFETCHED_BYTES = 2048,
};

void gr_lay_out_gather(const gr_gather *gather, int64_t length, bool are_in_range, gr_job *job) {
    const gr_job *source = gather->source;
    job->task = source->keeps_states ? GR_ADD_TO_STATES : GR_REDUCE;
    job->recipe = source->recipe;
    job->gather = gather;
    gr_dim *outputs = gr_add_dim(&job->kept, gather->columns * gather->groups);
    gr_dim *members = gr_add_dim(&job->reduced, length);
    job->operands = source->operands;
    for (int input = GR_FIRST_INPUT; input < source->operands; input++)
        job->operand[input] = source->operand[input];
    if (!are_in_range)
        gr_add_operand(job, GR_MISSING, gr_operand_at(NULL, GR_GATHERED, 1));
    for (int input = GR_FIRST_INPUT; input < job->operands; input++) {
        if (!gr_has(job, input))
            continue;
        job->operand[input].place = GR_GATHERED;
        job->operand[input].data = (char *)ORIGIN;
        outputs->stride[input] = job->operand[input].size;
        members->stride[input] = outputs->stride[input] * outputs->extent;
    }
}

// Lists the entries of `count` members that are `step` apart. Members count through the groups
// first.
static void list_entries(const gr_gather *gather, int64_t member, int64_t step, int count,
                         uint32_t *restrict entries) {
    uint32_t turn = (uint32_t)(member / gather->groups);
    int group = (int)(member % gather->groups);
    if (step == gather->groups) {
        for (int i = 0; i < count; i++)
            entries[i] = gather->begin[group] + turn + (uint32_t)i;
        return;
    }
    for (int done = 0; done < count; group = 0, turn++) {
        const int now = (int)gr_min(count - done, gather->groups - group);
        for (int i = 0; i < now; i++)
            entries[done + i] = gather->begin[group + i] + turn;
        done += now;
    }
}

// NOLINTBEGIN(clang-analyzer-core.*): it cannot see that the list above is filled to `count`
// Replaces entries by their rows. One that is out of range becomes `spare`.
static void find_rows(const gr_segments *given, uint32_t spare, int count, uint32_t *places) {
    const gr_segments segments = *given;
    for (int i = 0; segments.indices.data && i < count; i++) {
        const uint64_t row = gr_row_of(&segments, places[i]);
        places[i] = row < segments.rows ? (uint32_t)row : spare;
    }
}

GR_INLINE void copy_elements(const char *from, int64_t stride, const uint32_t *places, int count,
                             int size, char *restrict to) {
    for (int i = 0; i < count; i++)
        gr_store_bits(to + (ptrdiff_t)i * size, size,
                      gr_load_bits(from + places[i] * stride, size));
}

// Copies `width` columns of each place. The block's rows are those that the places count.
static void copy_rows(gr_block from, const uint32_t *places, int count, int64_t width, int size,
                      char *to) {
    const int64_t bytes = width * size;
    if (width == 1) {
        switch (size) {
        case 4: copy_elements(from.data, from.row_stride, places, count, 4, to); break;
        case 8: copy_elements(from.data, from.row_stride, places, count, 8, to); break;
        default: copy_elements(from.data, from.row_stride, places, count, size, to);
        }
    } else if (from.stride == size) {
        const int ahead = (int)gr_min(gr_ceil_div(PREFETCHED_BYTES, gr_max(bytes, 64)), count);
        for (int i = -ahead; i < count; i++) {
            if (i + ahead < count)
                gr_prefetch(from.data + places[i + ahead] * from.row_stride, 0,
                            gr_min(bytes, PREFETCHED_BYTES / 4) + 63, true);
            if (i >= 0)
                memcpy(to + i * bytes, from.data + places[i] * from.row_stride, (size_t)bytes);
        }
    } else {
        for (int i = 0; i < count; i++)
            gr_copy_block((gr_block){to + i * bytes, 0, size},
                          (gr_block){from.data + places[i] * from.row_stride, 0, from.stride}, 1,
                          width, size, false);
    }
}

// Copies `width` columns, from `column` on, of `count` members that are `step` apart.
static void gather_members(const gr_gather *gather, int input, int64_t member, int64_t step,
                           int64_t count, int64_t column, int64_t width, char *to) {
    const gr_job *source = gather->source;
    const gr_operand *operand = &source->operand[input];
    const bool marks_out_of_range = input == source->operands;
    const int size = marks_out_of_range ? 1 : operand->size;
    uint32_t places[AT_ONCE];
    for (int64_t done = 0; done < count; done += AT_ONCE, to += AT_ONCE * width * size) {
        const int now = (int)gr_min(AT_ONCE, count - done);
        list_entries(gather, member + done * step, step, now, places);
        if (marks_out_of_range || !operand->by_entry)
            find_rows(source->segments, marks_out_of_range ? UINT32_MAX : 0, now, places);
        if (marks_out_of_range) {
            for (int i = 0; i < now; i++)
                memset(to + i * width, places[i] == UINT32_MAX, (size_t)width);
            continue;
        }
        const int64_t stride = source->kept.dim[0].stride[input];
        copy_rows((gr_block){operand->data + gather->origin[input] + column * stride,
                             source->reduced.dim[0].stride[input], stride},
                  places, now, width, size, to);
    }
}
// NOLINTEND(clang-analyzer-core.*)

// Copies elements that follow one another: a part of one member, whole ones, and another part.
static void gather_run(const gr_gather *gather, int input, int64_t first, int64_t count, int size,
                       char *to) {
    while (count > 0) {
        const int64_t column = first % gather->columns;
        const int64_t width = gr_min(gather->columns - column, count);
        const int64_t members = column == 0 ? count / width : 1;
        gather_members(gather, input, first / gather->columns, 1, members, column, width, to);
        first += members * width;
        count -= members * width;
        to += members * width * size;
    }
}

void gr_gather_tile(const gr_job *job, int input, gr_block place, int rows, int width, char *to) {
    const gr_gather *gather = job->gather;
    const int size = job->operand[input].size;
    const int64_t row_bytes = (int64_t)width * size;
    const bool is_along_outputs = place.stride == size || width == 1;
    const int together = is_along_outputs && place.row_stride == row_bytes ? rows : 1;
    for (int row = 0; row < rows; row += together) {
        const int64_t first = ((intptr_t)place.data - ORIGIN + row * place.row_stride) / size;
        if (is_along_outputs)
            gather_run(gather, input, first, (int64_t)together * width, size, to + row * row_bytes);
        else
            gather_members(gather, input, first / gather->columns, gather->groups, width,
                           first % gather->columns, 1, to + row * row_bytes);
    }
}
