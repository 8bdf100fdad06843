// Writes the bodies of Parquet's data pages, of version 1, before they are compressed. A block takes one page.

// Levels, codes and booleans are encoded so many at a time, eight to a thread.
constexpr u32 BATCH = 8 * THREADS;

struct Page {
  const Chunk* chunk;
  u64 first, rows, values;
  // The width of the dictionary's codes, or 0 for the PLAIN encoding.
  u64 code_bits;
  u8* out;
  u64* size;
};

__shared__ u32 batch[BATCH + THREADS];
__shared__ u16 run_starts[BATCH + 1];

__device__ __forceinline__ u32 varint_bytes(u32 number) { return (38 - __clz(number | 1)) / 7; }

__device__ __forceinline__ u8* write_varint(u8* to, u32 number) {
#pragma unroll 1
  for (; number > 127; number >>= 7) *to++ = number | 128;
  *to = number;
  return to + 1;
}

// These functions are called by all threads together, and give the end of what they wrote.

// The first `count` numbers of the batch, padded to whole groups of eight.
__device__ __forceinline__ u8* write_bits(u8* out, u32 count, u32 width) {
  u32 first = 8 * threadIdx.x, held = 0;
  u8* to = out + threadIdx.x * width;
  u64 bits = 0;
#pragma unroll 1
  for (u32 at = first; first < count && at < first + 8; at++) {
    bits |= (u64)(at < count ? batch[at] : 0) << held;
#pragma unroll 1
    for (held += width; held >= 8; held -= 8, bits >>= 8) *to++ = bits;
  }
  return out + (count + 7) / 8 * width;
}

// The same numbers in the hybrid encoding: one bit-packed run, or runs of equal numbers if those take under half the room.
__device__ __forceinline__ u8* write_hybrid(u8* out, u32 count, u32 width) {
  u32 first = 8 * threadIdx.x, groups = (count + 7) / 8, value_bytes = (width + 7) / 8, starts = 0;
  for (u32 at = first; at < first + 8; at++) starts |= (at < count && (at == 0 || batch[at] != batch[at - 1])) << at % 8;
  u64 runs;
  u32 run = sum_before(__popc(starts), runs);
  if (2 * runs * (1 + value_bytes) > groups * width) {
    if (threadIdx.x == 0) write_varint(out, groups << 1 | 1);
    return write_bits(out + varint_bytes(groups << 1), count, width);
  }
  for (; starts; starts &= starts - 1) run_starts[run++] = first + __ffs(starts) - 1;
  if (threadIdx.x == 0) run_starts[runs] = count;
  __syncthreads();
#pragma unroll 1
  for (run = threadIdx.x; run - threadIdx.x < runs; run += THREADS) {
    u32 header = run < runs ? (run_starts[run + 1] - run_starts[run]) << 1 : 0;
    u64 total, before = sum_before(header ? varint_bytes(header) + value_bytes : 0, total);
    if (header) {
      u8* to = write_varint(out + before, header);
#pragma unroll 1
      for (u32 at = 0; at < value_bytes; at++) to[at] = batch[run_starts[run]] >> 8 * at;
    }
    out += total;
  }
  return out;
}

enum Numbers { LEVELS, CODES, BOOLEANS };

// A level for each row, or else a code or a boolean for each row that is not NULL.
__device__ __noinline__ u8* write_numbers(u8* out, const Page& page, Numbers numbers) {
  const Chunk& chunk = *page.chunk;
  u32 last = page.first + page.rows, width = numbers == CODES ? page.code_bits : 1, held = 0;
  bool has_gaps = numbers != LEVELS && page.values < page.rows;
#pragma unroll 1
  for (u32 first = page.first; first < last || held > 0; first += THREADS) {
    u32 row = first + threadIdx.x;
    bool is_valid = row < last && chunk.column.is_valid(row);
    u64 added = first < last ? lesser(last - first, THREADS) : 0;
    u32 at = held + (has_gaps ? sum_before(is_valid, added) : threadIdx.x);
    if (numbers == LEVELS) batch[at] = is_valid;
    else if (is_valid) batch[at] = numbers == CODES ? chunk.slots[chunk.slot_of_row[row]] : chunk.column.cells.start[row];
    held += added;
    if (held < BATCH && (first + THREADS < last || held == 0)) continue;
    u32 count = lesser(held, BATCH);
    __syncthreads();
    out = numbers == BOOLEANS ? write_bits(out, count, 1) : write_hybrid(out, count, width);
    __syncthreads();
    held -= count;
    if (threadIdx.x < held) batch[threadIdx.x] = batch[BATCH + threadIdx.x];
    __syncthreads();
  }
  return out;
}

// The definition levels, after their own length.
__device__ __forceinline__ u8* write_levels(const Page& page) {
  u8 *start = page.out + 4, *end = start + varint_bytes(page.rows << 1) + 1;
  if (page.values < page.rows) end = write_numbers(start, page, LEVELS);
  else if (threadIdx.x == 0) *write_varint(start, page.rows << 1) = 1;
  if (threadIdx.x < 4) page.out[threadIdx.x] = (end - start) >> 8 * threadIdx.x;
  return end;
}

__device__ __forceinline__ u8* write_plain_values(u8* out, const Page& page) {
  const Chunk chunk = *page.chunk;
  u32 last = page.first + page.rows;
#pragma unroll 1
  for (u32 row = page.first + threadIdx.x; row - threadIdx.x < last; row += THREADS) {
    bool is_valid = row < last && chunk.column.is_valid(row);
    u64 total, before = sum_before(is_valid ? chunk.plain_bytes(row) : 0, total);
    if (is_valid) chunk.write_plain(out + before, row);
    out += total;
  }
  return out;
}

extern "C" __global__ void __launch_bounds__(THREADS) encode_pages_kernel(const Page* pages, u32 count) {
  for (u32 job = blockIdx.x; job < count; job += gridDim.x) {
    const Page& page = pages[job];
    u8* out = write_levels(page);
    if (page.code_bits) {
      if (threadIdx.x == 0) *out = page.code_bits;
      out = write_numbers(out + 1, page, CODES);
    } else {
      out = page.chunk->column.kind == BOOLEAN ? write_numbers(out, page, BOOLEANS) : write_plain_values(out, page);
    }
    if (threadIdx.x == 0) *page.size = out - page.out;
  }
}
