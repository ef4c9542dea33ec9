// A block holds a tile in shared memory: its lines one after another, cut into a run for each
// thread. These functions bring the elements there, and take the prefixes back. An element that is
// left out or does not exist is a zero.
#pragma once

#include "device/lines/team.cuh"
#include "scan_args.h"

constexpr uint32_t RUN_PACKS = GR_RUN_BYTES / GR_PACK_BYTES;

template <class Word>
constexpr uint32_t PACK = GR_PACK_BYTES / sizeof(Word);

template <class Word>
constexpr uint32_t RUN = GR_RUN_BYTES / sizeof(Word);

template <class Word>
struct alignas(GR_PACK_BYTES) TilePack : Pack<Word, PACK<Word>> {
    // The elements must be set in order.
    GR_METHOD void set(uint32_t i, Word x) {
        if constexpr (sizeof(Word) == 8) {
            this->word[2 * i] = (uint32_t)x;
            this->word[2 * i + 1] = (uint32_t)(x >> 32);
        } else if constexpr (sizeof(Word) == 4) {
            this->word[i] = x;
        } else {
            this->word[i / 2] = i % 2 == 0 ? x : this->word[i / 2] + ((uint32_t)x << 16);
        }
    }
};

// The packs of a run are shuffled. Threads then meet different banks whether they take neighbouring
// packs, neighbouring runs or the runs of neighbouring lines.
template <class Word>
GR_INLINE TilePack<Word> &pack_at(uint32_t index) {
    return shared_array<TilePack<Word>>()[index ^ ((index >> 3 ^ index >> 6) & 7)];
}

template <class Word>
GR_INLINE Word &element_at(uint32_t index) {
    return reinterpret_cast<Word *>(&pack_at<Word>(index / PACK<Word>))[index % PACK<Word>];
}

struct Tile {
    uint32_t line, lines;         // the first, and how many
    uint32_t part, first, length; // of each line
    // Its elements lie from `begin` to `end`. Starting late lines its packs up with those in
    // memory.
    uint32_t begin, end;

    GR_METHOD uint32_t line_at(const gr_scan_args &scan, uint32_t index) const {
        return divide(greatest(index, begin) - begin, scan.pitch);
    }

    // The zeros before the first line count as its own.
    GR_METHOD uint32_t start_of(const gr_scan_args &scan, uint32_t nth) const {
        return nth == 0 ? 0 : begin + nth * scan.pitch.value;
    }
};

template <class Word>
GR_INLINE Tile tile_of(const gr_scan_args &scan, uint32_t ticket) {
    const uint32_t outer = divide(ticket, scan.inner);
    const uint32_t inner = ticket - outer * scan.inner.value;
    Tile tile = {};
    tile.line = (scan.walk == GR_ALONG_ROWS ? outer : inner) * scan.tile_lines;
    tile.lines = least(scan.tile_lines, scan.job.slab.kept.size - tile.line);
    tile.part = scan.walk == GR_ALONG_ROWS ? inner : outer;
    tile.first = tile.part * scan.part_length;
    tile.length = least(scan.part_length, scan.job.slab.reduced.size - tile.first);
    if (scan.stores_packs)
        tile.begin = (uintptr_t)origin_of(scan.job, GR_OUT, tile.line) / sizeof(Word) % PACK<Word>;
    tile.end = tile.begin + (tile.lines - 1) * scan.pitch.value + tile.length;
    return tile;
}

// Asks the cache for one part of a row, by half cache lines. Its block then publishes sooner.
template <class Word>
GR_INLINE void prefetch_tile(const gr_scan_args &scan, uint32_t ticket) {
    const Tile tile = tile_of<Word>(scan, ticket);
    const int64_t stride = scan.job.slab.reduced.step[0][GR_VALUES];
    const char *x = origin_of(scan.job, GR_VALUES, tile.line) + tile.first * stride;
    GR_NO_UNROLL
    for (uint32_t at = thread_index() * (RUN<Word> / 2); at < tile.length;
         at += GR_BLOCK * (RUN<Word> / 2))
        prefetch(x + at * stride);
}

// Calls `function` with an unsigned word as large as the operand's elements.
template <class Prefix, class Function>
GR_INLINE void with_stored_word(const gr_args &args, int operand, Function function) {
    if constexpr (Prefix::GENERIC)
        with_word_of_size(args.slab.operand[operand].size, function);
    else
        function(typename Prefix::Word{});
}

// Loads `count` elements of a line, from `first` on. `x` is where the line's elements start.
template <class Prefix, class Word, int COUNT>
GR_INLINE void load_along(const gr_args &args, uint32_t line, const char *x, uint32_t first,
                          int count, Word (&loaded)[COUNT]) {
    const int64_t stride = args.slab.reduced.step[0][GR_VALUES];
    x += first * stride;
    with_stored_word<Prefix>(args, GR_VALUES, [&](auto stored) {
        GR_UNROLL
        for (int i = 0; i < COUNT; i++, x += stride)
            loaded[i] = i < count ? (Word)load_element<decltype(stored)>(x) : 0;
    });
    if (args.slab.operands == GR_FIRST_LISTED || count <= 0)
        return;
    const uint32_t kept = apply_masks<COUNT>(args, line, (1U << least(count, COUNT)) - 1,
                                             [&](int i) { return first + i; });
    GR_UNROLL
    for (int i = 0; i < COUNT; i++)
        loaded[i] = kept >> i & 1 ? loaded[i] : 0;
}

