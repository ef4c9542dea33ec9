// These constants steer the choice of kernels and grids. They change speed, never results.
//
// Above each is what changing it does on an H100: the least and the greatest factor on the time of
// any job of benchmarks/tuning.py. Factors from 0.94 to 1.05 are within the noise of that method.
#pragma once

// In a build with -DGR_TUNABLE they are variables, which benchmarks/tuning.py sets.
#ifdef GR_TUNABLE
#define GR_TUNING(name, value) __attribute__((weak, visibility("default"))) int name = (value)
#else
#define GR_TUNING(name, value) enum { name = (value) }
#endif

// One block reads this much in the time that a second launch takes.
// Halved: 0.84 to 1.05. Doubled: 0.65 to 1.58.
GR_TUNING(GR_UNSPLIT_BYTES, 128 << 10);

// A shorter row is read whole by one thread.
// Halved: 0.95 to 1.39. Doubled: 0.94 to 1.45.
GR_TUNING(GR_SHORTEST_SHARED_ROW_BYTES, 64);

// So is a column of fewer elements.
// Halved: 0.96 to 1.09. Doubled: 0.96 to 1.04.
GR_TUNING(GR_SHORTEST_SHARED_COLUMN, 16);

// Short outputs are prefetched by half cache lines, so that none is missed however they fall.
// Halved: 0.96 to 1.14. Doubled: 0.96 to 1.23.
GR_TUNING(GR_PREFETCHED_BYTES, 64);

// A thread makes this many loads along a row, to pay for merging its total.
// Halved: 0.95 to 1.49. Doubled: 0.94 to 1.09.
GR_TUNING(GR_ROW_LOADS_PER_THREAD, 16);

// A warp whose threads each read a cache line of their own is held up by the cache. So up to this
// many threads share a row.
// Halved: 0.93 to 1.04. Doubled: 0.97 to 1.15.
GR_TUNING(GR_ROW_LANES, 4);

// They do so only while each has this many loads.
// Halved: 0.93 to 1.04. Doubled: 0.93 to 1.23.
GR_TUNING(GR_LEAST_ROW_LOADS, 8);

// A thread makes this many loads down a column.
// Halved: 0.93 to 1.02. Doubled: 0.96 to 1.18.
GR_TUNING(GR_COLUMN_LOADS_PER_THREAD, 64);

// A tile of columns is at least about this wide, and up to twice that it is the whole matrix.
// Halved: 0.95 to 1.23. Doubled: 0.97 to 1.18.
GR_TUNING(GR_COLUMN_TILE_BYTES, 512);

// Tiles of columns are made narrower if fewer of a block's threads would have work.
// Halved: 0.96 to 1.04. At 100: 0.95 to 1.03.
GR_TUNING(GR_BUSY_THREADS_PERCENT, 75);

// A matrix with fewer rows is not worth folding.
// Halved: 0.95 to 1.21. Doubled: 0.95 to 1.05.
GR_TUNING(GR_FEWEST_FOLDED_ROWS, 1024);

// A split reads at least this many times as much of each output as the total that it writes.
// Halved: 0.94 to 1.21. Doubled: 0.82 to 1.15.
GR_TUNING(GR_SPLIT_OUTPUT_TOTALS, 32);

// With this many waves of blocks, a last one that is nearly empty costs little.
// Halved: 0.97 to 1.03. Doubled: 0.95 to 1.08.
GR_TUNING(GR_ENOUGH_WAVES, 8);

// With fewer, splits are added until the waves are this full.
// Halved: 0.96 to 1.12. At 100: 0.96 to 1.10.
GR_TUNING(GR_FULL_WAVES_PERCENT, 92);

// Blocks that drift apart are given this many waves.
// Halved: 0.97 to 1.05. Doubled: 0.97 to 1.06.
GR_TUNING(GR_DRIFTING_WAVES, 3);

// They get more waves only while each block still reads this much.
// Halved: 0.96 to 1.03. Doubled: 0.97 to 1.05.
GR_TUNING(GR_DRIFTING_BLOCK_BYTES, 256 << 10);

// A thread of the second stage merges this many partial totals of one sum.
// Halved: 0.96 to 1.04. Doubled: 0.94 to 1.04.
GR_TUNING(GR_PARTIALS_PER_THREAD, 4);

