// Finds the statistics of column chunks, and their distinct values. A block takes one tile of one column.

// A dictionary is given up after so many probes. In a table that is mostly empty, only values made to collide need them.
constexpr u32 MOST_PROBES = 256;

__shared__ u32 best_rows[2][THREADS];

__device__ __forceinline__ bool is_nan(const Column& column, u32 row) {
  return column.kind == FLOAT && column.magnitude(column.number(row)) > column.infinity();
}

// -1, 0 or 1. Bytes are unsigned, and floats have IEEE 754's total order, in which -0 is less than 0.
__device__ __noinline__ i32 compare(const Column& column, u32 first, u32 second) {
  i128 a, b;
  if (column.is_string()) {
    String x = column.string(first), y = column.string(second);
    u32 shorter = lesser(x.len, y.len), same = common_bytes(x.start, y.start, shorter);
    a = same < shorter ? x.start[same] : x.len;
    b = same < shorter ? y.start[same] : y.len;
  } else {
    a = column.number(first), b = column.number(second);
    if (column.kind == FLOAT && a < 0 && b < 0) a = -a, b = -b;
  }
  return (a > b) - (a < b);
}

// Whether a row makes a better minimum (for `end` 0) or maximum than another. Rows count from 1 here, and 0 is none.
// A NaN is an extreme only if there is nothing else.
__device__ __noinline__ bool beats(const Column& column, u32 end, u32 row, u32 other) {
  if (!row || !other) return row;
  bool is_other_nan = is_nan(column, other - 1);
  if (is_nan(column, row - 1) != is_other_nan) return is_other_nan;
  return compare(column, row - 1, other - 1) == (end ? 1 : -1);
}

__device__ __forceinline__ u32 hash_of(const Column& column, u32 row) {
  if (!column.is_string()) {
    u128 cell = column.cells.get(row);
    return mixed(cell ^ mixed(cell >> 64));
  }
  String string = column.string(row);
  u64 hash = mixed(string.len);
#pragma unroll 1
  for (u32 at = 0; at < string.len; at += 8) hash = mixed(hash ^ word_at(string.start, at, string.len));
  return hash;
}

// Finds a slot for a row's value, and says whether the row is the first that is known to have it.
__device__ __forceinline__ bool insert(const Chunk& chunk, u32 row, u32 rows) {
  u32 slot = __umulhi(hash_of(chunk.column, row), rows);
#pragma unroll 1
  for (u32 probes = 0; probes < MOST_PROBES; probes++, slot = slot + 1 < rows ? slot + 1 : 0) {
    u32 held = *(volatile u32*)&chunk.slots[slot];
    if (!held) held = atomicCAS(&chunk.slots[slot], 0u, ~row);
    if (held && compare(chunk.column, row, ~held)) continue;
    chunk.slot_of_row[row] = slot;
    if (!held) {
      atomicAdd(&chunk.summary->entries, 1ull);
      return true;
    }
    // The earliest row wins, so that the file does not depend on the order of the threads.
    if (held < ~row) held = atomicMax(&chunk.slots[slot], ~row);
    if (held > ~row) return false;
    Tile& loser = chunk.tiles[~held / TILE_ROWS];
    atomicAdd(&loser.entries, -1ull);
    atomicAdd(&loser.entry_bytes, -(u64)chunk.plain_bytes(row));
    return true;
  }
  atomicAdd(&chunk.summary->entries, (u64)rows);
  return false;
}

// Merges the threads' best rows into the column's.
__device__ __forceinline__ void merge_extremes(const Chunk& chunk) {
#pragma unroll 1
  for (u32 half = THREADS / 2; half > 0; half /= 2) {
    __syncthreads();
    u32 end = threadIdx.x / half, at = threadIdx.x % half;
    if (end < 2 && beats(chunk.column, end, best_rows[end][at + half], best_rows[end][at])) {
      best_rows[end][at] = best_rows[end][at + half];
    }
  }
  u32 end = threadIdx.x;
  for (u64 known = 0; end < 2 && beats(chunk.column, end, best_rows[end][0], known);) {
    u64 found = atomicCAS(&chunk.summary->extremes[end], known, (u64)best_rows[end][0]);
    if (found == known) break;
    known = found;
  }
  __syncthreads();
}

extern "C" __global__ void __launch_bounds__(THREADS)
measure_tiles_kernel(const Chunk* chunks, u32 columns, u32 rows, u64 most_entries) {
  u32 tiles = (rows + TILE_ROWS - 1) / TILE_ROWS;
  for (u32 job = blockIdx.x; job < columns * tiles; job += gridDim.x) {
    const Chunk& chunk = chunks[job / tiles];
    u32 first = job % tiles * TILE_ROWS, last = lesser(first + TILE_ROWS, rows);
    Tile own = {};
    best_rows[0][threadIdx.x] = best_rows[1][threadIdx.x] = 0;
#pragma unroll 1
    for (u32 row = first + threadIdx.x; row < last; row += THREADS) {
      if (!chunk.column.is_valid(row)) continue;
      u32 bytes = chunk.plain_bytes(row);
      own.values++, own.bytes += bytes, own.nans += is_nan(chunk.column, row);
      for (u32 end = 0; end < 2; end++) {
        if (beats(chunk.column, end, row + 1, best_rows[end][threadIdx.x])) best_rows[end][threadIdx.x] = row + 1;
      }
      bool wants_dictionary = chunk.slots && *(volatile u64*)&chunk.summary->entries <= most_entries;
      if (wants_dictionary && insert(chunk, row, rows)) own.entries++, own.entry_bytes += bytes;
    }
    merge_extremes(chunk);
    Tile& tile = chunk.tiles[job % tiles];
    add_to_total(&tile.values, own.values);
    add_to_total(&tile.bytes, own.bytes);
    add_to_total(&tile.nans, own.nans);
    add_to_total(&tile.entries, own.entries);
    add_to_total(&tile.entry_bytes, own.entry_bytes);
  }
}
