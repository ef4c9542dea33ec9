// These kernels find many quantiles of each line. Short lines are sorted, several to a block. A
// longer one is first narrowed to its candidates (candidates.cuh) by one block, and the longest by
// many, which take their parts by ticket as in long_lines.cuh.
#include "device/lines/candidates.cuh"
#include "device/lines/long_lines.cuh"

namespace {

constexpr uint32_t HAS_NAN = 1U << 31;   // beside a line's count
constexpr uint32_t ALL_STEPS = 1U << 30; // a shared line that is done has at least so many

template <class Word>
GR_INLINE void sort_lines(const gr_quantile_args &args) {
    constexpr int COUNT = GR_FEWEST_SORTED_KEYS;
    GR_SHARED uint32_t counts[MOST_SORTED<Word> / COUNT];
    const gr_selection_args &plan = args.job.selection;
    const uint32_t length = args.sorted_length;
    const uint32_t lines = MOST_SORTED<Word> / length;
    const uint32_t lanes = length / COUNT;
    const uint32_t first = tile_index() * lines;
    Word *keys = shared_array<Word>();
    clear_cells(counts, lines);
    sync_block();
    for (uint32_t at = thread_index(); at < lines * lanes; at += GR_BLOCK) {
        const uint32_t nth = plan.along_rows ? at >> count_ones(lanes - 1) : at & (lines - 1);
        const uint32_t lane = plan.along_rows ? at & (lanes - 1) : at >> count_ones(lines - 1);
        Line line = line_of(args.job, first + nth);
        if (line.length() > length)
            line = {};
        Word key[COUNT];
        bool has_nan = false;
        atomic_add(&counts[nth],
                   count_ones(load_keys<Word, COUNT>(args.job, line, line.entries.begin + lane,
                                                     lanes, key, has_nan)));
        if (has_nan)
            atomic_or(&counts[nth], HAS_NAN);
        GR_UNROLL
        for (int i = 0; i < COUNT; i++)
            keys[skewed(nth * length + lane + i * lanes)] = key[i];
    }
    sort_keys<Word>(MOST_SORTED<Word>, length);
    // Neighbouring threads take neighbouring lines, whose results mostly lie side by side.
    const uint32_t across = least<uint32_t>(lines, GR_BLOCK);
    for (uint32_t nth = thread_index() & (across - 1); nth < lines; nth += across) {
        const Line line = line_of(args.job, first + nth);
        if (!line.out || line.length() > length)
            continue;
        const uint32_t count = counts[nth] & ~HAS_NAN;
        const auto key_of = [&](uint64_t rank) {
            return (uint64_t)keys[skewed(nth * length + (uint32_t)rank)] << KEY_SHIFT<Word>;
        };
        for (uint32_t which = thread_index() / across; which < plan.fractions;
             which += GR_BLOCK / across) {
            const gr_search search = search_for(args, which, count);
            store_quantile(args.job, line.out, which,
                           {key_of(search.rank), key_of(search.rank + (search.weight != 0)),
                            search.weight, count == 0, counts[nth] >= HAS_NAN});
        }
    }
}

// Takes one line, for the batch that the split names. A line that is worth sharing is only listed.
template <class Word>
GR_INLINE void search_line(const gr_quantile_args &args, uint32_t output,
                           gr_many_searches &searches) {
    const Line line = line_of(args.job, output);
    if (const uint32_t first = list_parts(args.job.selection.shared, line); first != NOT_LISTED) {
        gr_shared_line &shared = args.shared[first / 2];
        clear_cells(reinterpret_cast<uint32_t *>(shared.cells), skewed(CELLS));
        if (thread_index() == 0) {
            shared.output = output;
            shared.batch = split_index();
            shared.steps = 0;
            begin_searches(shared.searches, line.length());
        }
        return;
    }
    if (thread_index() == 0)
        begin_searches(searches, line.length());
    sync_block();
    for (bool is_done = false; !is_done;) {
        const ManyPass<Word> pass(args, searches);
        if (pass.read(line, 0, 1, shared_array<Word>(), &searches.gathered) && thread_index() == 0)
            searches.has_nan = 1;
        is_done = pass.end(line.out, split_index());
    }
}

// Copies from what other blocks have written.
GR_INLINE void copy_fresh(void *to, const void *from, uint32_t bytes) {
    for (uint32_t word = thread_index(); word < (bytes + 7) / 8; word += GR_BLOCK)
        static_cast<int64_t *>(to)[word] = load_fresh(static_cast<const int64_t *>(from) + word);
}

// The block that reads the last part of a pass takes over what all have found, and clears the
// cells.
template <class Word>
GR_INLINE bool end_shared_pass(const ManyPass<Word> &pass, gr_shared_line &shared, char *out) {
    gr_many_searches &searches = pass.searches;
    fence_device();
    copy_fresh(&searches, &shared.searches,
               pass.known > 0 ? offsetof(gr_many_searches, prefix)
                              : offsetof(gr_many_searches, rank));
    copy_fresh(shared_array<uint32_t>(), shared.cells, GR_SKEWED_BYTES);
    if (pass.end(out, shared.batch))
        return true;
    clear_cells(reinterpret_cast<uint32_t *>(shared.cells), skewed(CELLS));
    const uint32_t bytes = offsetof(gr_many_searches, prefix) + searches.prefixes * sizeof(Word);
    for (uint32_t word = thread_index(); word < (bytes + 7) / 8; word += GR_BLOCK)
        reinterpret_cast<int64_t *>(&shared.searches)[word] =
            reinterpret_cast<int64_t *>(&searches)[word];
    return false;
}

template <class Word>
GR_INLINE void search_shared_lines(const gr_quantile_args &args) {
    GR_SHARED gr_many_searches searches;
    GR_SHARED uint32_t ticket;
    const gr_long_lines &list = args.job.selection.shared;
    wait_for_earlier_kernel();
    const uint32_t all_parts = list.counts->parts;
    while (tile_index() < all_parts) {
        if (thread_index() == 0)
            ticket = atomic_add(&list.counts->tickets, 1);
        if (any_in_block(thread_index() == 0 && load_shared(args.finished_parts) == all_parts))
            return;
        const uint32_t passes = ticket / all_parts;
        const uint32_t part = ticket % all_parts;
        // A pass finds at least one bit, so later tickets have no work.
        if (passes >= 8 * sizeof(Word))
            return;
        const uint32_t first = list.first_parts[part];
        gr_shared_line &shared = args.shared[first / 2];
        const Line line = line_of(args.job, shared.output);
        const uint32_t parts = line.length() / list.part_length;
        const uint32_t earlier_steps = passes * (parts + 1);
        if (any_in_block(thread_index() == 0 &&
                         wait_for_steps(&shared.steps, earlier_steps) >= ALL_STEPS))
            continue;
        copy_fresh(&searches, &shared.searches, offsetof(gr_many_searches, rank));
        sync_block();
        const ManyPass<Word> pass(args, searches);
        copy_fresh(searches.prefix, shared.searches.prefix, pass.prefixes * sizeof(Word));
        if (pass.read(line, part - first, parts, reinterpret_cast<Word *>(shared.cells),
                      &shared.searches.gathered) &&
            thread_index() == 0)
            atomic_or(&shared.searches.has_nan, 1);
        // No count fills 32 bits, so one atomic can add two.
        for (uint32_t pair = thread_index(); !pass.gathers && pair < skewed(CELLS) / 2;
             pair += GR_BLOCK)
            if (const int64_t counts = shared_array<int64_t>()[pair]; counts != 0)
                atomic_add(reinterpret_cast<int64_t *>(shared.cells) + pair, counts);
        if (!end_step(&shared.steps, earlier_steps + parts - 1))
            continue;
        if (!end_shared_pass(pass, shared, line.out)) {
            end_step(&shared.steps, 0);
        } else if (thread_index() == 0) {
            atomic_add(args.finished_parts, parts);
            atomic_add(&shared.steps, ALL_STEPS);
        }
    }
}

} // namespace

