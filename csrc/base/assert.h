// GR_ASSERT checks what the code takes for granted. It acts only in test builds, which define
// GR_CHECKED, so a released library never aborts.
#pragma once

#ifdef GR_CHECKED
#undef NDEBUG
#include <assert.h>
#define GR_ASSERT(condition) assert(condition)
#else
#define GR_ASSERT(condition) ((void)0)
#endif
