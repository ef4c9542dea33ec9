// One launch adds many dense chunks to one exact state. Each block takes an equal share of them
// all.
#include "device/exact/pass.cuh"

namespace {

template <gr_reducer NAME>
GR_INLINE void add_chunks(const gr_chunk_args &chunks) {
    const gr_args &args = chunks.reduction;
    const uint64_t begin = tile_index() * chunks.share;
    const uint64_t end = begin + chunks.share;
    uint64_t start = 0;
    GR_NO_UNROLL
    for (uint32_t c = 0; c < chunks.count && start < end; c++) {
        const gr_chunk_place chunk = chunks.chunk[c];
        const uint64_t from = greatest(begin, start);
        const uint64_t to = least(end, start + chunk.length);
        if (from < to)
            exact_pass<Total<NAME>, ArraysFor<NAME, uint64_t, true>>(
                args, {chunk.row}, 1,
                {chunk.first + (uint32_t)(from - start), chunk.first + (uint32_t)(to - start)});
        start += chunk.length + GR_CHUNK_COST;
    }
}

} // namespace

GR_KERNEL_OF(gr_chunk_args, gr_add_chunks_real_sum, 4) {
    add_chunks<GR_REAL_SUM>(args);
}

GR_KERNEL_OF(gr_chunk_args, gr_add_chunks_moments, 3) {
    add_chunks<GR_MOMENTS>(args);
}
