// A team makes the running sums of one part of a line (reducers/scan.h), in rounds. In each, a
// thread adds up a few neighbouring elements, learns the sum of all before them from its team, and
// adds them again, rounding as it goes.
#include "device/lines/team.cuh"
#include "device/reducers/enclosures.cuh"
#include "reducers/scan.h"

namespace {

// GR_TYPES stands for types that are known only as the kernel runs.
template <gr_type TYPE, class Bits>
struct RealPrefix {
    using Word = Bits;
    static constexpr bool GENERIC = TYPE == GR_TYPES;
    LongSum sum;

    GR_INLINE RealPrefix of_carry_in(const gr_args &args, const int64_t *carry_in) {
        const gr_enclosure near = gr_enclose_state(&args.recipe, carry_in);
        const double margin = 2 * near.error_bound;
        return {{near.head, {add_down(near.tail, -margin), add_up(near.tail, margin)}}};
    }

    GR_INLINE RealPrefix added(RealPrefix a, RealPrefix b) {
        a.sum.errors = {add_down(a.sum.errors.lower, b.sum.errors.lower),
                        add_up(a.sum.errors.upper, b.sum.errors.upper)};
        a.sum.add(b.sum.head);
        return a;
    }

    GR_INLINE double value_of(const gr_args &args, Word x) {
        if constexpr (GENERIC)
            return gr_double_of_element(args.recipe.x_type, x);
        else
            return gr_real_value(TYPE, x);
    }

    // Whether the element could have made the sum overflow, or is an integer that no double holds.
    GR_METHOD bool is_spoilt_by(const gr_args &args, Word x) const {
        if constexpr (TYPE == GR_FLOAT32)
            return false;
        const double size = fabs(value_of(args, x));
        return GENERIC && !gr_is_real(args.recipe.x_type)
                   ? size != size
                   : size > GR_LARGEST_HEAD && gr_is_finite(size);
    }

    GR_INLINE bool can_start_from(const gr_args &, const int64_t *) {
        return true;
    }

    GR_METHOD void add(const gr_args &args, Word x) {
        sum.add(value_of(args, x));
    }

    // Rounding is monotone, so if the two bounds round alike, the sum does.
    GR_METHOD gr_result round(const gr_args &args) const {
        const gr_type type = GENERIC ? args.recipe.result_type : TYPE;
        if (type == GR_FLOAT64) {
            const double upper = sum.head + sum.errors.upper;
            if (sum.head + sum.errors.lower == upper)
                return {gr_bits_of_double(upper), true};
        } else {
            const double lower = add_down(sum.head, sum.errors.lower);
            const double upper = add_up(sum.head, sum.errors.upper);
            // A wider sum that underflows must keep its sign.
            const bool is_signed = !GENERIC || lower == upper || (float)upper != 0;
            if (type == GR_FLOAT32 && (float)lower == (float)upper && is_signed)
                return {gr_bits_of_float((float)upper), true};
            if (GENERIC && lower == upper)
                if (const gr_result near = gr_round_near(type, upper, true); near.proved)
                    return near;
        }
        if (sum.head != sum.head)
            return {gr_nan_bits(type), true};
        const double error_bound = sum.errors.upper - sum.errors.lower;
        return gr_round_real_total(GR_TOTAL, type, {sum.head, sum.errors.upper, error_bound}, 1);
    }
};

struct IntegerPrefix {
    using Word = uint64_t;
    static constexpr bool GENERIC = true;
    uint64_t sum = 0;

    GR_INLINE IntegerPrefix of_carry_in(const gr_args &, const int64_t *carry_in) {
        return {gr_wrapped_sum(carry_in)};
    }

    GR_INLINE IntegerPrefix added(IntegerPrefix a, IntegerPrefix b) {
        return {a.sum + b.sum};
    }

    // An overflow is left to the exact pass, which tells of it.
    GR_METHOD bool is_spoilt_by(const gr_args &args, Word x) const {
        if (!args.recipe.overflow)
            return false;
        const gr_type type = args.recipe.result_type;
        const uint64_t last = (uint64_t)gr_integer_value(args.recipe.x_type, x);
        return (int64_t)gr_overflow_of_add(gr_is_signed_integer(type), sum - last, last, sum) < 0 ||
               (!gr_is_long_integer(type) &&
                !gr_wide_fits(type, gr_wide_of_integer(GR_INT64, sum)));
    }

    GR_INLINE bool can_start_from(const gr_args &args, const int64_t *carry_in) {
        return !args.recipe.overflow || gr_carry_in_fits(&args.recipe, carry_in);
    }

    GR_METHOD void add(const gr_args &args, Word x) {
        sum += (uint64_t)gr_integer_value(args.recipe.x_type, x);
    }

