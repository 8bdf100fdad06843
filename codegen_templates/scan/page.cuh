// A Parquet page, and where its rows go. All of this is as in runtime/src/formats/parquet/device/jobs.rs.

// Parquet's own numbers, and two for a column that its file lacks.
enum : u64 {
  PLAIN = 0, RLE = 3, DELTA_BINARY_PACKED = 5, DELTA_LENGTH_BYTE_ARRAY = 6, DELTA_BYTE_ARRAY = 7, RLE_DICTIONARY = 8,
  BYTE_STREAM_SPLIT = 9, REPEATED = 100, ALL_NULL = 101
};

enum : u64 { BOOLEAN, SIGNED, UNSIGNED, BIG_ENDIAN_SIGNED, BINARY, TEXT };

enum : u64 { NO_LEVELS, LEVELS_IN_DATA, LEVELS_APART };

// No size or count passes 2^30.
struct Page {
  // The values that are allowed are `least` and the next `span`. A cell holds its value's distance from `base`.
  u128 least, span, base;
  Stream data, levels;
  u64 level_place, rows, encoding, kind, value_bytes;
  // A string's cell is its address. Without `validity`, no row may be NULL.
  Cells cells;
  u32* lengths;
  u8* validity;
  // Decoded already, to cells of the same width.
  u8* dictionary_cells;
  u32* dictionary_lengths;
  u64 dictionary_entries;
  // Raised if the page is damaged, or has a value that is not allowed.
  u32* failed;
  // The highest levels that there can be. A page of version 2 has so many bytes of repetition levels before the others.
  u64 most_definition, most_repetition, repetition_bytes;
  // For a leaf of a nested column, whose `rows` are its slots: where the levels go.
  u8 *definitions, *repetitions;

  __device__ __forceinline__ void fail() const { atomicOr(failed, 1u); }
  __device__ __forceinline__ const u8*& address(u32 index) const { return ((const u8**)cells.start)[index]; }
};

// For strings that lie nowhere in their page. If `wanted` passes `capacity`, the host runs the kernel again with more.
struct Room {
  u8* start;
  u64 capacity;
  u64* wanted;
};
