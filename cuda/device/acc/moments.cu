// These kernels sum elements and their squared distances from a shift.
#include "device/acc/in_float32.cuh"
#include "device/acc/moments.cuh"

template <class... Others>
using MomentKinds = RealKinds<Moments, Moments<Integers<uint64_t>>, Moments<Integers<uint32_t>>,
                              Moments<Integers<uint16_t>>, Moments<Integers<uint8_t>>, Others...>;

GR_PACK_KERNELS(moments, MomentKinds<>)
GR_ELEMENT_KERNELS(moments, MomentKinds<Moments<AnyValues>>)
GR_KERNELS_IN_FLOAT32(moments, MomentsInFloat32)