template <class Prefix, class Word, int COUNT>
GR_INLINE void store_along(const gr_scan_args &scan, char *out, uint32_t first, int count,
                           const Word (&prefixes)[COUNT]) {
    out += first * scan.step;
    with_stored_word<Prefix>(scan.job, GR_OUT, [&](auto stored) {
        GR_UNROLL
        for (int i = 0; i < COUNT; i++, out += scan.step)
            if (i < count)
                *reinterpret_cast<decltype(stored) *>(out) = (decltype(stored))prefixes[i];
    });
}

// Down columns, a thread moves one run, in batches. Its neighbours have those of the next lines.
struct ColumnRun {
    static constexpr uint32_t BATCH = 16;
    uint32_t line, first, pack; // `pack` is the first that it has in the tile
    int count;

    GR_METHOD ColumnRun(const gr_scan_args &scan, const Tile &tile, uint32_t run) {
        const uint32_t nth = thread_index() & (scan.tile_lines - 1);
        const uint32_t offset = (thread_index() >> count_ones(scan.tile_lines - 1)) * run;
        line = tile.line + least(nth, tile.lines - 1);
        first = tile.first + offset;
        pack = (nth * scan.pitch.value + offset) / run * RUN_PACKS;
        count = nth < tile.lines ? (int)tile.length - (int)offset : 0;
    }
};

template <class Prefix, class Word = typename Prefix::Word>
GR_INLINE void load_columns(const gr_scan_args &scan, const Tile &tile) {
    const ColumnRun run(scan, tile, RUN<Word>);
    const char *x = origin_of(scan.job, GR_VALUES, run.line);
    GR_NO_UNROLL
    for (uint32_t done = 0; done < RUN<Word>; done += ColumnRun::BATCH) {
        Word loaded[ColumnRun::BATCH];
        load_along<Prefix>(scan.job, run.line, x, run.first + done, run.count - (int)done, loaded);
        TilePack<Word> pack;
        GR_UNROLL
        for (uint32_t i = 0; i < ColumnRun::BATCH; i++) {
            pack.set(i % PACK<Word>, loaded[i]);
            if ((i + 1) % PACK<Word> == 0)
                pack_at<Word>(run.pack + (done + i) / PACK<Word>) = pack;
        }
    }
}

template <class Prefix, class Word = typename Prefix::Word>
GR_INLINE void store_columns(const gr_scan_args &scan, const Tile &tile) {
    const ColumnRun run(scan, tile, RUN<Word>);
    char *out = origin_of(scan.job, GR_OUT, run.line);
    GR_NO_UNROLL
    for (uint32_t done = 0; done < RUN<Word> && (int)done < run.count; done += PACK<Word>) {
        const TilePack<Word> pack = pack_at<Word>(run.pack + done / PACK<Word>);
        Word prefixes[PACK<Word>];
        GR_UNROLL
        for (uint32_t i = 0; i < PACK<Word>; i++)
            prefixes[i] = pack[i];
        store_along<Prefix>(scan, out, run.first + done, run.count - (int)done, prefixes);
    }
}

// Along rows of any layout, a thread moves a few elements at a time, which lie a block apart.
struct RowElements {
    static constexpr int COUNT = 8;
    uint32_t line[COUNT], position[COUNT];
    uint32_t kept = 0; // has a bit for each that exists

    GR_METHOD RowElements(const gr_scan_args &scan, const Tile &tile, uint32_t index) {
        GR_UNROLL
        for (int i = 0; i < COUNT; i++, index += GR_BLOCK) {
            const uint32_t nth = tile.line_at(scan, index);
            const uint32_t offset = index - tile.begin - nth * scan.pitch.value;
            kept |= (uint32_t)(nth < tile.lines && offset < tile.length) << i;
            line[i] = tile.line + nth;
            position[i] = tile.first + offset;
        }
    }

    // Calls visit(i, address) for each that is kept.
    template <class Visit>
    GR_METHOD void for_each(const gr_args &args, int operand, int64_t stride, Visit visit) const {
        int64_t offset[COUNT];
        locate(args.slab.kept, operand, line, offset);
        GR_UNROLL
        for (int i = 0; i < COUNT; i++)
            if (kept >> i & 1)
                visit(i, args.slab.operand[operand].data + offset[i] + position[i] * stride);
    }
};

