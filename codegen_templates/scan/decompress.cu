// Snappy and LZ4, a block of threads to a page.
//
// Each byte of the output is first given a source: a literal byte of the input, or an earlier byte of the output.
// Sources within the tile at hand are followed until they leave it. Then all its bytes are fetched at once.

// As in runtime/src/scan/parquet/jobs.rs. No size passes 2^30.
struct Job {
  const u8* from;
  u64 from_bytes;
  u8* to;
  u64 to_bytes;
  u64 is_lz4;
  u32* failed;
};

// Literal bytes, and then a copy of earlier output. Either may be empty.
struct Sequence {
  u32 literal_at, literals, distance, copies, next;
};

// Longer than any page, and yet a sum of three fits.
constexpr u32 TOO_LONG = (1u << 30) + 1;
constexpr u32 LITERAL = 1u << 31;
// Odd, so that threads which each fill so many sources do not collide on a bank.
constexpr u32 MOST_PER_THREAD = 31, TILE = MOST_PER_THREAD * THREADS;
constexpr u32 LOADS_IN_FLIGHT = 8;

__shared__ u32 sources[TILE];
// For each segment of the window: its first sequence, and where the output of that starts.
__shared__ u32 first_sequences[THREADS], first_outputs[THREADS];

struct Snappy {
  static __device__ __forceinline__ Sequence parse(const u8* from, u32 at, u32) {
    u64 bytes = bits_at(from + at, 0, 40);
    u32 kind = bytes & 3, length = (bytes & 0xff) >> 2, rest = bytes >> 8;
    if (kind == 1) return {0, 0, (length >> 3 << 8) | (rest & 0xff), (length & 7) + 4, at + 2};
    if (kind == 2) return {0, 0, rest & 0xffff, length + 1, at + 3};
    if (kind == 3) return {0, 0, rest, length + 1, at + 5};
    u32 more = length < 60 ? 0 : length - 59;
    u32 literals = 1 + (more ? lesser(rest & (~0u >> (32 - 8 * more)), TOO_LONG) : length);
    return {at + 1 + more, literals, 0, 0, at + 1 + more + literals};
  }
};

struct Lz4 {
  static __device__ __forceinline__ u32 length(u32 nibble, const u8* from, u32& at, u32 end) {
    for (bool goes_on = nibble == 15; goes_on; at++) {
      u32 more = at < end ? from[at] : 0;
      nibble += more;
      goes_on = more == 255 && nibble < TOO_LONG;
    }
    return nibble;
  }

  static __device__ __forceinline__ Sequence parse(const u8* from, u32 at, u32 end) {
    u32 token = from[at++], literals = length(token >> 4, from, at, end), literal_at = at;
    at += literals;
    if (at >= end) return {literal_at, literals, 0, 0, at};
    u32 distance = from[at] | from[at + 1] << 8;
    at += 2;
    u32 copies = 4 + length(token & 15, from, at, end);
    return {literal_at, literals, distance, copies, at};
  }
};

// The sources of the output's bytes from `first` to `end`, in the tile that starts at `tile`.
template <typename Codec> __device__ __forceinline__ void find_sources(const Job& job, u32 tile, u32 first, u32 end) {
  u32 segment = 0;
  for (u32 step = THREADS / 2; step > 0; step /= 2) segment += first_outputs[segment + step] <= first ? step : 0;
  u32 output = first_outputs[segment];
  Sequence sequence = {0, 0, 0, 0, first_sequences[segment]};
  for (u32 byte = first; byte < end; byte++) {
    while (byte - output >= sequence.literals + sequence.copies) {
      output += sequence.literals + sequence.copies;
      sequence = Codec::parse(job.from, sequence.next, job.from_bytes);
    }
    u32 source = byte - sequence.distance;
    if (byte - output < sequence.literals) {
      source = LITERAL | (sequence.literal_at + byte - output);
    } else if (sequence.distance - 1 >= byte) {
      atomicOr(job.failed, 1u);
      source = LITERAL;
    } else if (source >= first) {
      source = sources[source - tile];
    }
    sources[byte - tile] = source;
  }
}

