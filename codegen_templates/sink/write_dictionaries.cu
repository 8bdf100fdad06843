// Gives distinct values their codes, and writes them to their dictionary's page. A block takes one tile of one column.

// A tile that has entries, with the code of the first and its place in the page.
struct Entries {
  const Chunk* chunk;
  u64 tile, code;
  u8* out;
};

extern "C" __global__ void __launch_bounds__(THREADS) write_dictionaries_kernel(const Entries* jobs, u32 count, u32 rows) {
  for (u32 job = blockIdx.x; job < count; job += gridDim.x) {
    Entries next = jobs[job];
    const Chunk chunk = *next.chunk;
    u32 first = next.tile * TILE_ROWS, last = lesser(first + TILE_ROWS, rows);
#pragma unroll 1
    for (u32 row = first + threadIdx.x; row - threadIdx.x < last; row += THREADS) {
      // Another block may have put a code in the slot by now, but no code is the complement of a row.
      u32* slot = row < last && chunk.column.is_valid(row) ? &chunk.slots[chunk.slot_of_row[row]] : nullptr;
      bool is_entry = slot && *slot == ~row;
      // The low half counts entries, and the high half their bytes.
      u64 total, before = sum_before(is_entry ? (u64)chunk.plain_bytes(row) << 32 | 1 : 0, total);
      if (is_entry) {
        *slot = next.code + (u32)before;
        chunk.write_plain(next.out + (before >> 32), row);
      }
      next.code += (u32)total, next.out += total >> 32;
    }
  }
}
