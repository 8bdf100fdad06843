// Snappy, LZ4 and the second half of ZSTD, a block of threads to a page. Each function is false if the page is damaged.

enum : u64 { SNAPPY, LZ4, ZSTD };

// As in runtime/src/formats/parquet/device/jobs.rs. No size passes 2^30.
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
    const u8* rest = from + at + 1;
    u32 kind = rest[-1] & 3, length = rest[-1] >> 2, more = kind == 3 ? 4 : kind, literals = kind == 0 ? length + 1 : 0;
    if (literals > 60) {
      more = length - 59;
      literals = 1 + lesser<u32>(bits_at(rest, 0, 8 * more), TOO_LONG);
    }
    at += 1 + more + literals;
    u32 distance = rest[0] | (kind == 1 ? length >> 3 : rest[1]) << 8;
    if (kind == 3) distance = bits_at(rest, 0, 32);
    return {at - literals, literals, distance, kind == 0 ? 0 : kind == 1 ? (length & 7) + 4 : length + 1};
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

template <typename Codec> __device__ __forceinline__ bool decompress(const Job& job) {
  Output to = {job.from, job.to, 0};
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
    u32 own_start = to.written + window.before;
    bool is_whole = write_sequences(to, window.total, [&](Tile tile) {
      for (u32 at = window.first, start = own_start; at < window.end && start < tile.end;) {
        Sequence sequence = Codec::parse(job.from, at, end);
        tile.note(start, sequence);
        start += sequence.literals + sequence.copies;
      }
    });
    if (!is_whole) return false;
    read = window.next;
  }
  return to.written == job.to_bytes;
}

__device__ __forceinline__ bool finish_zstd(const Job& job, const ZstdBlock* blocks) {
  // The sequences of a damaged block are not to be trusted.
  if (block_sum(*(volatile u32*)job.failed) > 0) return false;
  Output to = {job.from, job.to, 0};
  Recent recent = {1, 4, 8};
  for (const ZstdBlock* block = blocks + job.first_block; block < blocks + job.first_block + job.blocks; block++) {
    const u64* words = block->sequences;
    auto output_end = [](u64 word) { return (u32)(word >> END_BITS) & END_MASK; };
    u32 last = block->sequence_count, bytes = last > 0 ? output_end(words[last]) : block->literal_count;
    if (bytes > job.to_bytes - to.written) return false;
    to.literals = block->literal_form == RAW_LITERALS ? block->literals.at : block->decoded;
    if (last == 0) {
      write_one(to, {0, bytes, 0, 0});
      continue;
    }
    u32 block_start = to.written, number = threadIdx.x;
    bool is_whole = write_sequences(to, bytes, [&](Tile tile) {
      for (; number <= last; number += THREADS) {
        u64 word = words[number], before = number > 0 ? words[number - 1] : 0;
        u32 literal_at = before & END_MASK, literals = (word & END_MASK) - literal_at;
        u32 copies = output_end(word) - output_end(before) - literals;
        tile.note(block_start + output_end(before), Sequence{literal_at, literals, recent.resolve(word >> 2 * END_BITS), copies});
        if (block_start + output_end(word) > tile.end) break;
      }
    });
    if (!is_whole) return false;
    recent = {recent.resolve(words[last + 1]), recent.resolve(words[last + 2]), recent.resolve(words[last + 3])};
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
