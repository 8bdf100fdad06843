// Decodes the literals and the sequences of ZSTD blocks. Each is a serial job for a warp, and thousands run at once.
// Each function is false if the block is damaged, or has an offset of 2^27 or more.

constexpr u32 LONGEST_CODE = 11, MOST_SYMBOLS = 53;

// Three tables of states; or a Huffman table, and after it the states of its weights.
__shared__ u32 states[512 + 256 + 512];
__shared__ i16 counts[MOST_SYMBOLS];
__shared__ u8 weights[256];
// For each kind of symbol: the least value of each.
__shared__ u32 bases[3][MOST_SYMBOLS];
__shared__ u32 code_bits;

__device__ __forceinline__ u32 highest_bit(u32 value) { return 31 - __clz(value); }

// Bits from the last to the first, and zeros after those.
struct Backward {
  const u8* start;
  i32 left;

  __device__ __forceinline__ bool open(Stream bytes) {
    if (bytes.left() == 0 || bytes.end[-1] == 0) return false;
    start = bytes.at;
    left = 8 * (bytes.left() - 1) + highest_bit(bytes.end[-1]);
    return true;
  }

  __device__ __forceinline__ u64 peek(i32 bits) const {
    return left >= bits ? bits_at(start, left - bits, bits) : left > 0 ? bits_at(start, 0, left) << (bits - left) : 0;
  }

  __device__ __forceinline__ u64 take(u32 bits) {
    u64 value = peek(bits);
    left -= bits;
    return value;
  }
};

// From its low byte up: a symbol, the extra bits of its value, the bits of the next state, and that state's base.
struct State {
  u32 word;

  __device__ __forceinline__ u32 symbol() const { return word & 255; }
  __device__ __forceinline__ u32 extra_bits() const { return word >> 8 & 255; }
  __device__ __forceinline__ u32 next_bits() const { return word >> 16 & 15; }
  __device__ __forceinline__ u32 next_base() const { return word >> 20; }
};

// Fills `counts`. A count of -1 is a symbol that is rarer than one state.
__device__ bool read_counts(Stream& data, u32 most_accuracy, u32 most_symbols, u32& accuracy) {
  for (u32 symbol = 0; symbol < MOST_SYMBOLS; symbol++) counts[symbol] = 0;
  accuracy = 5 + bits_at(data.at, 0, 4);
  if (accuracy > most_accuracy) return false;
  u32 bit = 4, end = 8 * data.left();
  i32 left = 1 << accuracy;
  for (u32 symbol = 0; left > 0;) {
    if (symbol >= most_symbols || bit > end) return false;
    u32 bits = highest_bit(left + 1), low = (1 << bits) - 1, short_codes = 2 * low - left;
    u32 value = bits_at(data.at, bit, bits + 1);
    bool is_short = (value & low) < short_codes;
    value = is_short ? value & low : value > low ? value - short_codes : value;
    bit += bits + !is_short;
    counts[symbol++] = (i32)value - 1;
    left -= value == 0 ? 1 : value - 1;
    for (u32 zeros = 3; value == 1 && zeros == 3 && bit <= end; bit += 2) symbol += zeros = bits_at(data.at, bit, 2);
  }
  return left == 0 && data.skip((bit + 7) / 8);
}

__device__ void build_states(u32* table, u32 accuracy) {
  u32 size = 1 << accuracy, rare = size, at = 0;
  for (u32 symbol = 0; symbol < MOST_SYMBOLS; symbol++) {
    if (counts[symbol] < 0) table[--rare] = symbol;
  }
  for (u32 symbol = 0; symbol < MOST_SYMBOLS; symbol++) {
    for (i32 copy = 0; copy < counts[symbol]; copy++) {
      table[at] = symbol;
      do at = (at + size / 2 + size / 8 + 3) & (size - 1);
      while (at >= rare);
    }
    if (counts[symbol] < 0) counts[symbol] = 1;
  }
  for (at = 0; at < size; at++) {
    u32 rank = counts[table[at]]++, bits = accuracy - highest_bit(rank);
    table[at] |= bits << 16 | ((rank << bits) - size) << 20;
  }
}

// Gives the number of weights, or zero.
__device__ __forceinline__ u32 read_weights(Stream tree) {
  if (!tree.skip(1)) return 0;
  const u8* first = tree.at;
  u32 head = first[-1], count = 0, accuracy;
  if (!tree.skip(head < 128 ? head : (head - 126) / 2)) return 0;
  if (head >= 128) {
    for (; count < head - 127; count++) weights[count] = first[count / 2] >> (count % 2 ? 0 : 4) & 15;
    return count;
  }
  Stream coded = {first, tree.at};
  Backward bits;
  if (!read_counts(coded, 6, LONGEST_CODE + 1, accuracy) || !bits.open(coded)) return 0;
  u32* table = states + (2 << LONGEST_CODE) / sizeof(u32);
  build_states(table, accuracy);
  State now = {table[bits.take(accuracy)]}, other = {table[bits.take(accuracy)]};
  while (count < 254) {
    weights[count++] = now.symbol();
    State next = {table[now.next_base() + bits.take(now.next_bits())]};
    now = other;
    other = next;
    if (bits.left < 0) return weights[count] = now.symbol(), count + 1;
  }
  return 0;
}

