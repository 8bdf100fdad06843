// Memory operations that CUDA C cannot express without a header. A build for the host supplies its own.

// load_relaxed: reads past the multiprocessor's cache, so it sees other blocks' writes.
#ifdef __CUDACC__
__device__ __forceinline__ u32 load_relaxed(const u32* address) {
  u32 value;
  asm volatile("ld.relaxed.gpu.u32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
  return value;
}
__device__ __forceinline__ u64 load_relaxed(const u64* address) {
  u64 value;
  asm volatile("ld.relaxed.gpu.u64 %0, [%1];" : "=l"(value) : "l"(address) : "memory");
  return value;
}
#endif

// load_acquire: later loads see what the writer of this value wrote before it.
#ifdef __CUDACC__
__device__ __forceinline__ u32 load_acquire(const u32* address) {
  u32 value;
  asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
  return value;
}
__device__ __forceinline__ u64 load_acquire(const u64* address) {
  u64 value;
  asm volatile("ld.acquire.gpu.u64 %0, [%1];" : "=l"(value) : "l"(address) : "memory");
  return value;
}
#endif

// device_fence: orders earlier writes before later atomics. __threadfence() promises more, and costs more.
#ifdef __CUDACC__
__device__ __forceinline__ void device_fence() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }
#endif
