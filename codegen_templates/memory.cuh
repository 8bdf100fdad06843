// Loads that are wider than one element.

// load_vector: copies elements into registers, in loads of up to 16 bytes.
template <int Bytes> struct Chunk { typedef uint4 Type; };
template <> struct Chunk<8> { typedef uint2 Type; };
template <> struct Chunk<4> { typedef u32 Type; };
template <> struct Chunk<2> { typedef u16 Type; };
template <> struct Chunk<1> { typedef u8 Type; };
template <typename T, int N> __device__ __forceinline__ void load_vector(T (&to)[N], const T* from) {
  typedef typename Chunk<sizeof(to)>::Type Word;
  #pragma unroll
  for (u32 i = 0; i < sizeof(to) / sizeof(Word); i++) {
    Word word = ((const Word*)from)[i];
    memcpy((u8*)to + i * sizeof(Word), &word, sizeof(Word));
  }
}

// load_word: the eight bytes at any address, from the one or two aligned words that hold them.
__device__ __forceinline__ u64 load_word(const u8* bytes) {
  u32 skipped = (u64)bytes % 8;
  const u64* words = (const u64*)(bytes - skipped);
  u64 low = words[0], high = words[skipped != 0];
  return low >> 8 * skipped | high << 1 << (63 - 8 * skipped);
}
