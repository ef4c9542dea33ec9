// NVRTC has no headers of the C library. This one stands for all that ours include.
#ifndef GR_C_LIBRARY_CUH
#define GR_C_LIBRARY_CUH

using int8_t = signed char;
using uint8_t = unsigned char;
using int16_t = short;
using uint16_t = unsigned short;
using int32_t = int;
using uint32_t = unsigned;
using int64_t = long;
using uint64_t = unsigned long;
using intptr_t = long;
using uintptr_t = unsigned long;

#define INT32_MAX 0x7FFFFFFF
#define INT32_MIN (-INT32_MAX - 1)
#define UINT32_MAX 0xFFFFFFFFU
#define INT64_MAX 0x7FFFFFFFFFFFFFFFL
#define INT64_MIN (-INT64_MAX - 1)
#define UINT64_MAX 0xFFFFFFFFFFFFFFFFUL
#define UINT64_C(value) value##UL
#define offsetof(type, member) __builtin_offsetof(type, member)
#define INFINITY __int_as_float(0x7F800000)
#define NAN __int_as_float(0x7FC00000)

#endif