template <class Prefix, class Word = typename Prefix::Word>
GR_INLINE void load_row_elements(const gr_scan_args &scan, const Tile &tile) {
    const gr_args &args = scan.job;
    GR_NO_UNROLL
    for (uint32_t index = thread_index(); index / PACK<Word> * PACK<Word> < tile.end;
         index += RowElements::COUNT * GR_BLOCK) {
        RowElements elements(scan, tile, index);
        Word x[RowElements::COUNT] = {};
        with_stored_word<Prefix>(args, GR_VALUES, [&](auto stored) {
            elements.for_each(
                args, GR_VALUES, args.slab.reduced.step[0][GR_VALUES],
                [&](int i, const char *at) { x[i] = (Word)load_element<decltype(stored)>(at); });
        });
        GR_NO_UNROLL
        for (int mask = GR_FIRST_LISTED; mask < args.slab.operands; mask++) {
            uint8_t marked[RowElements::COUNT] = {};
            elements.for_each(
                args, mask, args.slab.reduced.step[0][mask],
                [&](int i, const char *at) { marked[i] = load_element<uint8_t>(at); });
            GR_UNROLL
            for (int i = 0; i < RowElements::COUNT; i++)
                x[i] = (marked[i] != 0) == args.slab.operand[mask].is_missing ? 0 : x[i];
        }
        GR_UNROLL
        for (int i = 0; i < RowElements::COUNT; i++)
            element_at<Word>(index + i * GR_BLOCK) = x[i];
    }
}

template <class Prefix, class Word = typename Prefix::Word>
GR_INLINE void store_row_elements(const gr_scan_args &scan, const Tile &tile) {
    const int size = Prefix::GENERIC ? scan.job.slab.operand[GR_OUT].size : sizeof(Word);
    GR_NO_UNROLL
    for (uint32_t index = thread_index(); index < tile.end; index += RowElements::COUNT * GR_BLOCK)
        RowElements(scan, tile, index).for_each(scan.job, GR_OUT, scan.step, [&](int i, char *at) {
            store_element(at, size, element_at<Word>(index + i * GR_BLOCK));
        });
}

// A tile of dense rows is one range of memory. It has whole packs, and at each end a pack that is
// only in part its own. The first few threads each move one element of those two.
template <class Word>
struct DenseRows {
    char *memory;  // that stands for the tile's index 0
    Range packs;   // that are whole
    uint32_t edge; // the index of this thread's element
    bool has_edge, owns_edge;

    GR_METHOD DenseRows(const gr_scan_args &scan, const Tile &tile, int operand) {
        const uint32_t thread = thread_index();
        memory = origin_of(scan.job, operand, tile.line) +
                 ((int64_t)tile.first - tile.begin) * (int64_t)sizeof(Word);
        packs.begin = tile.begin > 0;
        packs.end = greatest(tile.end / PACK<Word>, packs.begin);
        edge = thread < PACK<Word> ? thread : (packs.end - 1) * PACK<Word> + thread;
        has_edge = thread < PACK<Word>
                       ? tile.begin > 0
                       : thread < 2 * PACK<Word> && packs.end * PACK<Word> < tile.end;
        owns_edge = has_edge && edge >= tile.begin && edge < tile.end;
    }

    // Calls visit(i, index of the pack) for this thread's whole packs.
    template <class Visit>
    GR_METHOD void for_each(Visit visit) const {
        GR_UNROLL
        for (uint32_t i = 0; i < RUN_PACKS; i++)
            if (const uint32_t pack = i * GR_BLOCK + thread_index();
                pack - packs.begin < packs.end - packs.begin)
                visit(i, pack);
    }
};

template <class Prefix, class Word = typename Prefix::Word>
GR_INLINE void load_tile(const gr_scan_args &scan, const Tile &tile) {
    if (scan.walk == GR_DOWN_COLUMNS)
        return load_columns<Prefix>(scan, tile);
    if (!scan.loads_packs)
        return load_row_elements<Prefix>(scan, tile);
    const DenseRows<Word> rows(scan, tile, GR_VALUES);
    TilePack<Word> loaded[RUN_PACKS] = {};
    rows.for_each([&](uint32_t i, uint32_t pack) {
        loaded[i].load(rows.memory + (size_t)pack * GR_PACK_BYTES);
    });
    if (rows.has_edge)
        element_at<Word>(rows.edge) =
            rows.owns_edge ? load_element<Word>(rows.memory + rows.edge * sizeof(Word)) : 0;
    rows.for_each([&](uint32_t i, uint32_t pack) { pack_at<Word>(pack) = loaded[i]; });
}

template <class Prefix, class Word = typename Prefix::Word>
GR_INLINE void store_tile(const gr_scan_args &scan, const Tile &tile) {
    if (scan.walk == GR_DOWN_COLUMNS)
        return store_columns<Prefix>(scan, tile);
    if (!scan.stores_packs)
        return store_row_elements<Prefix>(scan, tile);
    const DenseRows<Word> rows(scan, tile, GR_OUT);
    rows.for_each([&](uint32_t, uint32_t pack) {
        reinterpret_cast<TilePack<Word> *>(rows.memory)[pack] = pack_at<Word>(pack);
    });
    if (rows.owns_edge)
        reinterpret_cast<Word *>(rows.memory)[rows.edge] = element_at<Word>(rows.edge);
}
