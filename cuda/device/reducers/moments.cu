// These kernels sum elements and their squared distances from a shift.
#include "device/reducers/in_float32.cuh"
#include "device/reducers/moments.cuh"

template <class Word>
using IntegerMoments = Moments<Integers<Word>>;

GR_REAL_KERNELS(moments, Moments)
GR_KERNELS_IN_FLOAT32(moments, MomentsInFloat32)
GR_WIDTH_KERNELS(moments, IntegerMoments)
GR_ELEMENT_KERNELS(moments_any, Moments<AnyValues>)
