// Writes and reads a state as bytes, in the format of docs/streaming.md.
#pragma once

#include "reducers/state.h"

enum { GR_MOST_SAVED_BYTES = 8 + 4 * GR_MOST_WORDS };

// Returns the end of what it wrote.
uint8_t *gr_save_state(const gr_recipe *recipe, const int64_t *state, uint8_t *to);

// Merges the saved state at `from` into `state`, and returns its end. The bytes may be anything:
// NULL, with `state` as it was, means that they are no state of at most `most_count` elements.
const uint8_t *gr_merge_saved_state(const gr_recipe *recipe, int64_t *state, const uint8_t *from,
                                    const uint8_t *end, int64_t most_count);
