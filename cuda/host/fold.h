// Folding takes several rows of a dense matrix as one, so that it can be read in packs although its
// width is not a multiple of a pack. The copies of a column then merge as partials do.
#pragma once

#include "kernel_args.h"
#include "plan/job.h"

// Returns how many rows are taken as one; 1 means no folding.
int gr_fold_of(const gr_job *slab);

// Turns two copies of the slab into the folded matrix and the rows left over. Both must end in
// partial totals.
void gr_fold_slab(const gr_job *slab, int fold, gr_job *body, gr_job *rest);

// Tells the body's kernel that each copy of a column lies one row further on than the last.
void gr_describe_fold(const gr_job *slab, gr_args *body);
