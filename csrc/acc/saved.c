#include "acc/saved.h"

#include "plan/copy.h"

enum { FLAGS = GR_FIRST_LIMB - GR_NAN_WORD, SUM_HEADER = 3, LIMB = 4, WORD = 8 };

// Whether the limb above `below` only extends its sign.
static bool is_implied(int64_t limb, int64_t below) {
    return (int32_t)limb == (int32_t)below >> 31;
}

static uint8_t *save_sum(const int64_t *words, int count, uint8_t *to) {
    const int64_t *limbs = words + GR_FIRST_LIMB;
    int first = 0;
    int end = count - GR_FIRST_LIMB;
    while (first < end && limbs[first] == 0)
        first++;
    while (end > first + 1 && is_implied(limbs[end - 1], limbs[end - 2]))
        end--;
    to[0] = 0;
    for (int flag = 0; flag < FLAGS; flag++)
        to[0] |= (words[GR_NAN_WORD + flag] != 0) << flag;
    to[1] = (uint8_t)(first < end ? first : 0);
    to[2] = (uint8_t)(end - first);
    to += SUM_HEADER;
    for (int i = first; i < end; i++, to += LIMB)
        gr_store_bits((char *)to, LIMB, (uint64_t)limbs[i]);
    return to;
}

uint8_t *gr_save_state(const gr_recipe *recipe, const int64_t *state, uint8_t *to) {
    gr_store_bits((char *)to, WORD, (uint64_t)state[0]);
    to += WORD;
    if (gr_selects(recipe)) {
        gr_store_bits((char *)to, WORD, (uint64_t)state[1]);
        return to + WORD;
    }
    int64_t carried[GR_MOST_WORDS];
    memset(carried, 0, (size_t)gr_state_words(recipe) * WORD);
    gr_state_merge(recipe, carried, state);
    const gr_sum_layout second = gr_second_sum(recipe);
    to = save_sum(carried, second.start, to);
    return second.words == 0 ? to : save_sum(carried + second.start, second.words, to);
}

static const uint8_t *read_sum(int64_t *words, int count, const uint8_t *from, const uint8_t *end) {
    if (end - from < SUM_HEADER || from[0] >> FLAGS != 0 ||
        from[1] + from[2] > count - GR_FIRST_LIMB || (end - from - SUM_HEADER) / LIMB < from[2])
        return NULL;
    for (int flag = 0; flag < FLAGS; flag++)
        words[GR_NAN_WORD + flag] = from[0] >> flag & 1;
    int64_t *limbs = words + GR_FIRST_LIMB + from[1];
    const int length = from[2];
    from += SUM_HEADER;
    for (int i = 0; i < length; i++, from += LIMB)
        limbs[i] = gr_integer_value(i + 1 < length ? GR_UINT32 : GR_INT32,
                                    gr_load_bits((const char *)from, LIMB));
    return from;
}

const uint8_t *gr_merge_saved_state(const gr_recipe *recipe, int64_t *state, const uint8_t *from,
                                    const uint8_t *end, int64_t most_count) {
    const int whole_words = gr_selects(recipe) ? 2 : 1;
    if ((end - from) / WORD < whole_words)
        return NULL;
    int64_t read[GR_MOST_WORDS];
    memset(read, 0, (size_t)gr_state_words(recipe) * WORD);
    for (int i = 0; i < whole_words; i++, from += WORD)
        read[i] = (int64_t)gr_load_bits((const char *)from, WORD);
    if (!gr_selects(recipe)) {
        const gr_sum_layout second = gr_second_sum(recipe);
        if (read[GR_COUNT_WORD] < 0 || read[GR_COUNT_WORD] > most_count)
            return NULL;
        from = read_sum(read, second.start, from, end);
        if (from && second.words != 0)
            from = read_sum(read + second.start, second.words, from, end);
    }
    if (from)
        gr_state_merge(recipe, state, read);
    return from;
}