#define GR_MANY_KERNELS(bits)                                                                      \
    GR_KERNEL_OF(gr_quantile_args, gr_sort_lines_##bits##bit, GR_MANY_BLOCKS) {                    \
        sort_lines<uint##bits##_t>(args);                                                          \
    }                                                                                              \
    GR_KERNEL_OF(gr_quantile_args, gr_search_lines_##bits##bit, GR_MANY_BLOCKS) {                  \
        GR_SHARED gr_many_searches searches;                                                       \
        for_each_long_line(args.job, 1, args.sorted_length, [&](uint32_t output) {                 \
            search_line<uint##bits##_t>(args, output, searches);                                   \
        });                                                                                        \
    }                                                                                              \
    GR_KERNEL_OF(gr_quantile_args, gr_search_shared_lines_##bits##bit, GR_MANY_BLOCKS) {           \
        search_shared_lines<uint##bits##_t>(args);                                                 \
    }

GR_MANY_KERNELS(32)
GR_MANY_KERNELS(64)

// A graph that captures a kernel keeps its argument, but would read a copy's source as it runs.
GR_KERNEL_OF(gr_upload_args, gr_upload_fractions, 1) {
    for (uint32_t which = thread_index(); which < args.count; which += GR_BLOCK)
        args.to[which] = args.fraction[which];
}