template <typename Codec> __device__ __forceinline__ void write_tile(const Job& job, u32 tile, u32 size) {
  u32 thread = threadIdx.x, each = (size + THREADS - 1) / THREADS | 1;
  if (thread * each < size) find_sources<Codec>(job, tile, tile + thread * each, tile + lesser((thread + 1) * each, size));
  __syncthreads();
  // In order, so that a source in an earlier stripe is only one hop from its origin.
  for (u32 at = thread; at - thread < size; at += THREADS) {
    u32 source = at < size ? sources[at] : LITERAL;
    while (source - tile < size) source = sources[source - tile];
    __syncthreads();
    if (at < size) sources[at] = source;
    __syncthreads();
  }
  for (u32 first = thread; first < size; first += LOADS_IN_FLIGHT * THREADS) {
    u8 bytes[LOADS_IN_FLIGHT];
    #pragma unroll
    for (u32 i = 0; i < LOADS_IN_FLIGHT; i++) {
      u32 source = first + i * THREADS < size ? sources[first + i * THREADS] : LITERAL;
      bytes[i] = *(source & LITERAL ? job.from + (source ^ LITERAL) : job.to + source);
    }
    #pragma unroll
    for (u32 i = 0; i < LOADS_IN_FLIGHT; i++) {
      if (first + i * THREADS < size) job.to[tile + first + i * THREADS] = bytes[i];
    }
  }
  __syncthreads();
}

// A sequence with a long literal needs no search.
__device__ __forceinline__ void write_long(const Job& job, const Sequence& sequence, u32 written) {
  const u8* __restrict__ from = job.from + sequence.literal_at;
  u8* __restrict__ to = job.to + written;
  #pragma unroll 8
  for (u32 at = threadIdx.x; at < sequence.literals; at += THREADS) to[at] = from[at];
  __syncthreads();
  u8* copy = job.to + written + sequence.literals;
  for (u32 at = threadIdx.x; at < sequence.copies; at += THREADS) copy[at] = (copy - sequence.distance)[at % sequence.distance];
}

// False if the page is damaged.
template <typename Codec> __device__ __forceinline__ bool decompress(const Job& job) {
  u32 read = 0, written = 0, end = job.from_bytes;
  while (read < end) {
    Sequence first = Codec::parse(job.from, read, end);
    if (first.literals >= WINDOW / 2) {
      bool copies_nothing = first.copies > 0 && first.distance - 1 >= written + first.literals;
      if (first.next > end || first.literals + first.copies > job.to_bytes - written || copies_nothing) return false;
      write_long(job, first, written);
      read = first.next;
      written += first.literals + first.copies;
      continue;
    }
    Window window = follow_chain(read, end, [&](u32 at, u64& bytes) {
      Sequence sequence = Codec::parse(job.from, at, end);
      bytes += sequence.literals + sequence.copies;
      return sequence.next;
    });
    if (window.next > end || window.total > job.to_bytes - written) return false;
    first_sequences[threadIdx.x] = window.first;
    first_outputs[threadIdx.x] = written + window.before;
    __syncthreads();
    for (u32 left = window.total; left > 0;) {
      u32 size = left > 2 * TILE ? TILE : left > TILE ? left / 2 : left;
      write_tile<Codec>(job, written, size);
      written += size;
      left -= size;
    }
    read = window.next;
  }
  return written == job.to_bytes;
}

extern "C" __global__ void __launch_bounds__(THREADS) decompress_pages_kernel(const Job* jobs, u64 count) {
  for (u64 number = blockIdx.x; number < count; number += gridDim.x) {
    const Job job = jobs[number];
    bool is_whole = job.is_lz4 ? decompress<Lz4>(job) : decompress<Snappy>(job);
    if (!is_whole && threadIdx.x == 0) atomicOr(job.failed, 1u);
  }
}