// For this many outputs, having every block merge one's partial totals beats another launch.
// Halved: 0.98 to 1.28. Doubled: 0.77 to 1.03.
GR_TUNING(GR_FEW_OUTPUTS, 8);

// A block of a shared exact pass takes at least this many elements.
// Halved: 0.86 to 1.14. Doubled: 0.89 to 1.21.
GR_TUNING(GR_EXACT_ELEMENTS_PER_BLOCK, 16384);

// A block takes this many outputs side by side, to fill a 32-byte sector, even if their slots
// then overflow the cache of groups.
// Halved: 0.97 to 1.04. Doubled: 0.97 to 1.12.
GR_TUNING(GR_FEWEST_GROUP_LANES, 8);

// A block reads this many elements, to pay for clearing and flushing that cache.
// Halved: 0.88 to 1.04. Doubled: 0.95 to 1.22.
GR_TUNING(GR_GROUP_ELEMENTS_PER_BLOCK, 8192);

// The next five shape the jobs that are too small to fill the GPU. Their ranges are over the jobs
// of `python -m benchmarks.sweep`. Columns of up to this size, and this many rows, take one launch.
// Without that rule, a job takes 0.73 to 5 times the time.
GR_TUNING(GR_SMALL_COLUMN_BYTES, 64 << 20);
// Halved: 0.75 to 2.04. Doubled: 0.86 to 1.08.
GR_TUNING(GR_MOST_SMALL_ROWS, 8192);
// A thread of such a job makes between these many loads. The first, halved: 0.87 to 1.60; doubled:
// 0.65 to 1.16. The second, halved: 0.76 to 1.10; doubled: 0.86 to 1.07.
GR_TUNING(GR_MOST_SMALL_LOADS, 64);
GR_TUNING(GR_FEWEST_SMALL_LOADS, 8);
// Up to this many outputs of short runs are shared among threads.
// Halved: 0.80 to 1.15. Doubled: 0.85 to 1.11.
GR_TUNING(GR_FEW_OUTPUTS_OF_RUNS, 32768);

// On a GPU with slow float64 a thread takes this many elements, so that merging its total costs
// under half a float64 instruction for each. `python -m benchmarks.float64` counts them.
enum { GR_TERMS_PER_SLOW_MERGE = 512, GR_SQUARES_PER_SLOW_MERGE = 2048 };

// These cut a scatter into passes and tell its cost. They are fitted to the times that
// `python -m benchmarks.plans` prints.
enum {
    GR_SCATTER_START_NS = 25000,
    GR_SCATTER_PASS_NS = 11000,
    GR_SCATTER_READ_PS = 3,
    GR_GENERIC_READ_PS = 6,
    GR_SCATTER_WORD_PS = 3,
    GR_FIXED_SUM_PS = 4,
    GR_CACHED_ATOMIC_PS = 12,
    GR_MISSED_ATOMIC_PS = 30,
    GR_SLOW_FLOAT64_FACTOR = 8,
    // With few labels, all but the first of these are times of one block.
    GR_FEW_START_NS = 5000,
    GR_FEW_BLOCK_NS = 4000,
    GR_FEW_LABEL_PS = 450,
    GR_FEW_ELEMENT_PS = 400,
    GR_FEW_SUM_PS = 400,
    GR_FEW_OUTPUT_PS = 500,
    // Reading this many labels once more takes less time than the host needs to start its next
    // call.
    GR_MOST_EARLY_LABELS = 4 << 20,
};

// These are for running sums and quantiles. Their factors are from the board's jobs of that kind.

// A multiprocessor is full with this many threads on lines.
// Halved: 0.91 to 1.24. Doubled: 0.95 to 1.67.
GR_TUNING(GR_LINE_THREADS_PER_PROCESSOR, 768);

// One thread makes all the running sums of a column of up to this length. Its bounds widen with
// each element that does not add exactly, so this must stay small.
GR_TUNING(GR_LONGEST_SHORT_SCAN, 64);

// A part of a long running sum reads the parts under this many of the latest nodes one by one, and
// does not wait for their sums. None: up to 1.08. One more than doubled: 0.99 to 1.04.
GR_TUNING(GR_LATE_SCAN_NODES, 3);

