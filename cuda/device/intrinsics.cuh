// This is all that the kernels take from CUDA. The tests replace this one header to run the kernels
// on a CPU.
#ifndef GR_DEVICE_INTRINSICS_CUH
#define GR_DEVICE_INTRINSICS_CUH

#include "kernel_args.h"

// `blocks` must fit on one multiprocessor, which caps the kernel's registers.
#define GR_KERNEL_WITH(threads, Args, name, blocks)                                                \
    extern "C" __global__ void __launch_bounds__(threads, blocks)                                  \
        name(const __grid_constant__ Args args)
#define GR_KERNEL_OF(Args, name, blocks) GR_KERNEL_WITH(GR_BLOCK, Args, name, blocks)
#define GR_KERNEL(name, blocks) GR_KERNEL_OF(gr_args, name, blocks)
#define GR_METHOD __device__ __forceinline__
#define GR_SHARED __shared__
#define GR_UNROLL _Pragma("unroll")

// The block's dynamic shared memory.
template <class T>
GR_INLINE T *shared_array() {
    extern __shared__ uint4 dynamic_shared[];
    return reinterpret_cast<T *>(dynamic_shared);
}

GR_INLINE uint32_t thread_index() {
    return threadIdx.x;
}

// The grid is tiles of outputs by splits of their elements.
GR_INLINE uint32_t tile_index() {
    return blockIdx.x;
}

GR_INLINE uint32_t split_index() {
    return blockIdx.y;
}

GR_INLINE uint32_t tile_count() {
    return gridDim.x;
}

GR_INLINE void sync_block() {
    __syncthreads();
}

// This is a barrier too.
GR_INLINE bool any_in_block(bool condition) {
    return __syncthreads_or(condition) != 0;
}

// Orders this thread's earlier writes before its later ones, as other blocks see them.
GR_INLINE void fence_device() {
    __threadfence();
}

// From sm_90 on, a kernel may be launched while the one before it still runs. It must then wait
// before it reads that kernel's writes.
GR_INLINE void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

GR_INLINE void wait_for_earlier_kernel() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Every lane of the warp must call these four.
GR_INLINE void sync_warp() {
    __syncwarp();
}

GR_INLINE bool all_in_warp(bool condition) {
    return __all_sync(0xFFFFFFFF, condition) != 0;
}

GR_INLINE uint32_t shuffle_xor(uint32_t value, uint32_t lane_mask) {
    return __shfl_xor_sync(0xFFFFFFFF, value, (int)lane_mask);
}

// Returns the value of the lane `lane` modulo the warp's size.
GR_INLINE uint32_t shuffle(uint32_t value, uint32_t lane) {
    return __shfl_sync(0xFFFFFFFF, value, (int)lane);
}

// Reads a word that other threads change with atomics.
template <class T>
GR_INLINE T load_shared(const T *address) {
    return *const_cast<const volatile T *>(address);
}

GR_INLINE uint32_t atomic_compare_exchange(uint32_t *address, uint32_t expected, uint32_t value) {
    return atomicCAS(address, expected, value);
}

GR_INLINE uint32_t atomic_exchange(uint32_t *address, uint32_t value) {
    return atomicExch(address, value);
}

GR_INLINE void atomic_max(uint64_t *address, uint64_t value) {
    atomicMax(reinterpret_cast<unsigned long long *>(address), (unsigned long long)value);
}

GR_INLINE uint32_t atomic_add(uint32_t *address, uint32_t value) {
    return atomicAdd(address, value);
}

GR_INLINE void atomic_add(int64_t *address, int64_t value) {
    atomicAdd(reinterpret_cast<unsigned long long *>(address), (unsigned long long)value);
}

GR_INLINE double atomic_add(double *address, double value) {
    return atomicAdd(address, value);
}

GR_INLINE uint64_t atomic_fetch_add(uint64_t *address, uint64_t value) {
    return atomicAdd(reinterpret_cast<unsigned long long *>(address), (unsigned long long)value);
}

GR_INLINE uint32_t atomic_or(uint32_t *address, uint32_t value) {
    return atomicOr(address, value);
}

GR_INLINE double add_down(double a, double b) {
    return __dadd_rd(a, b);
}

GR_INLINE double add_up(double a, double b) {
    return __dadd_ru(a, b);
}

