// Carries out the literals and copies of a compressed page, a tile of its output at a time.
//
// Each byte of a tile is first given a source: a literal, or an earlier byte of the output. Sources within the tile are
// followed until they leave it. Then all its bytes are fetched at once.

// Literal bytes, and then a copy of earlier output. Either may be empty.
struct Sequence {
  u32 literal_at, literals, distance, copies;
};

struct Output {
  const u8* literals;
  u8* start;
  u32 written;
  u32* failed;
};

constexpr u32 LITERAL = 1u << 31;
// Odd, so that threads which each fill so many sources do not collide on a bank.
constexpr u32 MOST_PER_THREAD = 31, TILE = MOST_PER_THREAD * THREADS;
constexpr u32 LOADS_IN_FLIGHT = 8;

__shared__ u32 sources[TILE];

// The sources of the output's bytes from `first` to `end`.
template <typename Cursor> __device__ __forceinline__ void find_sources(const Output& to, Cursor cursor, u32 first, u32 end) {
  u32 output = cursor.seek(first), tile = to.written;
  Sequence sequence = {0, 0, 0, 0};
  for (u32 byte = first; byte < end; byte++) {
    while (byte - output >= sequence.literals + sequence.copies) {
      output += sequence.literals + sequence.copies;
      sequence = cursor.next();
    }
    u32 source = byte - sequence.distance;
    if (byte - output < sequence.literals) {
      source = LITERAL | (sequence.literal_at + byte - output);
    } else if (sequence.distance - 1 >= byte) {
      atomicOr(to.failed, 1u);
      source = LITERAL;
    } else if (source >= first) {
      source = sources[source - tile];
    }
    sources[byte - tile] = source;
  }
}

template <typename Cursor> __device__ __forceinline__ void write_tile(const Output& to, Cursor cursor, u32 size) {
  u32 thread = threadIdx.x, tile = to.written, each = (size + THREADS - 1) / THREADS | 1;
  if (thread * each < size) find_sources(to, cursor, tile + thread * each, tile + lesser((thread + 1) * each, size));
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
      bytes[i] = *(source & LITERAL ? to.literals + (source ^ LITERAL) : to.start + source);
    }
    #pragma unroll
    for (u32 i = 0; i < LOADS_IN_FLIGHT; i++) {
      if (first + i * THREADS < size) to.start[tile + first + i * THREADS] = bytes[i];
    }
  }
  __syncthreads();
}

// Writes so many bytes. `cursor.seek(byte)` goes to a sequence at or before the one that makes a byte of the output, and
// gives where its output starts. `cursor.next()` yields the sequences from there.
template <typename Cursor> __device__ __forceinline__ void write_sequences(Output& to, Cursor cursor, u32 bytes) {
  while (bytes > 0) {
    u32 size = bytes > 2 * TILE ? TILE : bytes > TILE ? bytes / 2 : bytes;
    write_tile(to, cursor, size);
    to.written += size;
    bytes -= size;
  }
}

// For a sequence with a long literal, whose copy has been checked.
__device__ __forceinline__ void write_one(Output& to, const Sequence& sequence) {
  const u8* __restrict__ from = to.literals + sequence.literal_at;
  u8* __restrict__ literals = to.start + to.written;
  #pragma unroll 8
  for (u32 at = threadIdx.x; at < sequence.literals; at += THREADS) literals[at] = from[at];
  __syncthreads();
  u8* copy = to.start + to.written + sequence.literals;
  for (u32 at = threadIdx.x; at < sequence.copies; at += THREADS) copy[at] = (copy - sequence.distance)[at % sequence.distance];
  to.written += sequence.literals + sequence.copies;
}
