// Decodes the literals and the sequences of ZSTD blocks. Each is a job for a warp, and thousands run at once.
// Each function is false if the block is damaged, or has an offset of 2^27 or more.

constexpr u32 LONGEST_CODE = 11, MOST_SYMBOLS = 53, ALL_LANES = 0xffffffffu;

// Three tables of states; or a Huffman table, and after it the states of its weights.
__shared__ u32 states[512 + 256 + 512];
__shared__ i16 counts[MOST_SYMBOLS];
__shared__ u8 weights[256];
// For each kind of symbol: the least value of each.
__shared__ u32 bases[3][MOST_SYMBOLS];
__shared__ u32 code_bits, accuracies[3];
// The words of the stream that the next 32 sequences may take.
constexpr i32 WINDOW_WORDS = 96;
__shared__ u32 window[WINDOW_WORDS];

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

// From its low byte up: a symbol, all the bits that it takes, those of them that are the next state's, and that state's
// base. The other bits are its value's. Three words can be added, which gives the sums of their bits.
struct State {
  u32 word;

  __device__ __forceinline__ u32 symbol() const { return word & 255; }
  __device__ __forceinline__ u32 all_bits() const { return word >> 8 & 255; }
  __device__ __forceinline__ u32 extra_bits() const { return all_bits() - next_bits(); }
  __device__ __forceinline__ u32 next_bits() const { return word >> 16 & 31; }
  __device__ __forceinline__ u32 next_base() const { return word >> 21; }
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
    table[at] |= bits << 8 | bits << 16 | ((rank << bits) - size) << 21;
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

// The sum over this lane and those before it, among groups of `lanes`.
__device__ __forceinline__ u64 running_sum(u64 value, u32 lanes) {
  for (u32 distance = 1; distance < lanes; distance *= 2) {
    u64 earlier = __shfl_up_sync(ALL_LANES, value, distance);
    if (threadIdx.x % lanes >= distance) value += earlier;
  }
  return value;
}

// Takes codes until no more than `stop` bits are left, and counts them. Their symbols go to `out`, if there is one.
__device__ __forceinline__ u32 take_codes(Backward& bits, i32 stop, u32 longest, u8* out) {
  u32 count = 0;
  while (bits.left > stop) {
    u64 ahead = bits.peek(5 * LONGEST_CODE) << (64 - 5 * LONGEST_CODE);
    for (u32 last = count + 5; count < last && bits.left > stop; count++) {
      u32 entry = ((const u16*)states)[ahead >> (64 - longest)];
      if (out) out[count] = entry;
      ahead <<= entry >> 8;
      bits.left -= entry >> 8;
    }
  }
  return count;
}

// Finds one of a block's streams of literals.
__device__ __forceinline__ bool open_literals(const ZstdBlock& block, u32 stream, u32 streams, Backward& bits) {
  Stream data = block.literals;
  if (block.tree.at == data.at) data.skip(1 + (*data.at < 128 ? *data.at : (*data.at - 126) / 2));
  const u8* sizes = data.at;
  if (!data.skip(2 * (streams - 1))) return false;
  for (u32 earlier = 0; earlier < stream; earlier++) {
    if (!data.skip(bits_at(sizes, 16 * earlier, 16))) return false;
  }
  Stream own = data;
  if (stream + 1 < streams) {
    if (!data.skip(bits_at(sizes, 16 * stream, 16))) return false;
    own.end = data.at;
  }
  return bits.open(own);
}

// Several lanes share a stream, though none knows where the first code of its part starts. Huffman codes that are read
// from a wrong place soon fall into step, so each lane starts this many bits early, and is then checked by the one before.
constexpr i32 RUN_UP_BITS = 256;

__device__ __forceinline__ bool decode_literals(const ZstdBlock& block) {
  u32 lane = threadIdx.x, count = block.literal_count;
  if (block.literal_form == RAW_LITERALS) return true;
  if (block.literal_form == REPEATED_LITERAL) {
    for (u32 at = lane; at < count; at += 32) block.decoded[at] = *block.literals.at;
    return true;
  }
  if (lane == 0) code_bits = build_codes(block.tree, (u16*)states);
  __syncthreads();
  u32 longest = code_bits, streams = block.literal_form == ONE_STREAM ? 1 : 4, each = (count + streams - 1) / streams;
  if (longest == 0 || (streams - 1) * each > count) return false;
  u32 lanes = 32 / streams, stream = lane / lanes, rank = lane % lanes;
  Backward bits;
  if (__ballot_sync(ALL_LANES, !open_literals(block, stream, streams, bits))) return false;

  i32 total = bits.left, part = total / lanes, top = total - rank * part, stop = rank + 1 < lanes ? top - part : 0;
  bits.left = lesser(top + RUN_UP_BITS, total);
  take_codes(bits, top, longest, nullptr);
  i32 start = bits.left;
  u32 codes = 0;
  for (bool is_new = true; __ballot_sync(ALL_LANES, is_new);) {
    if (is_new) bits.left = start, codes = take_codes(bits, stop, longest, nullptr);
    i32 proven = __shfl_up_sync(ALL_LANES, bits.left, 1);
    is_new = rank > 0 && proven != start;
    if (is_new) start = proven;
  }
  u32 end = stream * each + running_sum(codes, lanes);
  if (__ballot_sync(ALL_LANES, rank + 1 == lanes && (bits.left != 0 || end != lesser((stream + 1) * each, count)))) return false;
  bits.left = start;
  take_codes(bits, stop, longest, block.decoded + end - codes);
  return true;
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

__device__ __forceinline__ u32* table_of(u32 kind) { return states + (kind == LITERAL_LENGTHS ? 0 : kind == OFFSETS ? 512 : 768); }

// Fills `states`, `bases` and `accuracies`, and finds the bits of the sequences. It is work for one lane.
__device__ __forceinline__ bool open_sequences(const ZstdBlock& block, Backward& bits) {
  Stream section = block.section;
  u32 accuracy;
  if (!read_tables(section, 3, accuracy) || !bits.open(section)) return false;
  for (u32 kind = 0; kind < 3; kind++) {
    section = block.tables[kind];
    if (!read_tables(section, kind + 1, accuracy)) return false;
    u32* table = table_of(kind);
    build_states(table, accuracy);
    for (u32 at = 0; at < 1 << accuracy; at++) table[at] += extra_bits(kind, table[at] & 255) << 8;
    for (u32 symbol = 0, base = kind == MATCH_LENGTHS ? 3 : 0; kind != OFFSETS && symbol < MOST_SYMBOLS; symbol++) {
      bases[kind][symbol] = base;
      base += 1 << lesser(extra_bits(kind, symbol), 16u);
    }
    accuracies[kind] = accuracy;
  }
  return true;
}

// The states of a sequence, and the bits that are left before it.
struct Step {
  State states[3];
  i32 left;
};

// Only the states depend on those before. All lanes follow them through `steps` sequences, and each keeps one's.
__device__ __forceinline__ Step follow_states(const u8* stream, Step& now, u32 steps) {
  i32 skew = (u64)stream % 4 * 8, first_word = (now.left + skew) / 32 + 2 - WINDOW_WORDS;
  __syncwarp();
  for (i32 at = threadIdx.x; at < WINDOW_WORDS; at += 32) {
    i32 word = first_word + at;
    window[at] = word >= 0 && 32 * word < now.left + skew ? ((const u32*)(stream - skew / 8))[word] : 0;
  }
  __syncwarp();
  Step own = now;
  for (u32 step = 0; step < steps; step++) {
    if (step == threadIdx.x) own = now;
    now.left -= State{now.states[0].word + now.states[1].word + now.states[2].word}.all_bits();
    u32 place = now.left + skew - 32 * first_word;
    u32 nexts = ((u64)window[place / 32 + 1] << 32 | window[place / 32]) >> place % 32;
    #pragma unroll
    for (u32 turn = 0; turn < 3; turn++) {
      State& state = now.states[(OFFSETS + turn) % 3];
      u32 bits = state.next_bits();
      state.word = table_of((OFFSETS + turn) % 3)[state.next_base() + (nexts & (1u << bits) - 1)];
      nexts >>= bits;
    }
  }
  return own;
}

// The recent offsets after each lane's sequence, given how that alone changes them.
__device__ __forceinline__ Recent follow_offsets(Recent before, Recent own) {
  auto after = [](Recent earlier, Recent later) {
    return Recent{earlier.resolve(later.first), earlier.resolve(later.second), earlier.resolve(later.third)};
  };
  for (u32 distance = 1; distance < 32; distance *= 2) {
    auto up = [=](u32 offset) { return __shfl_up_sync(ALL_LANES, offset, distance); };
    Recent earlier = {up(own.first), up(own.second), up(own.third)};
    if (threadIdx.x >= distance) own = after(earlier, own);
  }
  return after(before, own);
}

template <typename T> __device__ __forceinline__ T of_last_lane(T value) { return __shfl_sync(ALL_LANES, value, 31); }

// Each lane decodes one of 32 sequences at a time.
__device__ __forceinline__ bool decode_sequences(const ZstdBlock& block) {
  u32 lane = threadIdx.x, count = block.sequence_count;
  Backward bits = {};
  if (__ballot_sync(ALL_LANES, lane == 31 && !open_sequences(block, bits))) return false;
  __syncwarp();
  bits = {(const u8*)of_last_lane((u64)bits.start), of_last_lane(bits.left)};
  Step now;
  #pragma unroll
  for (u32 kind = 0; kind < 3; kind++) now.states[kind].word = table_of(kind)[bits.take(accuracies[kind])];
  now.left = bits.left;

  const Recent SAME = {INHERITED | UNCHANGED, INHERITED | 1 << WHICH_SHIFT | UNCHANGED, INHERITED | 2 << WHICH_SHIFT | UNCHANGED};
  Recent recent = SAME;
  // Where the literals end, and in the high half where the output does.
  u64 ends = 0, *words = block.sequences;
  for (u32 first = 0; first < count; first += 32) {
    if (now.left < 0) return false;
    Step step = follow_states(bits.start, now, lesser(count - first, 32u));
    const State &literal = step.states[LITERAL_LENGTHS], &offset = step.states[OFFSETS], &match = step.states[MATCH_LENGTHS];
    bits.left = step.left;
    u64 extras = bits.take(literal.extra_bits() + offset.extra_bits() + match.extra_bits());
    u32 literals = bases[LITERAL_LENGTHS][literal.symbol()] + split_off(extras, literal.extra_bits());
    u32 copies = bases[MATCH_LENGTHS][match.symbol()] + split_off(extras, match.extra_bits());
    u32 code = (1 << offset.symbol()) + (u32)extras, number = first + lane;

    u32 which = number >= count ? 0 : code > 3 ? 4 : code - 1 + (literals == 0);
    u32 used = which == 4 ? code - 3 : which == 3 ? SAME.first - 1 : which == 2 ? SAME.third : which == 1 ? SAME.second : SAME.first;
    recent = follow_offsets(recent, {used, which >= 1 ? SAME.first : SAME.second, which >= 2 ? SAME.second : SAME.third});
    ends += running_sum(number < count ? literals | (u64)(literals + copies) << 32 : 0, 32);
    bool is_damaged = code >= INHERITED || recent.first == 0 || ends >> 32 > BLOCK_BYTES || (number + 1 == count && bits.left != 0);
    if (__ballot_sync(ALL_LANES, number < count && is_damaged)) return false;
    if (number < count) words[number] = (u32)ends | ends >> 32 << END_BITS | (u64)recent.first << 2 * END_BITS;
    recent = {of_last_lane(recent.first), of_last_lane(recent.second), of_last_lane(recent.third)};
    ends = of_last_lane(ends);
  }
  u32 literal_end = ends, output_end = (ends >> 32) + block.literal_count - literal_end;
  if (lane == 0) {
    words[count] = block.literal_count | (u64)output_end << END_BITS;
    words[count + 1] = recent.first, words[count + 2] = recent.second, words[count + 3] = recent.third;
  }
  return literal_end <= block.literal_count && output_end <= BLOCK_BYTES;
}

extern "C" __global__ void __launch_bounds__(32) decode_entropy_kernel(const ZstdBlock* blocks, u64 count) {
  // The sequences go first, since they take longest.
  for (u64 job = blockIdx.x; job < 2 * count; job += gridDim.x) {
    const ZstdBlock& block = blocks[job % count];
    bool is_whole = job >= count ? decode_literals(block) : block.sequence_count == 0 || decode_sequences(block);
    if (!is_whole) atomicOr(block.failed, 1u);
    __syncthreads();
  }
}
