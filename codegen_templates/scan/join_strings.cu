// Lays strings end to end, and writes where each ends. `zones` has where the first of each zone starts.

extern "C" __global__ void __launch_bounds__(THREADS) join_strings_kernel(
    const u8** addresses, const u32* lengths, u64 rows, const u64* zones, u8* offsets, u64 offset_width, u8* text) {
  for (u64 zone = blockIdx.x; zone * ZONE_ROWS < rows; zone += gridDim.x) {
    u64 start = zones[zone], end = lesser((zone + 1) * ZONE_ROWS, rows);
    for (u64 row = zone * ZONE_ROWS + threadIdx.x; row - threadIdx.x < end; row += THREADS) {
      u32 length = row < end ? lengths[row] : 0;
      u64 total, at = start + sum_before(length, total);
      start += total;
      copy_strings(text + at, row < end ? addresses[row] : nullptr, length);
      if (row < end) Cells{offsets, offset_width}.set(row + 1, at + length);
    }
  }
}
