// What all the kernels of scans share. A block has THREADS threads, and 16 readable bytes follow every buffer.

constexpr u32 THREADS = 256;

template <typename T> __device__ __forceinline__ T lesser(T a, T b) { return a < b ? a : b; }
template <typename T> __device__ __forceinline__ T greater(T a, T b) { return a < b ? b : a; }

__shared__ u64 warp_totals[THREADS / 32];

// Combines the values of the threads up to and including this one, and those of all threads in `total`.
// All threads call it together, and it is a barrier.
template <typename Combine> __device__ __forceinline__ u64 block_scan(u64 value, u64& total, Combine combine) {
  for (u32 distance = 1; distance < 32; distance *= 2) {
    u64 earlier = __shfl_up_sync(0xffffffffu, value, distance);
    if (threadIdx.x % 32 >= distance) value = combine(value, earlier);
  }
  __syncthreads();
  if (threadIdx.x % 32 == 31) warp_totals[threadIdx.x / 32] = value;
  __syncthreads();
  total = 0;
  for (u32 warp = 0; warp < THREADS / 32; warp++) {
    if (warp == threadIdx.x / 32) value = combine(value, total);
    total = combine(total, warp_totals[warp]);
  }
  return value;
}

// The sum over the threads before this one.
__device__ __forceinline__ u64 sum_before(u64 value, u64& total) {
  return block_scan(value, total, [](u64 a, u64 b) { return a + b; }) - value;
}

__device__ __forceinline__ u64 block_sum(u64 value) {
  u64 total;
  sum_before(value, total);
  return total;
}

__device__ __forceinline__ u64 block_maximum(u64 value) {
  u64 most;
  block_scan(value, most, [](u64 a, u64 b) { return greater(a, b); });
  return most;
}

// Up to 64 bits from any place, the lowest first.
__device__ __forceinline__ u64 bits_at(const u8* bytes, u64 bit, u32 width) {
  bit += (u64)bytes % 8 * 8;
  const u64* words = (const u64*)(bytes - (u64)bytes % 8) + bit / 64;
  u32 shift = bit % 64;
  u64 bits = words[0] >> shift;
  if (shift + width > 64) bits |= words[1] << (64 - shift);
  return width < 64 ? bits & ((1ull << width) - 1) : bits;
}

// Copies between any addresses, mostly in whole words. Each of `threads` threads calls it with its own number.
__device__ __forceinline__ void copy_bytes(u8* to, const u8* from, u32 len, u32 thread = 0, u32 threads = 1) {
  u32 head = lesser(len, (u32)(-(u64)to % 8)), tail = len - (len - head) % 8;
#pragma unroll 1
  for (u32 at = thread; at < head; at += threads) to[at] = from[at];
#pragma unroll 1
  for (u32 at = head + 8 * thread; at < tail; at += 8 * threads) *(u64*)(to + at) = bits_at(from + at, 0, 64);
#pragma unroll 1
  for (u32 at = tail + thread; at < len; at += threads) to[at] = from[at];
}

// Copies each thread's string. All the threads of a warp call it together, and share the work on any long one.
__device__ __forceinline__ void copy_strings(u8* to, const u8* from, u32 len) {
  constexpr u32 LONG_BYTES = 256;
  if (len <= LONG_BYTES) copy_bytes(to, from, len);
  for (u32 lanes = __ballot_sync(0xffffffffu, len > LONG_BYTES); lanes; lanes &= lanes - 1) {
    u32 lane = __ffs(lanes) - 1, its_len = __shfl_sync(0xffffffffu, len, lane);
    u64 its_from = __shfl_sync(0xffffffffu, (u64)from, lane), its_to = __shfl_sync(0xffffffffu, (u64)to, lane);
    copy_bytes((u8*)its_to, (const u8*)its_from, its_len, threadIdx.x % 32, 32);
  }
}

// An array of unsigned cells of 1, 2, 4, 8 or 16 bytes.
struct Cells {
  u8* start;
  u64 width;

  __device__ __forceinline__ u128 get(u64 index) const {
    if (width == 1) return start[index];
    if (width == 2) return ((u16*)start)[index];
    if (width == 4) return ((u32*)start)[index];
    if (width == 8) return ((u64*)start)[index];
    return ((u128*)start)[index];
  }

  __device__ __forceinline__ void set(u64 index, u128 cell) const {
    if (width == 1) start[index] = cell;
    else if (width == 2) ((u16*)start)[index] = cell;
    else if (width == 4) ((u32*)start)[index] = cell;
    else if (width == 8) ((u64*)start)[index] = cell;
    else ((u128*)start)[index] = cell;
  }
};

// Bytes that are yet to be read.
struct Stream {
  const u8* at;
  const u8* end;

  __device__ __forceinline__ u64 left() const { return end - at; }

  __device__ __forceinline__ bool skip(u64 bytes) {
    if (bytes > left()) return false;
    at += bytes;
    return true;
  }

  __device__ __forceinline__ bool varint(u64& value) {
    value = 0;
    for (u32 shift = 0; shift < 64 && at < end; shift += 7) {
      u64 byte = *at++;
      value |= (byte & 127) << shift;
      if (byte < 128) return true;
    }
    return false;
  }

  __device__ __forceinline__ bool zigzag(u64& value) {
    bool is_whole = varint(value);
    value = value >> 1 ^ -(value & 1);
    return is_whole;
  }

  // Takes a part that follows its own length, of four bytes.
  __device__ __forceinline__ bool counted(Stream& part) {
    if (!skip(4)) return false;
    part.at = at;
    bool is_whole = skip(bits_at(at - 4, 0, 32));
    part.end = at;
    return is_whole;
  }
};
