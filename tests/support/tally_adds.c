// A user's loop of exact adds, for each type of value. It is a kernel under nvcc and NVRTC.
#include <gpureduce/tally.h>

#ifdef __CUDACC__
#define ENTRY extern "C" __global__ void
#define BLOCK_THREADS (blockDim.x * blockDim.y * blockDim.z)
#define FIRST                                                                                      \
    (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z) +                         \
     BLOCK_THREADS * blockIdx.x)
#define STEP (BLOCK_THREADS * gridDim.x)
#elif defined(__cplusplus)
#define ENTRY extern "C" void
#else
#define ENTRY void
#endif

#ifndef __CUDACC__
#define FIRST 0
#define STEP 1
#endif

// Each value is added `times` times. Threads diverge, since their values differ in kind.
#define ADDS(name, Value)                                                                          \
    ENTRY add_##name(int64_t *cells, const int64_t *index, const Value *value, int64_t count,      \
                     int64_t times) {                                                              \
        for (int64_t i = FIRST; i < count * times; i += STEP)                                      \
            gr_atomic_add(cells, index[i % count], value[i % count]);                              \
    }

ADDS(float32, float)
ADDS(float64, double)
ADDS(int8, signed char)
ADDS(int64, long long)
ADDS(uint64, unsigned long long)
