// The part of CUDA C that kernels use, for a host compiler. It includes no header, so that it compiles fast.
// runtime.cpp defines the emulated_ functions.

#define __global__
#define __device__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// The runtime swaps this section's contents as it goes from block to block.
#define __shared__ static __attribute__((section("emulated_shared")))
#define memcpy __builtin_memcpy

typedef unsigned int U32;
typedef unsigned long long U64;

struct alignas(8) uint2 { U32 x, y; };
struct alignas(16) uint4 { U32 x, y, z, w; };
static struct { U32 x; } threadIdx, blockIdx, gridDim;

extern "C" {
void emulated_pause(bool always);
void emulated_barrier();
U64 emulated_exchange(U32 mask, U64 value, U32 from);
U32 emulated_ballot(U32 mask, bool vote);
U32 emulated_active_lanes();
extern char __start_emulated_shared[] __attribute__((weak, visibility("hidden")));
extern char __stop_emulated_shared[] __attribute__((weak, visibility("hidden")));
}

#define __syncthreads emulated_barrier
#define __ballot_sync emulated_ballot
#define __activemask emulated_active_lanes
#define __syncwarp() emulated_exchange(~0u, 0, 0)
#define __popc __builtin_popcount
#define __popcll __builtin_popcountll
#define __clz __builtin_clz
#define __ffs __builtin_ffs
#define __ffsll __builtin_ffsll
#define floor __builtin_floor
#define ceil __builtin_ceil
#define trunc __builtin_trunc
#define sqrt __builtin_sqrt
#define cbrt __builtin_cbrt
#define exp __builtin_exp
#define log __builtin_log
#define log2 __builtin_log2
#define log10 __builtin_log10
#define sin __builtin_sin
#define cos __builtin_cos
#define tan __builtin_tan
#define asin __builtin_asin
#define acos __builtin_acos
#define atan __builtin_atan
#define sinh __builtin_sinh
#define cosh __builtin_cosh
#define tanh __builtin_tanh
#define pow __builtin_pow
#define atan2 __builtin_atan2
#define fabs __builtin_fabs
#define fabsf __builtin_fabsf
#define fma __builtin_fma
#define fmod __builtin_fmod
#define fmodf __builtin_fmodf
#define rint __builtin_rint
#define rintf __builtin_rintf
#define round __builtin_round
#define roundf __builtin_roundf

inline U32 __umulhi(U32 a, U32 b) { return (U64)a * b >> 32; }
inline U64 __umul64hi(U64 a, U64 b) { return (unsigned __int128)a * b >> 64; }
inline U32 __float_as_uint(float value) { return __builtin_bit_cast(U32, value); }
inline float __uint_as_float(U32 bits) { return __builtin_bit_cast(float, bits); }
inline long long __double_as_longlong(double value) { return __builtin_bit_cast(long long, value); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }

template <typename T> T __shfl_sync(U32 mask, T value, U32 from) {
  U64 bits = 0;
  memcpy(&bits, &value, sizeof value);
  bits = emulated_exchange(mask, bits, from % 32);
  memcpy(&value, &bits, sizeof value);
  return value;
}

template <typename T> T __shfl_up_sync(U32 mask, T value, U32 distance) {
  U32 lane = threadIdx.x % 32;
  return __shfl_sync(mask, value, lane < distance ? lane : lane - distance);
}

// Other threads may run just before and just after an atomic, which is where races show.
#define EMULATED_ATOMIC(T, name, params, result) \
  inline T name params {                         \
    emulated_pause(false);                       \
    T old = *address;                            \
    *address = result;                           \
    emulated_pause(false);                       \
    return old;                                  \
  }
#define EMULATED_WORD(T)                                                                    \
  EMULATED_ATOMIC(T, atomicAdd, (T* address, T value), old + value)                         \
  EMULATED_ATOMIC(T, atomicMax, (T* address, T value), old < value ? value : old)           \
  EMULATED_ATOMIC(T, atomicOr, (T* address, T value), old | value)                          \
  EMULATED_ATOMIC(T, atomicExch, (T* address, T value), value)                              \
  EMULATED_ATOMIC(T, atomicCAS, (T* address, T expected, T value), old == expected ? value : old) \
  inline T load_relaxed(const T* address) {                                                 \
    emulated_pause(true);                                                                   \
    T value = *address;                                                                     \
    emulated_pause(false);                                                                  \
    return value;                                                                           \
  }                                                                                         \
  inline T load_cached(const T* address) { return load_relaxed(address); }                  \
  inline T load_acquire(const T* address) { return load_relaxed(address); }
EMULATED_WORD(U32)
EMULATED_WORD(U64)
EMULATED_ATOMIC(double, atomicAdd, (double* address, double value), old + value)
inline U32 poll_word(const U32* address) { return load_relaxed(address); }
inline void device_fence() {}
#define reduce_add atomicAdd
#define reduce_max atomicMax
#define reduce_or atomicOr

// A launch's word, which converts to the type of the parameter that it is passed for.
struct Argument {
  const U64* word;
  template <typename T> operator T() const { return *(const T*)word; }
};

// As in runtime.cpp.
struct EmulatedKernel {
  void (*entry)(const U64* words);
  U32 *thread, *block, *blocks;
  char *shared, *shared_end;
  int is_running;
};

#define EMULATED_ENTRY(...)                                                                        \
  static void emulatedEntry(const U64* words) { __VA_ARGS__; }                                     \
  __attribute__((visibility("default"))) EmulatedKernel emulatedKernel = {                         \
      emulatedEntry, &threadIdx.x, &blockIdx.x, &gridDim.x, __start_emulated_shared, __stop_emulated_shared, 0};
