// Brings the batches of a column from another library's layout to that of a scan's chunks: cells, or the addresses and
// lengths of strings, and a byte of validity for each row. The structures are as in runtime/src/table/imported/layout.rs.

// A block takes so many rows of one batch at a time, which are a tile.
constexpr u32 TILE_ROWS = 2048;

enum : u64 { BITS, BYTES, SIGNED, UNSIGNED, HALF, OFFSETS, VIEWS };

__device__ __forceinline__ bool bit_at(const u8* bits, u64 index) { return bits[index / 8] >> index % 8 & 1; }

// The bits of the single that equals a half-precision float.
__device__ __forceinline__ u32 single_of(u32 half) {
  u32 exponent = half >> 10 & 31, fraction = half & 1023;
  u32 magnitude = exponent == 0 ? __float_as_uint(fraction * (1.0f / (1 << 24)))
                                : (exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13;
  return (half & 0x8000) << 16 | magnitude;
}

struct Layout {
  u64 kind, width, first, rows;
  const u8* cells;
  i64 stride;
  const u8* validity;
  // The bits between one row's validity and the next's.
  u64 validity_step;
  // The bytes of the strings, or for views the addresses of so many buffers.
  const u8* text;
  u64 buffers;

  __device__ __forceinline__ const u8* cell(u64 row) const { return cells + (i64)(first + row) * stride; }
  __device__ __forceinline__ bool is_valid(u64 row) const {
    return !validity || bit_at(validity, (first + row) * validity_step);
  }

  __device__ __forceinline__ u128 number(u64 row) const {
    if (kind == BITS) return bit_at(cells, first + row);
    // Arrow aligns nothing to more than eight bytes.
    if (width == 16) return (u128)((const u64*)cell(row))[1] << 64 | ((const u64*)cell(row))[0];
    u64 bits = Cells{(u8*)cell(row), width}.get(0);
    u32 unused = 64 - 8 * width;
    if (kind == SIGNED) return (i128)((i64)(bits << unused) >> unused);
    return kind == BYTES ? bits != 0 : kind == HALF ? single_of(bits) : bits;
  }

  // False if there can be no such string.
  __device__ __forceinline__ bool string(u64 row, const u8*& address, u64& length) const {
    if (kind == OFFSETS) {
      u64 start = number(row);
      address = text + start;
      length = (u64)number(row + 1) - start;
    } else {
      const u32* view = (const u32*)cell(row);
      length = view[0];
      if (length > 12 && view[2] >= buffers) return false;
      address = length > 12 ? ((const u8* const*)text)[view[2]] + view[3] : (const u8*)(view + 1);
    }
    return length >> 31 == 0;
  }
};

struct Batch {
  // How many tiles the batches before it have.
  u64 first_tile;
  // Without a dictionary, `values` has the rows and `keys` has none.
  Layout values, keys;
  // A number's cell is what is left when `less` is taken from it, and may be at most `span`. The low words come first.
  u64 less[2], span[2];
  Cells cells;
  u32* lengths;
  u8* validity;
};

// The batch that has a tile.
__device__ __forceinline__ const Batch* batch_of(const Batch* batches, u64 count, u64 tile) {
  while (count > 1) {
    if (batches[count / 2].first_tile <= tile) batches += count / 2;
    count -= count / 2;
  }
  return batches;
}

// `blank` is the address that a NULL string gets.
__device__ __forceinline__ void import_tile(const Batch batch, u64 tile, const u8* blank, u32* failed) {
  const Layout &values = batch.values, &keys = batch.keys;
  u128 less = (u128)batch.less[1] << 64 | batch.less[0], span = (u128)batch.span[1] << 64 | batch.span[0];
  u64 first = (tile - batch.first_tile) * TILE_ROWS, end = lesser(first + TILE_ROWS, keys.rows ? keys.rows : values.rows);
  for (u64 row = first + threadIdx.x; row < end; row += THREADS) {
    bool is_valid = !keys.rows || keys.is_valid(row);
    u64 picked = keys.rows ? (u64)keys.number(row) : row;
    bool is_sound = !is_valid || picked < values.rows;
    is_valid = is_valid && is_sound && values.is_valid(picked);
    if (batch.validity) batch.validity[row] = is_valid;
    if (batch.lengths) {
      const u8* address = blank;
      u64 length = 0;
      if (is_valid) is_sound = values.string(picked, address, length);
      batch.cells.set(row, (u64)address);
      batch.lengths[row] = length;
    } else if (is_valid) {
      u128 cell = values.number(picked) - less;
      is_sound = cell <= span;
      batch.cells.set(row, cell);
    }
    if (!is_sound && !*(volatile u32*)failed) atomicOr(failed, 1u);
  }
}

extern "C" __global__ void __launch_bounds__(THREADS)
import_cells_kernel(const Batch* batches, u64 count, u64 tiles, u32* failed) {
  for (u64 tile = blockIdx.x; tile < tiles; tile += gridDim.x)
    import_tile(*batch_of(batches, count, tile), tile, (const u8*)batches, failed);
}