// An entry has a symbol, and above it the length of its code. Gives the longest length, or zero.
__device__ __forceinline__ u32 build_codes(Stream tree, u16* table) {
  u32 count = read_weights(tree), total = 0;
  for (u32 symbol = 0; symbol < count; symbol++) total += 1 << weights[symbol] >> 1;
  if (total == 0 || total >> LONGEST_CODE) return 0;
  u32 longest = highest_bit(total) + 1, rest = (1 << longest) - total;
  if (rest & (rest - 1)) return 0;
  weights[count++] = highest_bit(rest) + 1;
  // Each weight's entries follow those of the lighter ones.
  for (u32 weight = 0; weight <= longest + 1; weight++) counts[weight] = 0;
  for (u32 symbol = 0; symbol < count; symbol++) counts[weights[symbol] + 1] += 1 << weights[symbol] >> 1;
  for (u32 weight = 1; weight <= longest; weight++) counts[weight] += counts[weight - 1];
  for (u32 symbol = 0; symbol < count; symbol++) {
    u32 weight = weights[symbol], at = counts[weight], end = counts[weight] += 1 << weight >> 1;
    for (; at < end; at++) table[at] = symbol | (longest + 1 - weight) << 8;
  }
  return longest;
}

__device__ __forceinline__ bool decode_literals(const ZstdBlock& block) {
  u32 lane = threadIdx.x, count = block.literal_count;
  if (block.literal_form == RAW_LITERALS) return true;
  if (block.literal_form == REPEATED_LITERAL) {
    for (u32 at = lane; at < count; at += 32) block.decoded[at] = *block.literals.at;
    return true;
  }
  u16* table = (u16*)states;
  if (lane == 0) code_bits = build_codes(block.tree, table);
  __syncthreads();
  u32 longest = code_bits, streams = block.literal_form == ONE_STREAM ? 1 : 4, each = (count + streams - 1) / streams;
  if (longest == 0 || (streams - 1) * each > count) return false;
  if (lane >= streams) return true;
  Stream data = block.literals;
  if (block.tree.at == data.at) data.skip(1 + (*data.at < 128 ? *data.at : (*data.at - 126) / 2));
  const u8* sizes = data.at;
  if (!data.skip(2 * (streams - 1))) return false;
  for (u32 earlier = 0; earlier < lane; earlier++) {
    if (!data.skip(bits_at(sizes, 16 * earlier, 16))) return false;
  }
  Stream own = data;
  if (lane + 1 < streams) {
    if (!data.skip(bits_at(sizes, 16 * lane, 16))) return false;
    own.end = data.at;
  }
  Backward bits;
  if (!bits.open(own)) return false;
  for (u32 at = lane * each, end = lesser(at + each, count); at < end;) {
    u64 window = bits.peek(5 * LONGEST_CODE) << (64 - 5 * LONGEST_CODE);
    for (u32 last = lesser(at + 5, end); at < last; at++) {
      u32 entry = table[window >> (64 - longest)];
      block.decoded[at] = entry;
      window <<= entry >> 8;
      bits.left -= entry >> 8;
    }
  }
  return bits.left == 0;
}

enum { LITERAL_LENGTHS, OFFSETS, MATCH_LENGTHS };
enum { PREDEFINED, ONE_SYMBOL, DESCRIBED, AS_BEFORE };

__device__ __forceinline__ u32 extra_bits(u32 kind, u32 symbol) {
  if (kind == OFFSETS) return symbol;
  u32 rank = symbol - (kind == LITERAL_LENGTHS ? 16 : 32);
  if (rank > symbol) return 0;
  // A digit for each of the first symbols that have any.
  if (kind == LITERAL_LENGTHS) return rank < 9 ? 0x433221111 >> 4 * rank & 15 : rank - 3;
  return rank < 11 ? 0x54433221111 >> 4 * rank & 15 : rank - 4;
}

// Passes over a section's description of one table. It fills `counts`, unless the table is an earlier block's.
__device__ bool read_table(Stream& data, u32 modes, u32 kind, u32& accuracy) {
  u32 mode = modes >> (6 - 2 * kind) & 3, symbols = kind == LITERAL_LENGTHS ? 36 : kind == OFFSETS ? 27 : MOST_SYMBOLS;
  if (mode == DESCRIBED) return read_counts(data, kind == OFFSETS ? 8 : 9, symbols, accuracy);
  if (mode == ONE_SYMBOL && (!data.skip(1) || data.at[-1] >= symbols)) return false;
  // A digit is one more than a count.
  const char* usual = kind == LITERAL_LENGTHS ? "543333333333322233333333343222220000"
                      : kind == OFFSETS       ? "22222233322222222222222200000"
                                              : "25433333322222222222222222222222222222222222220000000";
  for (u32 symbol = 0; symbol < MOST_SYMBOLS; symbol++) {
    counts[symbol] = mode == ONE_SYMBOL ? symbol == data.at[-1] : *usual ? *usual++ - '1' : 0;
  }
  accuracy = mode == ONE_SYMBOL ? 0 : kind == OFFSETS ? 5 : 6;
  return true;
}

