// What the kernels that measure a whole column share. The sizes are as in runtime/src/table/device_statistics.

constexpr u32 ZONE_ROWS = 4096, SKETCH_BITS = 14;
constexpr u64 FIRST_VALUE = ~0ull, TOO_FAR = ~1ull;

__device__ __forceinline__ bool is_valid(const u8* validity, u64 row) { return !validity || validity[row]; }

// The last row before this one that is not NULL.
__device__ __forceinline__ u64 valid_before(const u8* validity, u64 row) {
  for (u32 looked = 0; looked < ZONE_ROWS; looked++) {
    if (row-- == 0) return FIRST_VALUE;
    if (is_valid(validity, row)) return row;
  }
  return TOO_FAR;
}

__device__ __forceinline__ u64 mixed(u64 word) {
  word = (word ^ word >> 32) * 0x9e3779b97f4a7c15;
  word = (word ^ word >> 29) * 0xd6e8feb86659fd93;
  return word ^ word >> 32;
}

// HyperLogLog: each register keeps the most trailing zeros, plus one, of the hashes that chose it.
__device__ __forceinline__ void add_to_sketch(u32* sketch, u64 hash) {
  u32 rank = __ffsll(hash | 1ull << (64 - SKETCH_BITS));
  u32* chosen = sketch + (hash >> (64 - SKETCH_BITS));
  if (*chosen < rank) atomicMax(chosen, rank);
}

__device__ __forceinline__ void add_to_total(u64* total, u64 value) {
  value = block_sum(value);
  if (threadIdx.x == 0) atomicAdd(total, value);
}

__device__ __forceinline__ void raise_total(u64* total, u64 value) {
  value = block_maximum(value);
  if (threadIdx.x == 0) atomicMax(total, value);
}
