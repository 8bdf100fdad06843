// Finds the bytes of each zone of strings, and the distinct strings while there are at most `most_distinct`.
//
// A slot of `table` holds one more than a row with its string, and `slots` gets the slot of each row. `totals` has the
// NULLs, the distinct strings, the greatest length, and the complement of how many first bytes all strings share.

constexpr u32 TABLE_SLOTS = 1 << 16;

// How many of so many first bytes are equal.
__device__ __forceinline__ u32 equal_bytes(const u8* a, const u8* b, u32 most) {
  for (u32 at = 0; at < most; at += 8) {
    u32 bits = 8 * lesser(8u, most - at);
    u64 difference = bits_at(a + at, 0, bits) ^ bits_at(b + at, 0, bits);
    if (difference) return at + (__ffsll(difference) - 1) / 8;
  }
  return most;
}

extern "C" __global__ void __launch_bounds__(THREADS) measure_strings_kernel(
    const u8** addresses, const u32* lengths, const u8* validity, u64 rows, u64* zones, u64* totals, u32* sketch,
    u64* table, u16* slots, u64 most_distinct) {
  u64 nulls = 0;
  u32 longest = 0, shared = ~0u;
  bool are_few = true;
  for (u64 zone = blockIdx.x; zone * ZONE_ROWS < rows; zone += gridDim.x) {
    u64 bytes = 0;
    for (u64 row = zone * ZONE_ROWS + threadIdx.x; row < lesser((zone + 1) * ZONE_ROWS, rows); row += THREADS) {
      nulls += !is_valid(validity, row);
      if (!is_valid(validity, row)) continue;
      const u8* string = addresses[row];
      u32 length = lengths[row];
      u64 hash = mixed(length), before = valid_before(validity, row);
      bytes += length;
      longest = greater(longest, length);
      shared = before == TOO_FAR ? 0 : lesser(shared, length);
      if (before < TOO_FAR && shared) shared = equal_bytes(string, addresses[before], lesser(shared, lengths[before]));
      for (u32 at = 0; at < length; at += 8) hash = mixed(hash ^ bits_at(string + at, 0, 8 * lesser(8u, length - at)));
      add_to_sketch(sketch, hash);
      for (u32 slot = hash % TABLE_SLOTS; are_few; slot = (slot + 1) % TABLE_SLOTS) {
        // A slot never changes once it is filled, so a stale read can only be zero.
        u64 held = table[slot] ? table[slot] : atomicCAS(table + slot, 0ull, row + 1);
        if (held == 0) are_few = atomicAdd(totals + 1, 1ull) < most_distinct;
        if (held == 0 || (lengths[held - 1] == length && equal_bytes(string, addresses[held - 1], length) == length)) {
          slots[row] = slot;
          break;
        }
        are_few = *(volatile u64*)(totals + 1) <= most_distinct;
      }
    }
    bytes = block_sum(bytes);
    if (threadIdx.x == 0) zones[zone] = bytes;
  }
  add_to_total(totals, nulls);
  raise_total(totals + 2, longest);
  raise_total(totals + 3, ~shared);
}
