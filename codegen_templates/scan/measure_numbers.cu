// Finds the least and the greatest cell of each zone. `totals` counts NULLs, descents, and neighbours that differ.

extern "C" __global__ void __launch_bounds__(THREADS)
measure_numbers_kernel(u8* start, u64 width, const u8* validity, u64 rows, u64* zones, u64* totals) {
  Cells cells = {start, width};
  u64 nulls = 0, descents = 0, changes = 0;
  for (u64 zone = blockIdx.x; zone * ZONE_ROWS < rows; zone += gridDim.x) {
    u64 least = ~0ull, greatest = 0;
    for (u64 row = zone * ZONE_ROWS + threadIdx.x; row < lesser((zone + 1) * ZONE_ROWS, rows); row += THREADS) {
      nulls += !is_valid(validity, row);
      if (!is_valid(validity, row)) continue;
      u64 cell = cells.get(row), before = valid_before(validity, row);
      u64 earlier = before < TOO_FAR ? (u64)cells.get(before) : cell;
      least = lesser(least, cell);
      greatest = greater(greatest, cell);
      descents += earlier > cell || before == TOO_FAR;
      changes += earlier != cell;
    }
    least = ~block_maximum(~least);
    greatest = block_maximum(greatest);
    if (threadIdx.x < 2) zones[2 * zone + threadIdx.x] = threadIdx.x ? greatest : least;
  }
  add_to_total(totals, nulls);
  add_to_total(totals + 1, descents);
  add_to_total(totals + 2, changes);
}
