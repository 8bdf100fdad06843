// Parquet's two streams of integers. All threads call these together, and agree on whether the stream is whole.

// Runs of one value, and runs of packed values. Thread `index % THREADS` calls `visit(index, value)`.
template <typename Visit> __device__ __forceinline__ bool for_each_in_runs(Stream data, u32 width, u32 count, Visit visit) {
  for (u32 done = 0; done < count;) {
    u64 header;
    if (!data.varint(header) || header >> 32) return false;
    bool is_packed = header & 1;
    u32 values = lesser<u64>(header >> 1 << (is_packed ? 3 : 0), count - done);
    u32 stride = is_packed ? width : 0, bits = is_packed ? width : (width + 7) / 8 * 8;
    const u8* run = data.at;
    if (!data.skip(is_packed ? ((u64)values * width + 7) / 8 : bits / 8)) return false;
    for (u32 i = (threadIdx.x - done) % THREADS; i < values; i += THREADS) {
      visit(done + i, (u32)bits_at(run, (u64)i * stride, bits));
    }
    done += values;
  }
  return true;
}

// Blocks of differences, in miniblocks that each have their own width. Some thread calls `visit(index, value)`, and a
// barrier follows. `data` moves past the stream.
template <typename Visit> __device__ __forceinline__ bool for_each_delta(Stream& data, u32 count, Visit visit) {
  u64 per_block, miniblocks, stated, last, least;
  if (!data.varint(per_block) || !data.varint(miniblocks) || !data.varint(stated) || !data.zigzag(last)) return false;
  if (stated != count || per_block - 1 >= 1 << 24 || miniblocks - 1 >= 1 << 16) return false;
  if ((u32)per_block % ((u32)miniblocks * 8) != 0) return false;
  u32 per_miniblock = (u32)per_block / (u32)miniblocks, deltas = count - 1;

  // This walk checks the bounds, so the threads' own need not.
  Stream block = data;
  for (u32 done = 0; done < deltas;) {
    if (!data.zigzag(least)) return false;
    const u8* widths = data.at;
    if (!data.skip(miniblocks)) return false;
    for (u32 i = 0; i < miniblocks && done < deltas; i++, done += per_miniblock) {
      if (widths[i] > 64 || !data.skip(per_miniblock / 8 * widths[i])) return false;
    }
  }

  if (threadIdx.x == 0) visit(0, last);
  u32 block_start = 0;
  for (u32 index = threadIdx.x; index - threadIdx.x < deltas; index += THREADS) {
    u64 delta = 0, total;
    while (index < deltas) {
      Stream inside = block;
      inside.zigzag(least);
      const u8* widths = inside.at;
      u32 passed = lesser<u32>((index - block_start) / per_miniblock, miniblocks);
      inside.at += miniblocks;
      for (u32 i = 0; i < passed; i++) inside.at += per_miniblock / 8 * widths[i];
      if (passed < miniblocks) {
        delta = least + bits_at(inside.at, (index - block_start) % per_miniblock * widths[passed], widths[passed]);
        break;
      }
      block = inside;
      block_start += per_block;
    }
    u64 before = sum_before(delta, total);
    if (index < deltas) visit(index + 1, last + before + delta);
    last += total;
  }
  __syncthreads();
  return true;
}
