// Strings, as addresses and lengths. Each function decodes `count` of them, and is false if the page is damaged.

__device__ __forceinline__ bool plain_strings(const Page& page, Stream data, u32 count) {
  u32 size = data.left();
  auto next = [&](u32 at) { return at + 4 + lesser<u32>(bits_at(data.at + at, 0, 32), size); };
  for (u32 start = 0, done = 0; done < count;) {
    if (start >= size) return false;
    Window window = follow_chain(start, size, [&](u32 at, u64& strings) { return strings++, next(at); });
    if (window.next > size && done + window.total <= count) return false;
    for (u32 at = window.first, index = done + window.before; at < window.end && index < count; at = next(at), index++) {
      page.address(index) = data.at + at + 4;
      page.lengths[index] = next(at) - at - 4;
    }
    start = window.next;
    done += window.total;
  }
  return true;
}

// Their lengths are known, and their bytes lie end to end.
__device__ __forceinline__ bool adjoining_strings(const Page& page, Stream data, u32 count) {
  for (u32 index = threadIdx.x; index - threadIdx.x < count; index += THREADS) {
    u64 total, before = sum_before(index < count ? page.lengths[index] : 0, total);
    if (index < count) page.address(index) = data.at + before;
    if (!data.skip(total)) return false;
  }
  return true;
}

__shared__ u32 prefix_lengths[THREADS], suffix_starts[THREADS], whole_lengths[THREADS];
__shared__ u64 room_taken;

// Each is a prefix of the one before it, whose length is in its cell, and a suffix, whose length is in its own place.
__device__ __forceinline__ bool prefixed_strings(const Page& page, Stream data, u32 count, const Room& room) {
  u32 thread = threadIdx.x, last_length = 0;
  const u8* last = data.at;
  bool has_room = true;
  for (u32 index = thread; index - thread < count; index += THREADS) {
    u32 prefix = index < count ? (u32)page.cells.get(index) : 0, suffix = index < count ? page.lengths[index] : 0;
    u64 suffix_bytes, suffix_start = sum_before(suffix, suffix_bytes);
    const u8* suffixes = data.at;
    if (!data.skip(suffix_bytes)) return false;
    prefix_lengths[thread] = prefix;
    suffix_starts[thread] = suffix_start;
    whole_lengths[thread] = prefix + suffix;
    u64 bytes, start = sum_before((u64)prefix + suffix, bytes);
    if (block_sum(prefix > (thread > 0 ? whole_lengths[thread - 1] : last_length)) > 0) return false;
    if (thread == 0) room_taken = atomicAdd(room.wanted, bytes);
    __syncthreads();
    has_room = has_room && room_taken + bytes <= room.capacity;
    u8* string = room.start + room_taken + start;
    if (index < count) {
      page.address(index) = has_room ? string : data.at;
      page.lengths[index] = has_room ? prefix + suffix : 0;
    }
    // From the back: each earlier string gives what it did not take from the one before it.
    u32 missing = has_room ? prefix + suffix : 0;
    for (u32 earlier = thread + 1; missing > 0 && earlier-- > 0;) {
      u32 taken = prefix_lengths[earlier];
      for (; missing > taken; missing--) string[missing - 1] = suffixes[suffix_starts[earlier] + missing - 1 - taken];
    }
    for (; missing > 0; missing--) string[missing - 1] = last[missing - 1];
    last_length = whole_lengths[THREADS - 1];
    last = room.start + room_taken + bytes - last_length;
  }
  return true;
}

__device__ __forceinline__ bool is_utf8(const u8* text, u32 length) {
  for (u32 at = 0; at < length;) {
    if ((bits_at(text + at, 0, 8 * lesser(8u, length - at)) & 0x8080808080808080) == 0) {
      at += 8;
      continue;
    }
    u32 first = text[at++];
    if (first < 0x80) continue;
    u32 more = first < 0xe0 ? 1 : first < 0xf0 ? 2 : 3, code = first & (0x3f >> more);
    if (first < 0xc0 || first > 0xf4 || more > length - at) return false;
    for (u32 i = 0; i < more; i++, at++) {
      if (text[at] >> 6 != 2) return false;
      code = code << 6 | (text[at] & 0x3f);
    }
    bool is_overlong = code < (more == 1 ? 0x80 : more == 2 ? 0x800 : 0x10000);
    if (is_overlong || code >> 11 == 0xd800 >> 11 || code > 0x10ffff) return false;
  }
  return true;
}

__device__ __forceinline__ bool decode_strings(const Page& page, Stream data, u32 count, const Room& room) {
  if (page.encoding == REPEATED) {
    for (u32 index = threadIdx.x; index < count; index += THREADS) {
      page.address(index) = data.at;
      page.lengths[index] = data.left();
    }
    return true;
  }
  bool is_whole;
  if (page.encoding == PLAIN) {
    is_whole = plain_strings(page, data, count);
  } else if (page.encoding == DELTA_LENGTH_BYTE_ARRAY || page.encoding == DELTA_BYTE_ARRAY) {
    for (u32 streams = page.encoding == DELTA_BYTE_ARRAY ? 2 : 1; streams > 0; streams--) {
      Cells to = streams == 2 ? page.cells : Cells{(u8*)page.lengths, 4};
      if (!for_each_delta(data, count, [&](u32 index, u64 length) { to.set(index, (u32)length); })) return false;
    }
    is_whole = page.encoding == DELTA_BYTE_ARRAY ? prefixed_strings(page, data, count, room) : adjoining_strings(page, data, count);
  } else {
    return false;
  }
  __syncthreads();
  for (u32 index = threadIdx.x; is_whole && page.kind == TEXT && index < count; index += THREADS) {
    if (!is_utf8(page.address(index), page.lengths[index])) page.fail();
  }
  return is_whole;
}
