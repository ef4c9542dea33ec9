// Writes the CUDA source of a compiled kernel, from its key.
#pragma once

#include "form.h"
#include "plan/job.h"

#define GR_COMPILED_NAME "gr_compiled"

// A key is all that a compiled kernel depends on. Keys are compared as bytes, up to their last
// word.
typedef struct {
    int32_t ordinal, architecture;
    gr_form form;
    int32_t start[GR_MOST_INPUTS + 1]; // as in gr_term_sources
    int32_t missing; // a bit for each operand that marks the elements that do not count
    uint32_t word[GR_PROGRAM_WORDS]; // with zeros for the constants
} gr_kernel_key;

static inline size_t gr_key_bytes(const gr_kernel_key *key) {
    return offsetof(gr_kernel_key, word) + (size_t)key->start[GR_MOST_INPUTS] * sizeof *key->word;
}

// Copies the programs to the key, and returns about how many machine instructions a term takes.
int gr_copy_programs(const gr_job *slab, const gr_term_sources *terms, const uint32_t *word,
                     gr_kernel_key *key);

// Whether some instruction has a form in device/compiled/quick.cuh.
bool gr_has_quick_forms(const gr_kernel_key *key);

// Returns text that the caller frees, or NULL if there is no memory for it.
char *gr_generate_source(const gr_kernel_key *key);
