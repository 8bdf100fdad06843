// Copies the items of a result's lists into the rows of a matrix, each of so many bytes. A warp takes one row at a time.
// The row of a NULL is left as it is. A list with a NULL inside is longer than the others, and sets `has_null_items`.

extern "C" __global__ void __launch_bounds__(THREADS) unpack_vectors_kernel(
    const u32* views, const u8* validity, u64 rows, const u8* text, u64 buffers_apart, u64 bytes, u8* matrix,
    u64* has_null_items) {
  for (u64 row = ((u64)blockIdx.x * THREADS + threadIdx.x) / 32; row < rows; row += (u64)gridDim.x * THREADS / 32) {
    if (validity && !(validity[row / 8] >> row % 8 & 1)) continue;
    const u32* view = views + 4 * row;
    if (view[0] != 4 + bytes) {
      atomicOr(has_null_items, (u64)1);
      continue;
    }
    const u8* list = view[0] <= 12 ? (const u8*)(view + 1) : text + view[2] * buffers_apart + view[3];
    for (u64 at = threadIdx.x % 32; at < bytes; at += 32) matrix[row * bytes + at] = list[4 + at];
  }
}
