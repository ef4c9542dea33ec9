// Saves states as bytes, and merges them back. A sum is carried before it is saved, and loses the
// limbs at either end that are zeros or only extend its sign.
#include "reducers/saved.h"

#include "base/bytes.h"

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

// The words that are saved as they are: the count, or all of a state that has no sums.
static int plain_words(const gr_recipe *recipe) {
    return recipe->traits.sums == 0 ? recipe->state_words : 1;
}

uint8_t *gr_save_state(const gr_recipe *recipe, const int64_t *state, uint8_t *to) {
    int64_t carried[GR_MOST_WORDS];
    memset(carried, 0, (size_t)recipe->state_words * WORD);
    gr_merge_state(recipe, carried, state);
    for (int i = 0; i < plain_words(recipe); i++, to += WORD)
        gr_store_bits((char *)to, WORD, (uint64_t)carried[i]);
    for (int i = 0; i < recipe->traits.sums; i++)
        to = save_sum(carried + recipe->sum[i].start, recipe->sum[i].words, to);
    return to;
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
    if ((end - from) / WORD < plain_words(recipe))
        return NULL;
    int64_t read[GR_MOST_WORDS];
    memset(read, 0, (size_t)recipe->state_words * WORD);
    for (int i = 0; i < plain_words(recipe); i++, from += WORD)
        read[i] = (int64_t)gr_load_bits((const char *)from, WORD);
    if (recipe->traits.sums > 0 && (read[GR_COUNT_WORD] < 0 || read[GR_COUNT_WORD] > most_count))
        return NULL;
    for (int i = 0; from && i < recipe->traits.sums; i++)
        from = read_sum(read + recipe->sum[i].start, recipe->sum[i].words, from, end);
    if (from)
        gr_merge_state(recipe, state, read);
    return from;
}
