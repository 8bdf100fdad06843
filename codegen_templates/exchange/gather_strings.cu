// Puts the strings of a result's column end to end, with Arrow's offsets. A block takes one tile of rows.
//
// It runs twice. Without `bytes`, it leaves each tile's size in `starts`. The host turns those into running totals.
// Each batch of rows is an array of its own, so its offsets begin at zero, and there is one more than it has rows.

extern "C" __global__ void __launch_bounds__(THREADS) gather_strings_kernel(
    const Column* strings, u64 rows, u64 tile_rows, u64 batch_rows, u64* starts, u8* offsets, u64 offset_width, u8* bytes) {
  const Column column = *strings;
  const Cells ends = {offsets, offset_width};
  for (u64 tile = blockIdx.x; tile * tile_rows < rows; tile += gridDim.x) {
    u64 first = tile * tile_rows, end = lesser(rows, first + tile_rows), batch = first / batch_rows;
    u64 next = bytes ? starts[tile] : 0, batch_start = bytes ? starts[batch * (batch_rows / tile_rows)] : 0;
    for (u64 row = first + threadIdx.x; row - threadIdx.x < end; row += THREADS) {
      String string = row < end && column.is_valid(row) ? column.string(row) : String{nullptr, 0};
      u64 total, place = next + sum_before(string.len, total);
      next += total;
      if (!bytes) continue;

      if (row < end) ends.set(row + batch + 1, place + string.len - batch_start);
      if (row < end && row == batch * batch_rows) ends.set(row + batch, 0);
      copy_strings(bytes + place, string.start, string.len);
    }
    if (!bytes && threadIdx.x == 0) starts[tile] = next;
  }
}
