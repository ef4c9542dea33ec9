// These kernels sum elements and their squared distances from a shift.
#include "device/acc/moments.cuh"

template <class Word>
using IntegerMoments = Moments<Integers<Word>>;

GR_REAL_KERNELS(moments, Moments)
GR_WIDTH_KERNELS(moments, IntegerMoments)
GR_ELEMENT_KERNELS(moments_any, Moments<AnyValues>)
