// Puts pieces of memory end to end, so that one copy brings them to the host. A block takes one piece.

struct Piece {
  const u8* from;
  u64 len, offset;
};

extern "C" __global__ void __launch_bounds__(THREADS) concatenate_kernel(const Piece* pieces, u32 count, u8* out) {
  for (u32 job = blockIdx.x; job < count; job += gridDim.x) {
    copy_bytes(out + pieces[job].offset, pieces[job].from, pieces[job].len, threadIdx.x, THREADS);
  }
}
