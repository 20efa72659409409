// Programs that wrap Tracy's classes mark their own functions with these.
#ifndef tracy_force_inline
#if defined(__GNUC__)
#define tracy_force_inline inline __attribute__((always_inline))
#define tracy_no_inline __attribute__((noinline))
#elif defined(_MSC_VER)
#define tracy_force_inline __forceinline
#define tracy_no_inline __declspec(noinline)
#else
#define tracy_force_inline inline
#define tracy_no_inline
#endif
#endif
