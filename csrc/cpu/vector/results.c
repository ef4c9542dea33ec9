// Cuts the words of rounded lanes to the width of their results, and marks those that are proved.
#include "cpu/vector/results.h"

#define CUT_TO(Word)                                                                               \
    GR_SIMD                                                                                        \
    for (int i = 0; i < count; i++)                                                                \
        ((Word *)results)[i] = (Word)words[i];

int GR_FOR_ISA(gr_store_integers)(const gr_rounding *wanted, const uint64_t *words) {
    const int count = wanted->count;
    void *results = wanted->results;
    // NOLINTBEGIN(bugprone-branch-clone): the types differ
    switch (gr_type_size(wanted->recipe->result_type)) {
    case 1: CUT_TO(uint8_t) break;
    case 2: CUT_TO(uint16_t) break;
    case 4: CUT_TO(uint32_t) break;
    default: CUT_TO(uint64_t) break;
    }
    // NOLINTEND(bugprone-branch-clone)
    return count;
}

int GR_FOR_ISA(gr_store_reals)(const gr_rounding *wanted) {
    const uint64_t *words = gr_result_words(wanted);
    const int count = GR_FOR_ISA(gr_store_integers)(wanted, words);
    int64_t unproved = 0;
    for (int i = 0; i < count; i++)
        unproved += words[i] == GR_UNPROVED_WORD;
    uint8_t *proved = wanted->proved;
    if (unproved != 0) {
        GR_SIMD
        for (int i = 0; i < count; i++)
            proved[i] = words[i] != GR_UNPROVED_WORD;
    }
    return count - (int)unproved;
}
