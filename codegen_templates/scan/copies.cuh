// Carries out the literals and copies of a compressed page, a tile of its output at a time.
//
// Each byte of a tile is first given a source: a literal, or an earlier byte of the output. Sources within the tile are
// followed until they leave it, first within each warp's own part. Then all its bytes are fetched at once.

// Literal bytes, and then a copy of earlier output. Either may be empty.
struct Sequence {
  u32 literal_at, literals, distance, copies;
};

struct Output {
  const u8* literals;
  u8* start;
  u32 written;
};

constexpr u32 LITERAL = 1u << 31;
constexpr u32 TILE = 32 * THREADS, LOADS_IN_FLIGHT = 8;

// At first only the heads have sources: the bytes at which a literal or a copy starts, and every 32nd.
__shared__ u32 sources[TILE], heads[TILE / 32];
__shared__ u32 copies_from_nowhere;

// A stretch of the output.
struct Tile {
  u32 first, end;

  // Notes the heads of a run of bytes whose sources are consecutive, as far as it lies in the tile.
  __device__ __forceinline__ void note_run(u32 start, u32 bytes, u32 source) const {
    u32 from = greater(start, first), to = lesser(start + bytes, end);
    if (from >= to) return;
    atomicOr(heads + (from - first) / 32, 1u << (from - first) % 32);
    for (u32 at = from - first; at < to - first; at = (at | 31) + 1) sources[at] = source + (first + at - start);
  }

  // The sequence's output begins at `start`.
  __device__ __forceinline__ void note(u32 start, const Sequence& sequence) const {
    u32 copy = start + sequence.literals;
    if (sequence.copies > 0 && sequence.distance - 1 >= copy) atomicOr(&copies_from_nowhere, 1u);
    note_run(start, sequence.literals, LITERAL | sequence.literal_at);
    note_run(copy, sequence.copies, copy - sequence.distance);
  }
};

// Gives each byte of this warp's part a source outside that part.
__device__ __forceinline__ void follow_sources(u32 tile, u32 size) {
  u32 lane = threadIdx.x % 32, each = (size + THREADS - 1) / THREADS * 32, part = threadIdx.x / 32 * each;
  for (u32 row = part; row < lesser(part + each, size); row += 32) {
    u32 head = 31 - __clz((heads[row / 32] | 1) & ~0u >> (31 - lane));
    u32 source = row + lane < size ? sources[row + head] + lane - head : LITERAL;
    while (__ballot_sync(0xffffffffu, source - tile - row < 32)) {
      source = __shfl_sync(0xffffffffu, source, source - tile - row < 32 ? source - tile - row : lane);
    }
    if (source - tile - part < each) source = sources[source - tile];
    __syncwarp();
    sources[row + lane] = source;
    __syncwarp();
  }
}

// False if a copy starts before the output does.
template <typename Each> __device__ __forceinline__ bool write_tile(const Output& to, u32 size, Each each) {
  u32 thread = threadIdx.x, tile = to.written;
  heads[thread] = 0;
  if (thread == 0) copies_from_nowhere = 0;
  __syncthreads();
  each(Tile{tile, tile + size});
  __syncthreads();
  bool is_whole = !copies_from_nowhere;
  if (is_whole) follow_sources(tile, size);
  __syncthreads();
  for (u32 first = thread; is_whole && first < size; first += LOADS_IN_FLIGHT * THREADS) {
    u8 bytes[LOADS_IN_FLIGHT];
    #pragma unroll
    for (u32 i = 0; i < LOADS_IN_FLIGHT; i++) {
      if (first + i * THREADS >= size) break;
      u32 source = sources[first + i * THREADS];
      while (source - tile < size) source = sources[source - tile];
      bytes[i] = *(source & LITERAL ? to.literals + (source ^ LITERAL) : to.start + source);
    }
    #pragma unroll
    for (u32 i = 0; i < LOADS_IN_FLIGHT; i++) {
      if (first + i * THREADS < size) to.start[tile + first + i * THREADS] = bytes[i];
    }
  }
  return is_whole;
}

// Writes so many bytes. Between them, the threads' calls of `each(tile)` must note every sequence that is in the tile.
template <typename Each> __device__ __forceinline__ bool write_sequences(Output& to, u32 bytes, Each each) {
  while (bytes > 0) {
    u32 size = bytes > 2 * TILE ? TILE : bytes > TILE ? bytes / 2 : bytes;
    if (!write_tile(to, size, each)) return false;
    to.written += size;
    bytes -= size;
  }
  return true;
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
