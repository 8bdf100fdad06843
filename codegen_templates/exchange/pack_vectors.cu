// Makes a list of each row of a matrix: a count of four bytes and then the items, which need not be aligned.
// The lists lie end to end, with offsets as strings have. A warp takes one row at a time. Strides count items.

extern "C" __global__ void __launch_bounds__(THREADS) pack_vectors_kernel(
    const u8* matrix, u64 rows, u64 row_stride, u64 count, u64 item_stride, u64 width_bits, u64* offsets, u8* lists) {
  const u64 bytes = count << width_bits, within_item = (1ull << width_bits) - 1;
  const u32 lane = threadIdx.x % 32;
  for (u64 row = ((u64)blockIdx.x * THREADS + threadIdx.x) / 32; row < rows; row += (u64)gridDim.x * THREADS / 32) {
    u8* list = lists + row * (4 + bytes);
    if (lane == 0) offsets[row + 1] = (row + 1) * (4 + bytes);
    if (lane < 4) list[lane] = (u8)(count >> 8 * lane);
    for (u64 at = lane; at < bytes; at += 32) {
      u64 item = row * row_stride + (at >> width_bits) * item_stride;
      list[4 + at] = matrix[(i64)((item << width_bits) + (at & within_item))];
    }
  }
  if (blockIdx.x == 0 && threadIdx.x == 0) offsets[0] = 0;
}
