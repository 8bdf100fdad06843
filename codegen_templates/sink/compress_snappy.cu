// Compresses pages with Snappy. A block takes a fragment of 64 KiB, whose copies reach no further back than its start.
//
// It moves in steps of THREADS bytes. In a step, each thread finds the match that starts at its own byte. The elements
// are then those that a greedy parser would choose: the chain that leads from each to the byte after it.

constexpr u32 FRAGMENT_BYTES = 1 << 16, TABLE_BITS = 13, SHORTEST_COPY = 4, LONGEST_COPY = 64;

struct Fragment {
  const u8* page;
  const u64* page_size;
  // Fragments are listed before the page's size is known, so this may be past its end.
  u64 offset;
  // It has room for a thirty-second more than the input, and eight bytes.
  u8* out;
  u64* size;
};

struct Match {
  u32 len, distance;
};

// For each hash of four bytes, where it first occurs in the latest step that has it. The high half of an entry is that
// position, with the bits within the step inverted so that the greatest entry wins. The low half is more of the hash.
__shared__ u32 table[1 << TABLE_BITS];
// For each byte of the step, where the chain from it leaves its warp.
__shared__ u16 exits[THREADS];
__shared__ u32 literal_masks[THREADS / 32];

// Enters this thread's position in the table. Unless it is wanted, or nothing matches, the length is 0.
__device__ __forceinline__ Match find_match(const u8* in, u32 at, u32 len, bool is_wanted) {
  bool has_word = at + SHORTEST_COPY <= len;
  u32 hash = has_word ? (u32)bits_at(in + at, 0, 32) * 0x9e3779b1 : 0, tag = (u16)(hash >> 4) | 0x8000;
  u32* slot = &table[hash >> (32 - TABLE_BITS)];
  u32 of_earlier_steps = *slot;
  __syncthreads();
  if (has_word) atomicMax(slot, (at ^ (THREADS - 1)) << 16 | tag);
  __syncthreads();
  Match best = {};
  for (u32 turn = 0; turn < 2; turn++) {
    u32 entry = turn ? of_earlier_steps : *slot, from = entry >> 16 ^ (THREADS - 1);
    if (!has_word || !is_wanted || (u16)entry != tag || from >= at || best.len == LONGEST_COPY) continue;
    u32 same = common_bytes(in + from, in + at, lesser(len - at, LONGEST_COPY));
    if (same >= SHORTEST_COPY && same > best.len) best = {same, at - from};
  }
  return best;
}

// Whether an element starts at this thread's byte, if it would be `advance` bytes long. The chain starts at `entry`, which
// becomes its start in the next step.
__device__ __forceinline__ bool is_on_chain(u32 advance, u32& entry) {
  u32 lane = threadIdx.x % 32, next = lane + advance, visited = 1u << lane;
  for (u32 hops = 1; hops < 32; hops *= 2) {
    u64 onward = __shfl_sync(0xffffffffu, (u64)next << 32 | visited, next % 32);
    if (next < 32) next = onward >> 32, visited |= onward;
  }
  exits[threadIdx.x] = threadIdx.x - lane + next;
  __syncthreads();
  u32 first_lane = 32;
  for (; entry < THREADS; entry = exits[entry]) {
    if (entry / 32 == threadIdx.x / 32) first_lane = entry % 32;
  }
  entry -= THREADS;
  visited = __shfl_sync(0xffffffffu, visited, first_lane % 32);
  return first_lane < 32 && visited >> lane & 1;
}

// The length of the literal that starts at this thread's byte, or 0. Every literal ends with its step.
__device__ __forceinline__ u32 literal_length(bool is_literal) {
  u32 mask = __ballot_sync(0xffffffffu, is_literal), own = threadIdx.x;
  if (own % 32 == 0) literal_masks[own / 32] = mask;
  __syncthreads();
  if (!is_literal || (own > 0 && literal_masks[(own - 1) / 32] >> (own - 1) % 32 & 1)) return 0;
#pragma unroll 1
  for (u32 at = own; at < THREADS; at += 32 - at % 32) {
    u32 others = ~literal_masks[at / 32] >> at % 32;
    if (others) return at + __ffs(others) - 1 - own;
  }
  return THREADS - own;
}

__device__ __forceinline__ u32 compress(const u8* in, u32 len, u8* out) {
  for (u32 at = threadIdx.x; at < 1 << TABLE_BITS; at += THREADS) table[at] = 0;
  __syncthreads();
  u32 entry = 0, written = 0;
#pragma unroll 1
  for (u32 at = threadIdx.x; at - threadIdx.x < len; at += THREADS) {
    Match match = find_match(in, at, len, threadIdx.x >= entry);
    bool is_chosen = is_on_chain(greater(match.len, 1u), entry) && at < len;
    u32 run = literal_length(is_chosen && !match.len);
    // The bytes that this thread writes, the first lowest.
    u32 bytes = 0, count = 0;
    if (is_chosen && match.len) {
      bool is_short = match.len < 12 && match.distance < 2048;
      u32 tag = is_short ? 1 | (match.len - 4) << 2 | match.distance >> 8 << 5 : 2 | (match.len - 1) << 2;
      bytes = tag | match.distance << 8, count = is_short ? 2 : 3;
    } else if (is_chosen) {
      u32 header_bytes = (run > 0) + (run > 60), header = run > 60 ? 60 << 2 | (run - 1) << 8 : run ? (run - 1) << 2 : 0;
      bytes = header | in[at] << 8 * header_bytes, count = header_bytes + 1;
    }
    u64 total;
    u8* to = out + written + sum_before(count, total);
    for (u32 byte = 0; byte < 3; byte++) {
      if (byte < count) to[byte] = bytes >> 8 * byte;
    }
    written += total;
  }
  return written;
}

extern "C" __global__ void __launch_bounds__(THREADS) compress_snappy_kernel(const Fragment* fragments, u32 count) {
  for (u32 job = blockIdx.x; job < count; job += gridDim.x) {
    const Fragment fragment = fragments[job];
    const u8* in = fragment.page + fragment.offset;
    u32 len = lesser(greater(*fragment.page_size, fragment.offset) - fragment.offset, (u64)FRAGMENT_BYTES);
    u32 size = len ? compress(in, len, fragment.out) : 0;
    // What does not shrink becomes one literal, with a length of two bytes.
    if (size > len + 3) {
      __syncthreads();
      if (threadIdx.x < 3) fragment.out[threadIdx.x] = (61 << 2 | (len - 1) << 8) >> 8 * threadIdx.x;
      copy_bytes(fragment.out + 3, in, len, threadIdx.x, THREADS);
      size = len + 3;
    }
    if (threadIdx.x == 0) *fragment.size = size;
  }
}
