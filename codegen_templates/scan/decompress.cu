// Snappy, LZ4 and the second half of ZSTD, a block of threads to a page. Each function is false if the page is damaged.

enum : u64 { SNAPPY, LZ4, ZSTD };

// As in runtime/src/scan/parquet/jobs.rs. No size passes 2^30.
struct Job {
  const u8* from;
  u64 from_bytes;
  u8* to;
  u64 to_bytes, codec, first_block, blocks;
  u32* failed;
};

// Longer than any page, and yet a sum of three fits.
constexpr u32 TOO_LONG = (1u << 30) + 1;

// `parse` reads the sequence at `at`, and moves that past it.
struct Snappy {
  static __device__ __forceinline__ Sequence parse(const u8* from, u32& at, u32) {
    u64 bytes = bits_at(from + at, 0, 40);
    u32 kind = bytes & 3, length = (bytes & 0xff) >> 2, rest = bytes >> 8;
    if (kind > 0) {
      at += kind == 3 ? 5 : kind + 1;
      if (kind == 1) return {0, 0, (length >> 3 << 8) | (rest & 0xff), (length & 7) + 4};
      return {0, 0, kind == 2 ? rest & 0xffff : rest, length + 1};
    }
    u32 more = length < 60 ? 0 : length - 59;
    u32 literals = 1 + (more ? lesser(rest & (~0u >> (32 - 8 * more)), TOO_LONG) : length);
    at += 1 + more + literals;
    return {at - literals, literals, 0, 0};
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

  static __device__ __forceinline__ Sequence parse(const u8* from, u32& at, u32 end) {
    u32 token = from[at++], literals = length(token >> 4, from, at, end), literal_at = at;
    at += literals;
    if (at >= end) return {literal_at, literals, 0, 0};
    u32 distance = from[at] | from[at + 1] << 8;
    at += 2;
    return {literal_at, literals, distance, 4 + length(token & 15, from, at, end)};
  }
};

// For each segment of the window: its first sequence, and where the output of that starts.
__shared__ u32 first_sequences[THREADS], first_outputs[THREADS];

template <typename Codec> struct WindowCursor {
  const u8* from;
  u32 end, at;

  __device__ __forceinline__ u32 seek(u32 byte) {
    u32 segment = 0;
    for (u32 step = THREADS / 2; step > 0; step /= 2) segment += first_outputs[segment + step] <= byte ? step : 0;
    at = first_sequences[segment];
    return first_outputs[segment];
  }

  __device__ __forceinline__ Sequence next() { return Codec::parse(from, at, end); }
};

template <typename Codec> __device__ __forceinline__ bool decompress(const Job& job) {
  Output to = {job.from, job.to, 0, job.failed};
  for (u32 read = 0, end = job.from_bytes; read < end;) {
    u32 after = read;
    Sequence first = Codec::parse(job.from, after, end);
    if (first.literals >= WINDOW / 2) {
      bool copies_nothing = first.copies > 0 && first.distance - 1 >= to.written + first.literals;
      if (after > end || first.literals + first.copies > job.to_bytes - to.written || copies_nothing) return false;
      write_one(to, first);
      read = after;
      continue;
    }
    Window window = follow_chain(read, end, [&](u32 at, u64& bytes) {
      Sequence sequence = Codec::parse(job.from, at, end);
      bytes += sequence.literals + sequence.copies;
      return at;
    });
    if (window.next > end || window.total > job.to_bytes - to.written) return false;
    first_sequences[threadIdx.x] = window.first;
    first_outputs[threadIdx.x] = to.written + window.before;
    __syncthreads();
    write_sequences(to, WindowCursor<Codec>{job.from, end, 0}, window.total);
    read = window.next;
  }
  return to.written == job.to_bytes;
}

struct ZstdCursor {
  // The block's sequences, the number of the last, and where its output starts.
  const u64* words;
  u32 last, start;
  // The offsets that were recent when it began.
  u32 recent[3];
  u32 number, literal_end, output_end;

  __device__ __forceinline__ u32 resolve(u32 offset) const {
    u32 which = offset >> WHICH_SHIFT & 3;
    return offset & INHERITED ? (which == 0 ? recent[0] : which == 1 ? recent[1] : recent[2]) - (~offset & UNCHANGED) : offset;
  }

  __device__ __forceinline__ u32 seek(u32 byte) {
    number = literal_end = output_end = 0;
    for (u32 end = last; number < end;) {
      u32 middle = (number + end) / 2;
      if ((words[middle] >> END_BITS & END_MASK) <= byte - start) number = middle + 1;
      else end = middle;
    }
    if (number > 0) number--, next();
    return start + output_end;
  }

  __device__ __forceinline__ Sequence next() {
    u64 word = words[number++];
    u32 literal_at = literal_end, output_at = output_end;
    literal_end = word & END_MASK;
    output_end = word >> END_BITS & END_MASK;
    u32 literals = literal_end - literal_at;
    return {literal_at, literals, resolve(word >> 2 * END_BITS), output_end - output_at - literals};
  }
};

__device__ __forceinline__ bool finish_zstd(const Job& job, const ZstdBlock* blocks) {
  // The sequences of a damaged block are not to be trusted.
  if (block_sum(*(volatile u32*)job.failed) > 0) return false;
  Output to = {job.from, job.to, 0, job.failed};
  ZstdCursor cursor = {nullptr, 0, 0, {1, 4, 8}};
  for (const ZstdBlock* block = blocks + job.first_block; block < blocks + job.first_block + job.blocks; block++) {
    to.literals = block->literal_form == RAW_LITERALS ? block->literals.at : block->decoded;
    cursor.words = block->sequences;
    cursor.last = block->sequence_count;
    cursor.start = to.written;
    u32 bytes = cursor.last > 0 ? cursor.words[cursor.last] >> END_BITS : block->literal_count;
    if (bytes > job.to_bytes - to.written) return false;
    if (cursor.last == 0) {
      write_one(to, {0, bytes, 0, 0});
      continue;
    }
    write_sequences(to, cursor, bytes);
    const u64* left = cursor.words + cursor.last + 1;
    cursor = {nullptr, 0, 0, {cursor.resolve(left[0]), cursor.resolve(left[1]), cursor.resolve(left[2])}};
  }
  return to.written == job.to_bytes;
}

extern "C" __global__ void __launch_bounds__(THREADS)
decompress_pages_kernel(const Job* jobs, u64 count, const ZstdBlock* blocks) {
  for (u64 number = blockIdx.x; number < count; number += gridDim.x) {
    const Job job = jobs[number];
    bool is_whole = job.codec == SNAPPY ? decompress<Snappy>(job) : job.codec == LZ4 ? decompress<Lz4>(job) : finish_zstd(job, blocks);
    if (!is_whole && threadIdx.x == 0) atomicOr(job.failed, 1u);
  }
}
