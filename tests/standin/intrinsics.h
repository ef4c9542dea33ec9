// cuda/device/intrinsics.cuh for the CPU. It is included first, and takes that header's guard.
#ifndef GR_DEVICE_INTRINSICS_CUH
#define GR_DEVICE_INTRINSICS_CUH

#include <fenv.h>

#include "fibers.h"
#include "numeric/enclosure.h"

#define GR_KERNEL_OF(Args, name, blocks) extern "C" void name(const Args &args)
#define GR_KERNEL_WITH(threads, Args, name, blocks) GR_KERNEL_OF(Args, name, blocks)
#define GR_KERNEL(name, blocks) GR_KERNEL_OF(gr_args, name, blocks)
#define GR_METHOD inline
#define GR_SHARED static
#define GR_UNROLL

template <class T>
inline T *shared_array() {
    return reinterpret_cast<T *>(standin_here.shared);
}

inline uint32_t thread_index() {
    return standin_here.thread;
}

inline uint32_t tile_index() {
    return standin_here.tile;
}

inline uint32_t split_index() {
    return standin_here.split;
}

inline uint32_t tile_count() {
    return standin_here.tiles;
}

inline void sync_block() {
    standin_barrier(false);
}

inline bool any_in_block(bool condition) {
    return standin_barrier(condition);
}

inline void fence_device() {}

inline void let_next_kernel_start() {}

inline void wait_for_earlier_kernel() {}

inline void sync_warp() {
    standin_share(0);
}

inline bool all_in_warp(bool condition) {
    const uint32_t *values = standin_share(condition);
    for (int lane = 0; lane < GR_WARP; lane++)
        condition &= values[lane] != 0;
    return condition;
}

inline uint32_t shuffle_xor(uint32_t value, uint32_t lane_mask) {
    return standin_share(value)[thread_index() % GR_WARP ^ lane_mask];
}

inline uint32_t shuffle(uint32_t value, uint32_t lane) {
    return standin_share(value)[lane % GR_WARP];
}

template <class T>
inline T load_shared(const T *address) {
    return *address;
}

inline uint32_t atomic_compare_exchange(uint32_t *address, uint32_t expected, uint32_t value) {
    uint32_t before = *address;
    *address = before == expected ? value : before;
    return before;
}

inline uint32_t atomic_exchange(uint32_t *address, uint32_t value) {
    return atomic_compare_exchange(address, *address, value);
}

inline void atomic_max(uint64_t *address, uint64_t value) {
    *address = value > *address ? value : *address;
}

inline uint32_t atomic_add(uint32_t *address, uint32_t value) {
    return (*address += value) - value;
}

inline void atomic_add(int64_t *address, int64_t value) {
    *address += value;
}

inline double atomic_add(double *address, double value) {
    const double before = *address;
    *address = before + value;
    return before;
}

inline uint64_t atomic_fetch_add(uint64_t *address, uint64_t value) {
    return (*address += value) - value;
}

inline uint32_t atomic_or(uint32_t *address, uint32_t value) {
    uint32_t before = *address;
    *address |= value;
    return before;
}

inline double add_up(double a, double b) {
    gr_pair64 sum = gr_two_sum64(a, b);
    return sum.low > 0 ? nextafter(sum.high, INFINITY) : sum.high;
}

inline double add_down(double a, double b) {
    return -add_up(-a, -b);
}

inline double fma_up(double a, double b, double c) {
    // Through volatiles, so that the compiler keeps it between the changes of mode.
    const volatile double factor = a;
    fesetround(FE_UPWARD);
    const volatile double result = fma(factor, b, c);
    fesetround(FE_TONEAREST);
    return result;
}

inline double fma_down(double a, double b, double c) {
    return -fma_up(-a, b, -c);
}

// A double holds the product of two floats, and rounding twice in one direction is harmless.
inline float fma_up(float a, float b, float c) {
    const double wide = add_up((double)a * b, (double)c);
    const float nearest = (float)wide;
    return nearest < wide ? nextafterf(nearest, INFINITY) : nearest;
}

inline float fma_down(float a, float b, float c) {
    return -fma_up(-a, b, -c);
}

inline float add_up(float a, float b) {
    return fma_up(a, 1.0F, b);
}

inline float add_down(float a, float b) {
    return fma_down(a, 1.0F, b);
}

inline float float_of_half(uint16_t bits) {
    return gr_float_of_half(bits);
}

inline uint16_t half_of_double(double value) {
    return (uint16_t)gr_round_double_to(GR_FLOAT16, value);
}

inline uint16_t bfloat_of_double(double value) {
    return (uint16_t)gr_round_double_to(GR_BFLOAT16, value);
}

inline uint32_t multiply_high(uint32_t a, uint32_t b) {
    return (uint32_t)((uint64_t)a * b >> 32);
}

inline uint32_t count_ones(uint32_t bits) {
    return (uint32_t)__builtin_popcount(bits);
}

template <int BYTES>
inline void load_input(uint32_t *words, const char *address) {
    memset(words, 0, (BYTES + 3) / 4 * 4);
    if ((uintptr_t)address % BYTES != 0)
        standin_fault("a misaligned load");
    else if (!standin_is_allocated(address, BYTES))
        standin_fault("a load outside every allocation");
    else
        memcpy(words, address, BYTES);
}

template <int BYTES>
inline void load_streamed(uint32_t *words, const char *address) {
    load_input<BYTES>(words, address);
}

template <class Word>
inline Word load_once(const char *address) {
    uint32_t words[2] = {};
    load_input<sizeof(Word)>(words, address);
    return (Word)((uint64_t)words[1] << 32 | words[0]);
}

inline uint32_t not_hoisted(uint32_t value) {
    return value;
}

inline void prefetch(const char *) {}

inline int64_t load_fresh(const int64_t *address) {
    return *address;
}

#endif
