// Memory operations that CUDA C cannot express without a header. A build for the host supplies its own.
// The compiler nearly always knows an address's space, and then __isGlobal costs nothing.

// load_cached: reads through the multiprocessor's cache, so it may miss other blocks' writes.
#ifdef __CUDACC__
template <typename T> __device__ __forceinline__ T load_cached(const T* address) {
  return __isGlobal(address) ? __ldca(address) : *(const volatile T*)address;
}
#endif

// load_relaxed: reads past the multiprocessor's cache, so it sees other blocks' writes.
#ifdef __CUDACC__
__device__ __forceinline__ u32 load_relaxed(const u32* address) {
  u32 value;
  if (!__isGlobal(address)) asm volatile("ld.relaxed.gpu.u32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
  else asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];"
                    : "=r"(value) : "l"(__cvta_generic_to_global(address)) : "memory");
  return value;
}
__device__ __forceinline__ u64 load_relaxed(const u64* address) {
  u64 value;
  if (!__isGlobal(address)) asm volatile("ld.relaxed.gpu.u64 %0, [%1];" : "=l"(value) : "l"(address) : "memory");
  else asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];"
                    : "=l"(value) : "l"(__cvta_generic_to_global(address)) : "memory");
  return value;
}
#endif

// poll_word: reads a flag without keeping it in the multiprocessor's cache. The compiler takes a loop with a relaxed
// load for one that waits on other lanes, and stops bringing the warp together after it, which is many times slower.
#ifdef __CUDACC__
__device__ __forceinline__ u32 poll_word(const u32* address) {
  u32 value;
  asm volatile("ld.global.L1::no_allocate.u32 %0, [%1];" : "=r"(value) : "l"(__cvta_generic_to_global(address)));
  return value;
}
#endif

// load_acquire: later loads see what the writer of this value wrote before it.
#ifdef __CUDACC__
__device__ __forceinline__ u32 load_acquire(const u32* address) {
  u32 value;
  if (!__isGlobal(address)) asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
  else asm volatile("ld.acquire.gpu.global.u32 %0, [%1];"
                    : "=r"(value) : "l"(__cvta_generic_to_global(address)) : "memory");
  return value;
}
__device__ __forceinline__ u64 load_acquire(const u64* address) {
  u64 value;
  if (!__isGlobal(address)) asm volatile("ld.acquire.gpu.u64 %0, [%1];" : "=l"(value) : "l"(address) : "memory");
  else asm volatile("ld.acquire.gpu.global.u64 %0, [%1];"
                    : "=l"(value) : "l"(__cvta_generic_to_global(address)) : "memory");
  return value;
}
#endif

// device_fence: orders earlier writes before later atomics. __threadfence() promises more, and costs more.
#ifdef __CUDACC__
__device__ __forceinline__ void device_fence() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }
#endif

// reduce_add: an atomicAdd that no thread waits for.
#ifdef __CUDACC__
__device__ __forceinline__ void reduce_add(u32* address, u32 value) {
  if (!__isGlobal(address)) atomicAdd(address, value);
  else asm volatile("red.global.add.u32 [%0], %1;"
                    :: "l"(__cvta_generic_to_global(address)), "r"(value) : "memory");
}
__device__ __forceinline__ void reduce_add(u64* address, u64 value) {
  if (!__isGlobal(address)) atomicAdd(address, value);
  else asm volatile("red.global.add.u64 [%0], %1;"
                    :: "l"(__cvta_generic_to_global(address)), "l"(value) : "memory");
}
__device__ __forceinline__ void reduce_add(f64* address, f64 value) {
  if (!__isGlobal(address)) atomicAdd(address, value);
  else asm volatile("red.global.add.f64 [%0], %1;"
                    :: "l"(__cvta_generic_to_global(address)), "d"(value) : "memory");
}
#endif

// reduce_max: an atomicMax that no thread waits for.
#ifdef __CUDACC__
__device__ __forceinline__ void reduce_max(u32* address, u32 value) {
  if (!__isGlobal(address)) atomicMax(address, value);
  else asm volatile("red.global.max.u32 [%0], %1;"
                    :: "l"(__cvta_generic_to_global(address)), "r"(value) : "memory");
}
__device__ __forceinline__ void reduce_max(u64* address, u64 value) {
  if (!__isGlobal(address)) atomicMax(address, value);
  else asm volatile("red.global.max.u64 [%0], %1;"
                    :: "l"(__cvta_generic_to_global(address)), "l"(value) : "memory");
}
#endif

// reduce_or: an atomicOr that no thread waits for.
#ifdef __CUDACC__
__device__ __forceinline__ void reduce_or(u32* address, u32 value) {
  if (!__isGlobal(address)) atomicOr(address, value);
  else asm volatile("red.global.or.b32 [%0], %1;"
                    :: "l"(__cvta_generic_to_global(address)), "r"(value) : "memory");
}
__device__ __forceinline__ void reduce_or(u64* address, u64 value) {
  if (!__isGlobal(address)) atomicOr(address, value);
  else asm volatile("red.global.or.b64 [%0], %1;"
                    :: "l"(__cvta_generic_to_global(address)), "l"(value) : "memory");
}
#endif