// Sorting a line costs less than selecting from it if it has at most this length, times the square
// of the number of quantiles. It also does for more quantiles than the second number.
GR_TUNING(GR_LONGEST_LINE_SORTED_FOR_ONE, 12);
GR_TUNING(GR_MOST_UNSORTED_FRACTIONS, 3);

// One block selects from this many elements in the time of the launches that would share them.
// Halved: 0.99 to 1.01. Doubled: 0.76 to 1.
GR_TUNING(GR_LONGEST_UNSPLIT_SELECTION, 32768);

// A warp selects from a row of this length by itself. Halved: 0.99 to 1.8. Doubled: 0.99 to 1.52.
GR_TUNING(GR_LONGEST_WARP_SELECTION, 4096);

// A block counts the keys of this much, to pay for its cells. Halved: 0.95 to 1. Doubled: 0.99
// to 1.07.
GR_TUNING(GR_COUNTED_BYTES_PER_BLOCK, 32768);

// These are for the walk over segments, which the method of benchmarks/tuning.py does not cover.
enum {
    // A thread takes about this many members of an ordinary group.
    GR_MEMBERS_PER_THREAD = 8,
    // It takes at least this many before a group counts as long, and is cut into parts.
    GR_FEWEST_PART_MEMBERS = 32,
    // If all groups were long, each warp of the GPU would have this many parts.
    GR_PARTS_PER_WARP = 2,
    // Blocks take turns at the outputs, in at most this many waves.
    GR_SEGMENT_WAVES = 8,
};

// The rest are for computed terms, which it does not cover either.
enum {
    // An output with fewer terms would leave most lanes of the interpreter idle, so they are
    // stored.
    GR_FEWEST_FUSED_TERMS = 16,
    // The interpreter loads single elements, so it takes this many threads to read a whole sector.
    GR_FUSED_ROW_LANES = 8,
    // A thread computes this many bytes of a row's terms, to pay for merging its total.
    GR_FUSED_ROW_BYTES = 1024,
    // The next batches of more sources than this push one another out of the cache.
    GR_MOST_PREFETCHED_SOURCES = 1,
    // Stored terms and sources from the host take this much scratch at a time. So may temporaries.
    GR_TERM_SCRATCH_BYTES = 32 << 20,
    // Sources from the host that are no larger than this put no limit on a slab.
    GR_SMALL_UPLOAD_BYTES = 8 << 20,
};

// These are for compiled formulas.
enum {
    // The host takes longer over a smaller call than the interpreter does.
    GR_FEWEST_COMPILED_TERMS = 1 << 19,
    // A kernel is compiled once it would have computed this many terms. A call counts as some more.
    GR_HOT_TERMS = 1 << 26,
    GR_HEAT_OF_CALL = 1 << 22,
    // A batch has at most these instructions and terms, so that it compiles quickly.
    GR_MOST_UNROLLED_COST = 640,
    GR_MOST_UNROLLED_TERMS = 32,
    GR_COST_OF_ADDING = 4,
    GR_COST_OF_COUNTING = 20,
    GR_COST_OF_GROUPING = 60,
    // Its loads fill at most this many registers.
    GR_MOST_HELD_WORDS = 32,
    // A thread with this many batches does not check each item against the end.
    GR_BATCHES_OF_LONG_WALK = 8,
    GR_USUAL_COMPILED_BLOCKS = 4, // on a multiprocessor
    // Threads share a row only while each has this much of it, or this many terms of two sums.
    GR_LEAST_LANE_BYTES = 32,
    GR_LANE_TERMS_OF_TWO_SUMS = 32,
    // An output of up to this length is unrolled, if it has one thread.
    GR_LONGEST_SHORT_OUTPUT = 40,
    // A shorter run that is not made of whole packs is read element by element.
    GR_SHORTEST_RUN_WITH_EDGES = 64,
    // The quick forms of instructions are for terms of such a cost, and threads with so many packs.
    GR_LEAST_QUICK_COST = 24,
    GR_MOST_QUICK_COST = 200,
    GR_FEWEST_QUICK_PACKS = 16,
    GR_QUICK_TERMS = 8,   // that a thread computes before it checks whether they served
    GR_TILED_OUTPUTS = 4, // that share a thread's loads of broadcast sources
    GR_MOST_TILED_OUTPUTS = 8,
};
