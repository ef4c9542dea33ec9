// These kernels count the pairs of elements that satisfy a comparison.
#include "device/reducers/count.cuh"

template <class Word>
using IntegerCount = Count<Integers<Word>>;

GR_REAL_KERNELS(count, Count)
GR_WIDTH_KERNELS(count, IntegerCount)
GR_ELEMENT_KERNELS(count_any, Count<AnyValues>)
