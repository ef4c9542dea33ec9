// Gives each label the elements of its group. Threads follow the order of the result, and each has
// several elements under way, since every one waits for two loads in turn.
#include "device/load/addresses.cuh"
#include "device/load/elements.cuh"

template <class Word, int N>
struct alignas(N * sizeof(Word)) Piece {
    Word word[N];
};

template <class Word, int N>
GR_INLINE void take(const gr_args &args) {
    constexpr int COUNT = GR_TAKEN_AT_ONCE;
    const gr_slab_args &slab = args.slab;
    const gr_kernel_operand &labels = slab.operand[GR_LABELS];
    const uint32_t last = slab.kept.size * slab.reduced.size - 1;
    const uint32_t first = tile_index() * (COUNT * GR_BLOCK) + thread_index();
    uint32_t output[COUNT];
    uint32_t position[COUNT];
    int64_t label[COUNT];
    GR_UNROLL
    for (int i = 0; i < COUNT; i++) {
        const uint32_t index = least(first + i * GR_BLOCK, last);
        const uint32_t row = divide(index, args.grid.lanes);
        const uint32_t line = divide(row, slab.run_length);
        position[i] = row - line * slab.run_length.value;
        output[i] = index - (row - line) * args.grid.lanes.value;
        const char *at = labels.data + position[i] * slab.reduced.step[0][GR_LABELS];
        label[i] = labels.size == 4 ? (int32_t)load_element<uint32_t>(at)
                                    : (int64_t)load_element<uint64_t>(at);
    }

    int64_t offset[COUNT];
    Piece<Word, N> piece[COUNT] = {};
    locate(slab.kept, GR_VALUES, output, offset);
    GR_UNROLL
    for (int i = 0; i < COUNT; i++)
        if ((uint64_t)label[i] < (uint64_t)args.take.groups)
            piece[i] = *reinterpret_cast<const Piece<Word, N> *>(
                slab.operand[GR_VALUES].data + offset[i] + label[i] * args.take.group_step);

    locate(slab.kept, GR_OUT, output, offset);
    GR_UNROLL
    for (int i = 0; i < COUNT; i++)
        if (first + i * GR_BLOCK <= last)
            *reinterpret_cast<Piece<Word, N> *>(slab.operand[GR_OUT].data + offset[i] +
                                                position[i] * slab.reduced.step[0][GR_OUT]) =
                piece[i];
}

GR_KERNEL(gr_take, 4) {
    switch (args.slab.operand[GR_OUT].size) {
    case 1: take<uint8_t, 1>(args); break;
    case 2: take<uint16_t, 1>(args); break;
    case 4: take<uint32_t, 1>(args); break;
    case 8: take<uint32_t, 2>(args); break;
    default: take<uint32_t, 4>(args); break;
    }
}
