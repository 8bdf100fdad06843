// Decodes Parquet pages into columns as kernels read them, a block of threads to a page. The columns start as zeros.
// Each function is false if the page is damaged.

__device__ __forceinline__ void put_number(const Page& page, u32 index, u128 value) {
  if (value - page.least > page.span) page.fail();
  page.cells.set(index, value - page.base);
}

// A value of four or eight bytes, from the low bits of a word.
__device__ __forceinline__ u128 widened(const Page& page, u64 bits) {
  if (page.kind == UNSIGNED) return page.value_bytes == 4 ? (u32)bits : bits;
  return (i128)(page.value_bytes == 4 ? (i32)bits : (i64)bits);
}

// A value whose bytes lie `stride` apart.
__device__ __forceinline__ u128 gathered(const Page& page, const u8* first, u32 stride) {
  u32 size = page.value_bytes;
  bool is_big_endian = page.kind == BIG_ENDIAN_SIGNED;
  u128 value = is_big_endian && first[0] >= 128 ? ~(u128)0 : 0;
  for (u32 i = 0; i < size; i++) value = value << 8 | first[(is_big_endian ? i : size - 1 - i) * stride];
  return is_big_endian ? value : widened(page, value);
}

__device__ __forceinline__ bool decode_numbers(const Page& page, Stream data, u32 count) {
  if (page.encoding == DELTA_BINARY_PACKED && (page.kind == SIGNED || page.kind == UNSIGNED)) {
    return for_each_delta(data, count, [&](u32 index, u64 bits) { put_number(page, index, widened(page, bits)); });
  }
  if (page.encoding == RLE && page.kind == BOOLEAN) {
    Stream runs;
    return data.counted(runs) && for_each_in_runs(runs, 1, count, [&](u32 index, u32 bit) { put_number(page, index, bit); });
  }
  u32 bits = page.kind == BOOLEAN ? 1 : 8 * page.value_bytes;
  if (page.encoding == PLAIN && page.kind != BIG_ENDIAN_SIGNED) {
    if (((u64)count * bits + 7) / 8 > data.left()) return false;
    for (u32 index = threadIdx.x; index < count; index += THREADS) {
      put_number(page, index, widened(page, bits_at(data.at, (u64)index * bits, bits)));
    }
    return true;
  }
  // The bytes from one value to the next, and from one byte of a value to its next.
  u32 step = 0, stride = 1;
  if (page.encoding == PLAIN && count * page.value_bytes <= data.left()) {
    step = page.value_bytes;
  } else if (page.encoding == BYTE_STREAM_SPLIT && page.kind != BOOLEAN && count * page.value_bytes == data.left()) {
    step = 1;
    stride = count;
  } else if (page.encoding != REPEATED) {
    return false;
  }
  for (u32 index = threadIdx.x; index < count; index += THREADS) {
    put_number(page, index, gathered(page, data.at + index * step, stride));
  }
  return true;
}

__device__ __forceinline__ bool look_up(const Page& page, Stream data, u32 count) {
  if (!data.skip(1) || data.at[-1] > 32) return false;
  Cells entries = {page.dictionary_cells, page.cells.width};
  return for_each_in_runs(data, data.at[-1], count, [&](u32 index, u32 code) {
    if (code >= page.dictionary_entries) return page.fail();
    if (page.lengths) page.lengths[index] = page.dictionary_lengths[code];
    page.cells.set(index, entries.get(code));
  });
}

// Moves the page's `count` values from its first rows to their own. From the back, none lands on one that is yet to move.
__device__ __forceinline__ void spread(const Page& page, u32 count) {
  for (u32 tile = (page.rows + THREADS - 1) / THREADS; tile-- > 0;) {
    u32 row = tile * THREADS + threadIdx.x;
    bool is_valid = row < page.rows && page.validity[row];
    u64 total, before = sum_before(is_valid, total);
    count -= total;
    // Even a NULL string has an address that can be read.
    u128 cell = is_valid ? page.cells.get(count + before) : page.lengths ? (u64)page.data.at : 0;
    u32 length = is_valid && page.lengths ? page.lengths[count + before] : 0;
    __syncthreads();
    if (row < page.rows) page.cells.set(row, cell);
    if (row < page.rows && page.lengths) page.lengths[row] = length;
  }
}

__device__ __forceinline__ bool decode(const Page& page, const Room& room) {
  Stream data = page.data, levels = page.levels;
  u32 count = page.encoding == ALL_NULL ? 0 : page.rows;
  if (page.most_repetition) {
    Stream repeated = {levels.at, levels.at + page.repetition_bytes};
    if (page.level_place == LEVELS_IN_DATA && !data.counted(repeated)) return false;
    bool is_whole = for_each_in_runs(repeated, 32 - __clz((u32)page.most_repetition), page.rows, [&](u32 row, u32 level) {
      if (level > page.most_repetition) page.fail();
      page.repetitions[row] = level;
    });
    if (!is_whole) return false;
  }
  if (page.level_place == LEVELS_IN_DATA ? !data.counted(levels) : !levels.skip(page.repetition_bytes)) return false;
  if (page.level_place != NO_LEVELS) {
    u32 valid = 0, most = page.most_definition;
    bool is_whole = for_each_in_runs(levels, 32 - __clz(most), page.rows, [&](u32 row, u32 level) {
      if (level > most) page.fail();
      if (page.definitions) page.definitions[row] = level;
      if (page.validity) page.validity[row] = level == most;
      valid += level == most;
    });
    if (!is_whole) return false;
    count = block_sum(valid);
  } else if (page.validity) {
    for (u32 row = threadIdx.x; row < count; row += THREADS) page.validity[row] = 1;
  }
  if (count < page.rows && !page.validity) return false;
  if (count > 0) {
    bool is_whole = page.encoding == RLE_DICTIONARY ? look_up(page, data, count)
                    : page.lengths                  ? decode_strings(page, data, count, room)
                                                    : decode_numbers(page, data, count);
    if (!is_whole) return false;
  }
  if (count < page.rows) spread(page, count);
  return true;
}

extern "C" __global__ void __launch_bounds__(THREADS)
decode_pages_kernel(const Page* pages, u64 count, u8* text, u64 text_capacity, u64* text_wanted) {
  for (u64 number = blockIdx.x; number < count; number += gridDim.x) {
    const Page page = pages[number];
    if (!decode(page, {text, text_capacity, text_wanted}) && threadIdx.x == 0) page.fail();
  }
}
