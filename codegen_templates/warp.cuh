// Operations across the 32 lanes of a warp.

// warp_shuffle: the value that lane `from` holds. All lanes call it together.
template <typename T> __device__ __forceinline__ T warp_shuffle(T value, u32 from) {
  return __shfl_sync(0xffffffffu, value, from);
}

// warp_ballot: a bit for each lane, set if its vote is true. All lanes call it together.
__device__ __forceinline__ u32 warp_ballot(bool vote) { return __ballot_sync(0xffffffffu, vote); }

// warp_prefix_sum: the sum over the lanes up to and including this one. All lanes call it together.
__device__ __forceinline__ u32 warp_prefix_sum(u32 value) {
  #pragma unroll
  for (u32 distance = 1; distance < 32; distance *= 2) {
    u32 earlier = __shfl_up_sync(0xffffffffu, value, distance);
    if (threadIdx.x % 32 >= distance) value += earlier;
  }
  return value;
}

// warp_increment: adds one and yields the old value. Lanes that call it together share one atomic.
__device__ __forceinline__ u64 warp_increment(u64* counter) {
  u32 callers = __activemask();
  u32 rank = __popc(callers & ((1u << threadIdx.x % 32) - 1));
  u64 first = 0;
  if (rank == 0) first = atomicAdd(counter, (u64)__popc(callers));
  return __shfl_sync(callers, first, __ffs(callers) - 1) + rank;
}
