// Copies cells, or those that `picks` numbers, to another width and base. A NULL becomes zero.

extern "C" __global__ void __launch_bounds__(THREADS) copy_cells_kernel(
    u8* from, u64 from_width, u8* picks, u64 pick_width, u8* to, u64 to_width, u64 rows, u64 less, const u8* validity) {
  for (u64 row = (u64)blockIdx.x * THREADS + threadIdx.x; row < rows; row += gridDim.x * THREADS) {
    u64 picked = picks ? (u64)Cells{picks, pick_width}.get(row) : row;
    Cells{to, to_width}.set(row, !validity || validity[row] ? Cells{from, from_width}.get(picked) - less : 0);
  }
}
