// Puts lists, structs and maps together from the decoded leaves of a Parquet column, one level of their type at a time.
// The bytes are as in compiler/src/node/nested/layout.rs, and the words as in formats/parquet/device/assemble.rs.
//
// A leaf has a *slot* for each of its levels. An *instance* of a type within the column is one value of it, or one NULL.
// Both steps run twice. Without an output they leave each tile's total in `starts`, which the host turns into running totals.

constexpr u32 TILE = 4096, FLAG = 1u << 31;
// One thread works on a whole value, so the host takes any with more items or bytes.
constexpr u64 LARGEST_VALUE = 1 << 24;

// The slot at which each instance starts. Without `slots`, each slot is an instance.
struct Places {
  const u32* slots;
  u64 count;

  __device__ __forceinline__ u64 of(u64 instance) const { return slots ? slots[instance] : instance; }

  // How many instances start before a slot.
  __device__ __forceinline__ u64 before(u64 slot) const {
    if (!slots) return lesser(slot, count);
    u64 low = 0, high = count;
    while (low < high) {
      u64 middle = (low + high) / 2;
      if (slots[middle] < slot) low = middle + 1;
      else high = middle;
    }
    return low;
  }
};

// The items of a list, or a field of a struct. A leaf's arrays have an entry for each slot, and others for each instance.
struct Part {
  Places places;
  // If the width is zero, a cell is an address.
  u64 is_leaf, width;
  u8* cells;
  u32* lengths;
  u8* validity;

  __device__ __forceinline__ u64 entry(u64 instance) const { return is_leaf ? places.of(instance) : instance; }
  __device__ __forceinline__ const u8*& address(u64 entry) const { return ((const u8**)cells)[entry]; }
};

struct Job {
  // Of the type's first leaf.
  const u8 *definitions, *repetitions;
  u64 slots;
  // An instance starts at each slot whose levels are within the first two. It is NULL below the third.
  u64 least_definition, most_repetition, valid_definition;
  // For a list, one more than the number of items that each must have, or zero.
  u64 is_list, required_items;
  Part own;
  u64 part_count;
  const Part* parts;
  u64* failed;
};

__device__ __forceinline__ void find_instances(const Job& job, u64* starts, u32* found) {
  for (u64 tile = blockIdx.x; tile * TILE < job.slots; tile += gridDim.x) {
    u64 next = found ? starts[tile] : 0, first = tile * TILE + threadIdx.x * (TILE / THREADS), total;
    u32 starting = 0;
    for (u64 slot = first; slot < lesser<u64>(first + TILE / THREADS, job.slots); slot++) {
      bool is_start = job.definitions[slot] >= job.least_definition && job.repetitions[slot] <= job.most_repetition;
      starting |= (u32)is_start << (slot - first);
    }
    next += sum_before(__popc(starting), total);
    for (; found && starting; starting &= starting - 1) found[next++] = first + __ffs(starting) - 1;
    if (!found && threadIdx.x == 0) starts[tile] = total;
  }
}

__device__ __forceinline__ u8* put_word(u8* to, u32 word) {
  for (u32 i = 0; i < 4; i++) to[i] = word >> 8 * i;
  return to + 4;
}

__device__ __forceinline__ bool has_zero(const u8* flags, u64 count) {
  for (; count >= 8; flags += 8, count -= 8) {
    if (bits_at(flags, 0, 64) != 0x0101010101010101) return true;
  }
  while (count--) {
    if (!flags[count]) return true;
  }
  return false;
}

// Writes where a part of variable size ends, and copies it to follow the `used` bytes at `text`.
__device__ __forceinline__ void put_variable(const Part& part, u64 instance, u8* end, u8* text, u32& used) {
  u64 entry = part.entry(instance);
  copy_bytes(text + used, part.address(entry), part.lengths[entry]);
  used += part.lengths[entry];
  put_word(end, used | (part.validity[entry] ? 0 : FLAG));
}

// The bytes of a struct before its fields of variable size.
__device__ __forceinline__ u64 slot_bytes(const Job& job) {
  u64 bytes = 0;
  for (u64 field = 0; field < job.part_count; field++) bytes += job.parts[field].width ? 1 + job.parts[field].width : 4;
  return bytes;
}

