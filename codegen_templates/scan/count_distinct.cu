// Counts distinct cells exactly, if there is a bitmap with a bit for each, and otherwise fills the sketch.

// The least cells that this block has met. Without it, all threads would queue for the few words of a narrow range.
constexpr u32 MET_WORDS = 2048;
__shared__ u32 met[MET_WORDS];

extern "C" __global__ void __launch_bounds__(THREADS)
count_distinct_kernel(u8* start, u64 width, const u8* validity, u64 rows, u32* bitmap, u32* sketch, u64* total) {
  u64 found = 0;
  for (u32 word = threadIdx.x; word < MET_WORDS; word += THREADS) met[word] = 0;
  __syncthreads();
  for (u64 row = (u64)blockIdx.x * THREADS + threadIdx.x; row < rows; row += gridDim.x * THREADS) {
    if (!is_valid(validity, row)) continue;
    u64 cell = Cells{start, width}.get(row);
    u32 bit = 1u << cell % 32;
    if (!bitmap) add_to_sketch(sketch, mixed(cell));
    else if (cell / 32 < MET_WORDS && atomicOr(met + cell / 32, bit) & bit) continue;
    else if (!(*(volatile u32*)(bitmap + cell / 32) & bit)) found += !(atomicOr(bitmap + cell / 32, bit) & bit);
  }
  add_to_total(total, found);
}