GR_INLINE double fma_down(double a, double b, double c) {
    return __fma_rd(a, b, c);
}

GR_INLINE double fma_up(double a, double b, double c) {
    return __fma_ru(a, b, c);
}

GR_INLINE float add_down(float a, float b) {
    return __fadd_rd(a, b);
}

GR_INLINE float add_up(float a, float b) {
    return __fadd_ru(a, b);
}

GR_INLINE float fma_down(float a, float b, float c) {
    return __fmaf_rd(a, b, c);
}

GR_INLINE float fma_up(float a, float b, float c) {
    return __fmaf_ru(a, b, c);
}

GR_INLINE float float_of_half(uint16_t bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

// These two round to nearest, once.
GR_INLINE uint16_t half_of_double(double value) {
    uint16_t bits;
    asm("cvt.rn.f16.f64 %0, %1;" : "=h"(bits) : "d"(value));
    return bits;
}

GR_INLINE uint16_t bfloat_of_double(double value) {
#if __CUDA_ARCH__ >= 900
    uint16_t bits;
    asm("cvt.rn.bf16.f64 %0, %1;" : "=h"(bits) : "d"(value));
    return bits;
#else
    // A float that is rounded to odd can safely be rounded again.
    const float cut = __double2float_rz(value);
    const uint32_t odd = __float_as_uint(cut) | (uint32_t)(cut != value);
    return value != value ? 0x7FFF : (uint16_t)((odd + 0x7FFF + (odd >> 16 & 1)) >> 16);
#endif
}

GR_INLINE uint32_t multiply_high(uint32_t a, uint32_t b) {
    return __umulhi(a, b);
}

GR_INLINE uint32_t count_ones(uint32_t bits) {
    return __popc(bits);
}

// Makes one aligned load, zero-extended into `words`. Nothing may write to that memory
// during the kernel.
template <int BYTES>
GR_INLINE void load_input(uint32_t *words, const char *address) {
    if constexpr (BYTES == 16) {
        uint4 loaded = __ldg(reinterpret_cast<const uint4 *>(address));
        words[0] = loaded.x, words[1] = loaded.y, words[2] = loaded.z, words[3] = loaded.w;
    } else if constexpr (BYTES == 8) {
        uint2 loaded = __ldg(reinterpret_cast<const uint2 *>(address));
        words[0] = loaded.x, words[1] = loaded.y;
    } else if constexpr (BYTES == 4) {
        words[0] = __ldg(reinterpret_cast<const uint32_t *>(address));
    } else if constexpr (BYTES == 2) {
        words[0] = __ldg(reinterpret_cast<const uint16_t *>(address));
    } else {
        words[0] = __ldg(reinterpret_cast<const uint8_t *>(address));
    }
}

// The same, for a pack narrower than 16 bytes in a dense stream. It brings the whole cache line
// from memory at once: warps that straddle lines would otherwise fetch each in two parts.
template <int BYTES>
GR_INLINE void load_streamed(uint32_t *words, const char *address) {
#if __CUDA_ARCH__ >= 800
    if constexpr (BYTES == 8)
        asm volatile("ld.global.nc.L2::128B.v2.u32 {%0, %1}, [%2];"
                     : "=r"(words[0]), "=r"(words[1])
                     : "l"(address));
    else if constexpr (BYTES == 4)
        asm volatile("ld.global.nc.L2::128B.u32 %0, [%1];" : "=r"(words[0]) : "l"(address));
    else
#endif
        load_input<BYTES>(words, address);
}

// Loads an element that is not needed again, so that it pushes nothing else out of the cache.
template <class Word>
GR_INLINE Word load_once(const char *address) {
    if constexpr (sizeof(Word) == 8)
        return __ldcs(reinterpret_cast<const unsigned long long *>(address));
    else
        return __ldcs(reinterpret_cast<const Word *>(address));
}

// Returns its argument, but what is computed from that stays where it is written. Taken out of a
// loop, it would fill the registers.
GR_INLINE uint32_t not_hoisted(uint32_t value) {
    asm volatile("" : "+r"(value));
    return value;
}

// This is a hint, which may name any address.
GR_INLINE void prefetch(const char *address) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// Reads past this multiprocessor's cache, to see what other blocks have added.
GR_INLINE int64_t load_fresh(const int64_t *address) {
    return __ldcg(reinterpret_cast<const long long *>(address));
}

#endif