__device__ __forceinline__ void write_struct(const Job& job, u64 instance, u8* to) {
  u8* text = to + slot_bytes(job);
  u32 used = 0;
  for (const Part* field = job.parts; field < job.parts + job.part_count; field++) {
    if (field->width) {
      u64 entry = field->entry(instance);
      *to++ = field->validity[entry];
      for (u32 i = 0; i < field->width; i++) *to++ = field->cells[entry * field->width + i];
    } else {
      put_variable(*field, instance, to, text, used);
      to += 4;
    }
  }
}

// The instances of the items that one list has. Those of fixed width lie in consecutive slots.
struct Items {
  u64 first, count;
  bool has_flags;
};

__device__ __forceinline__ u64 list_bytes(const Job& job, u64 instance, Items& items) {
  const Part& part = job.parts[0];
  const Places& lists = job.own.places;
  items.first = part.places.before(lists.of(instance));
  items.count = (instance + 1 < lists.count ? part.places.before(lists.of(instance + 1)) : part.places.count) - items.first;
  if (items.count > LARGEST_VALUE || (job.required_items && items.count + 1 != job.required_items)) return ~0ull;
  if (items.count == 0) return 0;
  if (part.width) {
    if (part.entry(items.first + items.count - 1) - part.entry(items.first) != items.count - 1) return ~0ull;
    items.has_flags = has_zero(part.validity + part.entry(items.first), items.count);
    return 4 + items.count * (part.width + items.has_flags);
  }
  u64 bytes = 4 + 4 * items.count;
  for (u64 item = 0; item < items.count; item++) bytes += part.lengths[part.entry(items.first + item)];
  return bytes;
}

// All the threads of a warp call it together.
__device__ __forceinline__ void write_list(const Part& part, const Items& items, u8* to) {
  if (items.count > 0) to = put_word(to, items.count | (items.has_flags ? FLAG : 0));
  if (part.width) {
    u64 entry = items.count > 0 ? part.entry(items.first) : 0;
    copy_strings(to, part.cells + entry * part.width, items.count * part.width);
    copy_strings(to + items.count * part.width, part.validity + entry, items.has_flags ? items.count : 0);
    return;
  }
  u32 used = 0;
  for (u64 item = 0; item < items.count; item++) put_variable(part, items.first + item, to + 4 * item, to + 4 * items.count, used);
}

// Its tiles are shorter, since a few long values may have all the bytes.
__device__ __forceinline__ void write_values(const Job& job, u64* starts, u8* bytes) {
  const Part& own = job.own;
  for (u64 tile = blockIdx.x; tile * THREADS < own.places.count; tile += gridDim.x) {
    u64 instance = tile * THREADS + threadIdx.x, size = 0, total;
    bool is_own = instance < own.places.count, is_valid = is_own && job.definitions[own.places.of(instance)] >= job.valid_definition;
    Items items = {};
    if (is_valid) size = job.is_list ? list_bytes(job, instance, items) : slot_bytes(job);
    for (const Part* field = job.parts; is_valid && !job.is_list && field < job.parts + job.part_count; field++) {
      if (!field->width) size += field->lengths[field->entry(instance)];
    }
    // The host then runs no second pass.
    if (size > LARGEST_VALUE || (is_own && !is_valid && !own.validity)) atomicOr(job.failed, 1ull);
    u64 before = sum_before(size, total);
    if (!bytes) {
      if (threadIdx.x == 0) starts[tile] = total;
      continue;
    }
    u8* to = bytes + starts[tile] + before;
    if (is_own) own.address(instance) = to, own.lengths[instance] = size;
    if (is_own && own.validity) own.validity[instance] = is_valid;
    if (job.is_list) write_list(job.parts[0], items, to);
    else if (is_valid) write_struct(job, instance, to);
  }
}

extern "C" __global__ void __launch_bounds__(THREADS)
assemble_nested_kernel(const Job* job, u64 writes_values, u64* starts, u8* output) {
  if (writes_values) write_values(*job, starts, output);
  else find_instances(*job, starts, (u32*)output);
}
