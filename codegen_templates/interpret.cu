// Interprets the bytecode of any kernel. emit/bytecode/cuda.rs fills in the two switches from the instruction set.
//
// Each thread has its own position in the code. A warp runs the lanes that are at the lowest position, up to the next
// jump or the next place that others may have jumped to, and then looks again. So its lanes never run different
// instructions at once, and they are all there for a shuffle or a barrier.
//
// An instruction is four 32-bit words. The first has the opcode in 7 bits, a flag for "look again after this one", and
// in the rest the offset of the result's register or the position to jump to. The others are the operands' offsets
// among the block's slots, plus one for a register. A register has a word for each thread, and a uniform one for all.

#ifdef __CUDACC__
extern __shared__ __align__(16) u8 shared[];
#else
__shared__ __align__(16) u8 shared[64 << 10];
#endif

__device__ __forceinline__ f64 as_double(u64 word) { return __longlong_as_double(word); }
__device__ __forceinline__ u64 bits(f64 value) { return __double_as_longlong(value); }
__device__ __forceinline__ u64 bits(f32 value) { return __float_as_uint(value); }

__device__ __forceinline__ u64 select(u64 condition, u64 then, u64 otherwise) { return condition ? then : otherwise; }

// Long routines stay out of the loop, which would otherwise need their registers.
__device__ __noinline__ f64 math(u32 function, f64 x, f64 y) {
  switch (function) {
    FUNCTIONS
  }
  return 0;
}

__device__ __noinline__ u128 divide(u128 x, u128 y) { return x / y; }

__device__ __forceinline__ u128 divide_signed(i128 x, i128 y) {
  u128 magnitude = divide(x < 0 ? -(u128)x : x, y < 0 ? -(u128)y : y);
  return (x < 0) == (y < 0) ? magnitude : -magnitude;
}

__device__ __forceinline__ u32 warp_minimum(u32 value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_min_sync(0xffffffffu, value);
#else
  for (u32 distance = 1; distance < 32; distance *= 2) {
    value = lesser(value, warp_shuffle(value, threadIdx.x % 32 ^ distance));
  }
  return value;
#endif
}

// Runs instructions until the warp must look again, and gives the thread's next position.
__device__ __forceinline__ u32 run_block(const uint4* __restrict__ code, u32 position, u8* slots, u8* own_arrays,
    u8* shared_arrays) {
  u32 own = threadIdx.x * 8;
  u64 high[2] = {0, 0};
  auto operand = [&](u32 offset) { return *(const u64*)(slots + (offset + (offset & 1) * (own - 1))); };
  auto split = [&](u128 value) { return high[0] = value >> 64, (u64)value; };
  #define c operand(word.w)
  #define X make_u128(high[0], a)
  #define Y make_u128(high[1], b)
  uint4 word;
  do {
    word = code[position++];
    u64 a = operand(word.y), b = operand(word.z), result;
    switch (word.x & 127) {
      INSTRUCTIONS
      default: __builtin_unreachable();
    }
    *(u64*)(slots + ((word.x & ~255u) + own)) = result;
  } while (!(word.x & 128));
  return position;
}

__device__ __forceinline__ void run(const uint4* code, u32 length, u32 uniforms, u32 threads, u8* slots, u8* own_arrays,
    u8* shared_arrays) {
  for (u32 at = threadIdx.x; at < uniforms; at += threads) ((u64*)slots)[at] = ((const u64*)(code + length))[at];
  __syncthreads();
  for (u32 position = 0, lowest = 0; lowest < length; lowest = warp_minimum(position)) {
    if (position == lowest) position = run_block(code, position, slots, own_arrays, shared_arrays);
  }
}

// The bounds hold it to 40 registers, since it is the number of warps that hides each instruction's latency.
// The uniforms follow the code. Each block has `block_bytes` at `global`, for its threads' arrays and perhaps its slots.
extern "C" __global__ void __launch_bounds__(512, 3) interpret_kernel(const uint4* __restrict__ code, u64 length,
    u64 uniforms, u64 threads, u8* global, u64 block_bytes, u64 private_bytes, u64 shared_slot_bytes) {
  u8* arrays = global + blockIdx.x * block_bytes;
  u8* own_arrays = arrays + threadIdx.x * private_bytes;
  // Two copies of the loop, so that one knows its slots to be in shared memory.
  if (shared_slot_bytes) run(code, length, uniforms, threads, shared, own_arrays, shared + (u32)shared_slot_bytes);
  else run(code, length, uniforms, threads, arrays + threads * private_bytes, own_arrays, shared);
}
