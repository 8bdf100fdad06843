// A block of a ZSTD frame (RFC 8878), as runtime/src/formats/parquet/device/zstd.rs finds it.

enum : u64 { RAW_LITERALS, REPEATED_LITERAL, ONE_STREAM, FOUR_STREAMS };

struct ZstdBlock {
  u64 literal_form, literal_count;
  // The tree is at the start of this block's literals, or of an earlier block's.
  Stream literals, tree;
  // Each starts at its byte of modes. Those for literal lengths, offsets and match lengths may be earlier blocks'.
  Stream section, tables[3];
  u64 sequence_count;
  // What `decode_entropy` writes: the literals, unless they are raw; and a word for each sequence, one for the literals
  // after the last, and the three recent offsets that the block leaves.
  u8* decoded;
  u64* sequences;
  u32* failed;
};

// A sequence's word has where its literals and its output end, each in so many bits, and then its offset.
constexpr u32 END_BITS = 18, END_MASK = (1 << END_BITS) - 1, BLOCK_BYTES = 128 << 10;

// Blocks are decoded at once, so none knows the recent offsets that it starts with. An offset with this bit stands for
// one of those, less what is missing from its low bits.
constexpr u32 INHERITED = 1 << 27, WHICH_SHIFT = 25, UNCHANGED = (1 << WHICH_SHIFT) - 1;

// The three offsets that were used last. `resolve` gives what an inherited offset stands for, if it inherits from these.
struct Recent {
  u32 first, second, third;

  __device__ __forceinline__ u32 resolve(u32 offset) const {
    u32 which = offset >> WHICH_SHIFT & 3;
    return offset & INHERITED ? (which == 0 ? first : which == 1 ? second : third) - (~offset & UNCHANGED) : offset;
  }
};