    GR_METHOD gr_result round(const gr_args &) const {
        return {sum, true};
    }
};

struct Part {
    uint32_t line, first, length;
    const int64_t *carry_in; // or NULL
    const char *x;
    char *out;
};

GR_INLINE Part part_of(const gr_args &args, const Team &team) {
    const gr_scan_args &plan = args.scan;
    const uint32_t part = divide(team.number, plan.lines);
    if (part >= plan.parts.count)
        return {};
    const uint32_t line = team.number - part * plan.lines.value;
    const uint32_t first = part * plan.parts.length;
    return {line,
            first,
            least(plan.parts.length, args.slab.reduced.size - first),
            plan.parts.carry_ins
                ? plan.parts.carry_ins + (size_t)team.number * args.recipe.state_words
                : nullptr,
            origin_of(args, GR_VALUES, line) + first * args.slab.reduced.step[0][GR_VALUES],
            origin_of(args, GR_OUT, line) + first * plan.step};
}

// An element that is left out is a zero.
GR_NOINLINE uint64_t element_of(const gr_args &args, const Part &part, uint32_t at) {
    uint64_t x = 0;
    with_word_of_size(args.slab.operand[GR_VALUES].size, [&](auto stored) {
        x = load_element<decltype(stored)>(part.x + at * args.slab.reduced.step[0][GR_VALUES]);
    });
    const bool is_skipped = args.recipe.skips_nan && gr_is_nan(args.recipe.x_type, x);
    return apply_masks<1>(args, part.line, !is_skipped, [&](int) { return part.first + at; }) ? x
                                                                                              : 0;
}

// Each thread takes a range of the part, and gets the exact sum before it from its team.
GR_NOINLINE void sum_exactly(const gr_args &args) {
    const Team team(args.scan.lanes, args.scan.along_rows);
    const Part part = part_of(args, team);
    const uint32_t each = (part.length + args.scan.lanes - 1) / args.scan.lanes;
    const uint32_t begin = least(team.lane * each, part.length);
    const uint32_t end = least(begin + each, part.length);
    gr_exact_prefix prefix;
    gr_begin_exact_prefix(&args.recipe, &prefix, nullptr);
    for (uint32_t at = begin; at < end; at++)
        gr_add_to_prefix(&args.recipe, &prefix, element_of(args, part, at));
    for (int word = 0; word < args.recipe.state_words; word++) {
        int64_t before = part.carry_in ? part.carry_in[word] : 0;
        team.scan(prefix.state[word], before, [](int64_t a, int64_t b) { return a + b; });
        prefix.state[word] = before;
    }
    sync_warp();
    for (uint32_t at = begin; at < end; at++)
        store_element(part.out + at * args.scan.step, args.slab.operand[GR_OUT].size,
                      gr_extend_exactly(&args.recipe, &prefix, element_of(args, part, at)));
    if (args.exact.counter && end > begin)
        atomic_add((int64_t *)args.exact.counter, end - begin);
}

// These are the elements of a round that one thread loads, and the prefixes that it stores.
struct Slots {
    uint32_t first, step, count;
};

template <class Prefix, class Word>
GR_INLINE void load_slots(const gr_args &args, const Part &part, Slots slots,
                          Word (&x)[GR_SCAN_ITEMS]) {
    uint32_t kept = (1U << slots.count) - 1;
    if constexpr (Prefix::GENERIC)
        kept = apply_masks<GR_SCAN_ITEMS>(args, part.line, kept, [&](int i) {
            return part.first + slots.first + i * slots.step;
        });
    const int64_t stride = args.slab.reduced.step[0][GR_VALUES];
    const char *address = part.x + slots.first * stride;
    const int size = Prefix::GENERIC ? args.slab.operand[GR_VALUES].size : sizeof(Word);
    const auto load_all = [&](auto stored) {
        GR_UNROLL
        for (int i = 0; i < GR_SCAN_ITEMS; i++, address += slots.step * stride)
            x[i] = kept >> i & 1 ? (Word)load_element<decltype(stored)>(address) : 0;
    };
    with_word_of_size(size, load_all);
    if (args.recipe.skips_nan) {
        GR_UNROLL
        for (Word &element : x) {
            const double value = gr_real_value(Prefix::GENERIC     ? args.recipe.x_type
                                               : sizeof(Word) == 4 ? GR_FLOAT32
                                                                   : GR_FLOAT64,
                                               element);
            element = value == value ? element : 0;
        }
    }
}

template <class Prefix, class Word>
GR_INLINE void store_slots(const gr_args &args, const Part &part, Slots slots,
                           const Word (&x)[GR_SCAN_ITEMS]) {
    char *address = part.out + slots.first * args.scan.step;
    const int size = Prefix::GENERIC ? args.slab.operand[GR_OUT].size : sizeof(Word);
    with_word_of_size(size, [&](auto stored) {
        using Stored = decltype(stored);
        GR_UNROLL
        for (uint32_t i = 0; i < GR_SCAN_ITEMS; i++, address += slots.step * args.scan.step)
            if (i < slots.count)
                *reinterpret_cast<Stored *>(address) = (Stored)x[i];
    });
}

// Along rows, neighbouring threads load neighbouring elements, and so must trade them. An odd
// number of items puts the threads on different banks.
template <class Word>
GR_INLINE void trade(Word (&x)[GR_SCAN_ITEMS], uint32_t items, Word *to, uint32_t to_step,
                     const Word *from, uint32_t from_step) {
    sync_warp();
    GR_UNROLL
    for (uint32_t i = 0; i < GR_SCAN_ITEMS; i++)
        if (i < items)
            to[i * to_step] = x[i];
    sync_warp();
    GR_UNROLL
    for (uint32_t i = 0; i < GR_SCAN_ITEMS; i++)
        if (i < items)
            x[i] = from[i * from_step];
}

// Returns whether all of the thread's prefixes are proved. With FULL, it has all the items that it
// can.
template <class Prefix, bool FULL>
GR_INLINE bool first_pass(const gr_args &args) {
    using Word = typename Prefix::Word;
    const gr_scan_args &plan = args.scan;
    const Team team(plan.lanes, plan.along_rows);
    const Part part = part_of(args, team);
    const uint32_t items = FULL ? (uint32_t)GR_SCAN_ITEMS : plan.items;
    const bool trades = plan.along_rows && plan.lanes > 1;
    Word *of_team = shared_array<Word>() + (thread_index() - (trades ? team.lane : 0)) * items;
    Word *as_loaded = of_team + team.lane;
    Word *as_added = of_team + team.lane * items;
    Prefix so_far = part.carry_in ? Prefix::of_carry_in(args, part.carry_in) : Prefix{};
    bool proved = !part.carry_in || Prefix::can_start_from(args, part.carry_in);
    for (uint32_t done = 0; !all_in_warp(done >= part.length); done += plan.lanes * items) {
        Slots slots = {done + team.lane * (trades ? 1 : items), trades ? plan.lanes : 1, 0};
        if (slots.first < part.length)
            slots.count = least(items, (part.length - slots.first + slots.step - 1) / slots.step);
        Word x[GR_SCAN_ITEMS];
        load_slots<Prefix>(args, part, slots, x);
        if (plan.ahead != 0 && done + team.lane * items < part.length)
            prefetch(part.x + (done + team.lane * items) * args.slab.reduced.step[0][GR_VALUES] +
                     plan.ahead);
        if (trades)
            trade(x, items, as_loaded, plan.lanes, as_added, 1);
        Prefix running = so_far;
        if (plan.lanes > 1) {
            Prefix total = {};
            GR_UNROLL
            for (uint32_t i = 0; i < GR_SCAN_ITEMS; i++)
                if (i < items)
                    total.add(args, x[i]);
            const auto added = [](Prefix a, Prefix b) { return Prefix::added(a, b); };
            so_far = added(so_far, team.scan(total, running, added));
        }
        GR_UNROLL
        for (uint32_t i = 0; i < GR_SCAN_ITEMS; i++) {
            if (i < items) {
                running.add(args, x[i]);
                const gr_result result = running.round(args);
                proved &= result.proved && !running.is_spoilt_by(args, x[i]);
                x[i] = (Word)result.bits;
            }
        }
        if (plan.lanes == 1)
            so_far = running;
        if (trades)
            trade(x, items, as_added, 1, as_loaded, plan.lanes);
        store_slots<Prefix>(args, part, slots, x);
    }
    return proved;
}

template <class Prefix>
GR_INLINE void scan_part(const gr_args &args) {
    bool proved = !gr_scan_needs_states(&args.recipe);
    if (proved)
        proved = !Prefix::GENERIC && args.scan.items == GR_SCAN_ITEMS
                     ? first_pass<Prefix, true>(args)
                     : first_pass<Prefix, false>(args);
    if (!all_in_warp(proved))
        sum_exactly(args);
}

} // namespace

GR_KERNEL(gr_scan_float32, 3) {
    scan_part<RealPrefix<GR_FLOAT32, uint32_t>>(args);
}

GR_KERNEL(gr_scan_float64, 3) {
    scan_part<RealPrefix<GR_FLOAT64, uint64_t>>(args);
}

GR_KERNEL(gr_scan_any, 2) {
    scan_part<RealPrefix<GR_TYPES, uint64_t>>(args);
}

GR_KERNEL(gr_scan_integers, 3) {
    scan_part<IntegerPrefix>(args);
}
