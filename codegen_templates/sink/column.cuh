// A column of a result, as the encoders read it. The words are as in runtime/src/formats/device_encode.

enum Kind : u64 { BOOLEAN, SIGNED, UNSIGNED, FLOAT, DECIMAL, DATE, TIMESTAMP, TEXT, BINARY };

constexpr u32 INLINE_BYTES = 12;

struct String {
  const u8* start;
  u32 len;
};

struct Column {
  Kind kind;
  Cells cells;
  const u8* validity;
  // The bytes of long strings, in buffers that start so far apart.
  const u8* text;
  u64 buffer_bytes;

  __device__ __forceinline__ bool is_valid(u32 row) const { return !validity || validity[row]; }
  __device__ __forceinline__ bool is_string() const { return kind >= TEXT; }

  // An integer, or the bits of a float with their sign extended.
  __device__ __forceinline__ i128 number(u32 row) const {
    u128 cell = cells.get(row);
    if (cells.width == 16 || kind == UNSIGNED) return cell;
    u32 spare = 64 - 8 * cells.width;
    return (i64)((u64)cell << spare) >> spare;
  }

  __device__ __forceinline__ String string(u32 row) const {
    const u8* view = cells.start + 16 * (u64)row;
    uint4 words = *(const uint4*)view;
    return {words.x <= INLINE_BYTES ? view + 4 : text + words.z * buffer_bytes + words.w, words.x};
  }

  // For a column of floats: the bits of a number without its sign, and those of infinity. Any that are greater are NaN.
  __device__ __forceinline__ u64 magnitude(u64 bits) const { return bits & ~0ull >> (65 - 8 * cells.width); }
  __device__ __forceinline__ u64 infinity() const { return cells.width == 4 ? 0xffull << 23 : 0x7ffull << 52; }
};

// Up to eight of the bytes from `at` to `len`, of which there is at least one.
__device__ __forceinline__ u64 word_at(const u8* bytes, u32 at, u32 len) {
  return bits_at(bytes + at, 0, 8 * lesser(len - at, 8u));
}

// How many of their first `most` bytes are the same.
__device__ __forceinline__ u32 common_bytes(const u8* a, const u8* b, u32 most) {
#pragma unroll 1
  for (u32 at = 0; at < most; at += 8) {
    u64 difference = word_at(a, at, most) ^ word_at(b, at, most);
    if (difference) return at + (__ffsll(difference) - 1) / 8;
  }
  return most;
}
