// Packs a byte for each row into a bit, and counts the ones. It writes whole words of 32 rows.

extern "C" __global__ void __launch_bounds__(THREADS) pack_bits_kernel(const u8* bytes, u64 rows, u32* words, u64* ones) {
  u64 found = 0;
  for (u64 row = (u64)blockIdx.x * THREADS + threadIdx.x; row - threadIdx.x < rows; row += gridDim.x * THREADS) {
    bool is_set = row < rows && bytes[row];
    u32 word = __ballot_sync(0xffffffffu, is_set);
    if (row % 32 == 0 && row < rows) words[row / 32] = word;
    found += is_set;
  }
  found = block_sum(found);
  if (threadIdx.x == 0) atomicAdd(ones, found);
}
