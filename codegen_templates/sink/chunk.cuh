// A column on its way to becoming a Parquet column chunk. The words are as in runtime/src/formats/parquet/device_encode.

constexpr u32 TILE_ROWS = 4096;

// What is measured of TILE_ROWS rows. Bytes are those of the PLAIN encoding.
struct Tile {
  u64 values, bytes, nans;
  // The values that no earlier row has. They become the dictionary's entries, in the order of their rows.
  u64 entries, entry_bytes;
};

struct Summary {
  // The rows of the least and of the greatest value, counted from 1. They are 0 if there is no value.
  u64 extremes[2];
  // The distinct values. Once they are too many for a dictionary, they are no longer counted.
  u64 entries;
};

struct Chunk {
  Column column;
  // The bytes of a number in the file. More than 8 are a decimal's, and the highest comes first.
  u64 plain_width;
  // A hash table with as many slots as there are rows, or null if no dictionary is wanted. A slot holds the complement
  // of its value's first row, until `write_dictionaries` replaces that by the value's code.
  u32* slots;
  u32* slot_of_row;
  Summary* summary;
  Tile* tiles;

  __device__ __forceinline__ u32 plain_bytes(u32 row) const {
    return column.is_string() ? 4 + column.string(row).len : plain_width;
  }

  __device__ __forceinline__ void write_plain(u8* to, u32 row) const {
    String string = column.is_string() ? column.string(row) : String{};
    u128 number = column.is_string() ? string.len : column.number(row);
    u32 width = column.is_string() ? 4 : plain_width;
#pragma unroll 1
    for (u32 at = 0; at < width; at++, number >>= 8) to[width > 8 ? width - 1 - at : at] = number;
    copy_bytes(to + 4, string.start, string.len);
  }
};