// Leaves `section` after the descriptions of so many tables.
__device__ __forceinline__ bool read_tables(Stream& section, u32 tables, u32& accuracy) {
  u32 modes = *section.at++;
  for (u32 kind = 0; kind < tables; kind++) {
    if (!read_table(section, modes, kind, accuracy)) return false;
  }
  return true;
}

// Takes so many of the lowest bits.
__device__ __forceinline__ u32 split_off(u64& word, u32 bits) {
  u32 low = (u32)word & ((1u << bits) - 1);
  word >>= bits;
  return low;
}

__device__ __forceinline__ bool decode_sequences(const ZstdBlock& block) {
  Stream section = block.section;
  Backward bits;
  u32 accuracy;
  if (!read_tables(section, 3, accuracy) || !bits.open(section)) return false;
  u32* tables[3] = {states, states + 512, states + 512 + 256};
  State now[3];
  #pragma unroll
  for (u32 kind = 0; kind < 3; kind++) {
    section = block.tables[kind];
    if (!read_tables(section, kind + 1, accuracy)) return false;
    build_states(tables[kind], accuracy);
    for (u32 at = 0; at < 1 << accuracy; at++) tables[kind][at] |= extra_bits(kind, tables[kind][at] & 255) << 8;
    for (u32 symbol = 0, base = kind == MATCH_LENGTHS ? 3 : 0; kind != OFFSETS && symbol < MOST_SYMBOLS; symbol++) {
      bases[kind][symbol] = base;
      base += 1 << lesser(extra_bits(kind, symbol), 16u);
    }
    now[kind].word = tables[kind][bits.take(accuracy)];
  }

  u32 recent[3] = {INHERITED | UNCHANGED, INHERITED | 1 << WHICH_SHIFT | UNCHANGED, INHERITED | 2 << WHICH_SHIFT | UNCHANGED};
  u32 literal_end = 0, output_end = 0, count = block.sequence_count, largest = 0;
  u64* __restrict__ words = block.sequences;
  for (u32 number = 0; number < count; number++) {
    u64 extras = bits.take(now[0].extra_bits() + now[1].extra_bits() + now[2].extra_bits());
    u32 literals = bases[LITERAL_LENGTHS][now[LITERAL_LENGTHS].symbol()] + split_off(extras, now[LITERAL_LENGTHS].extra_bits());
    u32 copies = bases[MATCH_LENGTHS][now[MATCH_LENGTHS].symbol()] + split_off(extras, now[MATCH_LENGTHS].extra_bits());
    u32 code = (1 << now[OFFSETS].symbol()) + (u32)extras;
    u64 nexts = bits.take(number + 1 < count ? now[0].next_bits() + now[1].next_bits() + now[2].next_bits() : 0);
    #pragma unroll
    for (u32 turn = 0; turn < 3; turn++) {
      u32 kind = (OFFSETS + turn) % 3;
      now[kind].word = tables[kind][now[kind].next_base() + split_off(nexts, now[kind].next_bits())];
    }

    u32 which = code > 3 ? 4 : code - 1 + (literals == 0);
    u32 offset = which == 4 ? code - 3 : which == 3 ? recent[0] - 1 : which == 2 ? recent[2] : which == 1 ? recent[1] : recent[0];
    recent[2] = which >= 2 ? recent[1] : recent[2];
    recent[1] = which >= 1 ? recent[0] : recent[1];
    recent[0] = offset;
    literal_end += literals;
    output_end += literals + copies;
    largest |= code | (which == 3 && offset == 0 ? INHERITED : 0);
    if (output_end > BLOCK_BYTES) return false;
    words[number] = literal_end | (u64)output_end << END_BITS | (u64)offset << 2 * END_BITS;
  }
  output_end += block.literal_count - literal_end;
  words[count] = block.literal_count | (u64)output_end << END_BITS;
  for (u32 which = 0; which < 3; which++) words[count + 1 + which] = recent[which];
  return bits.left == 0 && literal_end <= block.literal_count && output_end <= BLOCK_BYTES && largest < INHERITED;
}

extern "C" __global__ void __launch_bounds__(32) decode_entropy_kernel(const ZstdBlock* blocks, u64 count) {
  // The sequences go first, since they take longest.
  for (u64 job = blockIdx.x; job < 2 * count; job += gridDim.x) {
    const ZstdBlock& block = blocks[job % count];
    bool is_whole = job >= count ? decode_literals(block) : threadIdx.x > 0 || block.sequence_count == 0 || decode_sequences(block);
    if (!is_whole) atomicOr(block.failed, 1u);
    __syncthreads();
  }
}
