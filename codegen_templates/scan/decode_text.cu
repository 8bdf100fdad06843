// Parses the wanted columns of pieces of text. One block of threads takes one piece.

enum : u64 { TO_TEXT, TO_BOOLEAN, TO_INTEGER, TO_DOUBLE, TO_DATE, TO_MICROSECONDS, TO_NANOSECONDS };

struct Output {
  u64 kind;
  // A string's cell is its address. Any other holds a value from `least` to `greatest`, less `base`.
  Cells cells;
  i64 least, greatest, base;
  u32* lengths;
  // Without it, no row may be NULL.
  u8* validity;
  // Raised if a cell is not a plain spelling of an allowed value.
  u64* failed;
};

// Copies a string without its escapes, which never makes it longer. Returns the end of the copy.
__device__ __noinline__ u8* unescape(const Syntax& syntax, Span cell, u8* to) {
  while (cell.start < cell.end) {
    if (syntax.separator || *cell.start != '\\') {
      *to++ = *cell.start;
      cell.start += syntax.separator && *cell.start == syntax.quote ? 2 : 1;
      continue;
    }
    u32 code = take_escape(cell.start, cell.end), more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *to++ = (more ? 0xff80 >> more : 0) | code >> 6 * more;
    while (more--) *to++ = 0x80 | (code >> 6 * more & 63);
  }
  return to;
}

// Stores a cell that is not text. False if the host has to parse it.
__device__ __forceinline__ bool store_value(const Output& output, u64 row, Parsed parsed, bool& is_null) {
  u64 kind = output.kind, shape = parsed.shape;
  is_null = shape == 0 || (shape == NOT_A_NUMBER && kind != TO_DOUBLE);
  if (is_null) return true;
  if (kind == TO_DOUBLE) {
    output.cells.set(row, shape == NOT_A_NUMBER ? 0x7ff8000000000000ull : (u64)__double_as_longlong(parsed.number));
    return shape & (NUMBER | NOT_A_NUMBER);
  }
  if (!(shape & (kind == TO_BOOLEAN ? BOOLEAN : kind == TO_INTEGER ? WHOLE : DATE))) return false;
  if ((kind == TO_DATE && shape & TIME) || (kind == TO_NANOSECONDS && shape & DISTANT)) return false;
  i64 value = parsed.integer;
  if (kind == TO_DATE) value /= 86400;
  if (kind == TO_MICROSECONDS) value = value * 1000000 + parsed.nanoseconds / 1000;
  if (kind == TO_NANOSECONDS) value = value * 1000000000 + parsed.nanoseconds;
  if (value < output.least || value > output.greatest) return false;
  output.cells.set(row, (u64)value - output.base);
  return true;
}

__shared__ u64 first_string;

// A piece's word for a column is the address of its Output, or zero. `status` has a flag for irregular pieces, and then
// the bytes that the strings need. If those pass `capacity`, the host runs the kernel again with more.
extern "C" __global__ void __launch_bounds__(THREADS)
decode_text_kernel(const Piece* pieces, u64 count, u8* strings, u64 capacity, u64* status) {
  for (u64 number = blockIdx.x; number < count; number += gridDim.x) {
    Piece piece = pieces[number];
    const Syntax& syntax = *piece.syntax;
    Span text = piece.text;
    while (text.length() > 0 && (text.end[-1] == '\n' || text.end[-1] == '\r')) text.end--;
    Share share = share_rows(syntax, text);
    bool is_regular = share.all_rows == piece.rows;
    // If there are strings, a first pass finds how much room each thread needs for them.
    u64 used = 0;
    for (u32 pass = strings ? 0 : 1; pass < 2; pass++) {
      u64 row = piece.first_row + share.first_row, last_row = row + share.rows;
      auto visit = [&](u32 position, Span cell, u32 form) {
        const Output* output = (const Output*)piece.columns[position];
        if (!output) return true;
        bool is_null = form & IS_NULL, is_text = output->kind == TO_TEXT, is_stored = true;
        if (is_null) cell.end = cell.start;
        if (is_text) used += cell.length();
        if (pass == 0) return true;
        if (is_text && used <= capacity) {
          u8 *start = strings + used - cell.length(), *end = start;
          if (form & ESCAPED) end = unescape(syntax, cell, start);
          else copy_bytes(start, cell.start, cell.length()), end += cell.length();
          output->cells.set(row, (u64)start);
          output->lengths[row] = end - start;
        } else if (!is_text && !is_null) {
          is_stored = store_value(*output, row, parse_value(syntax, cell), is_null);
        }
        if (output->validity) output->validity[row] = !is_null;
        if (!is_stored || (is_null && !output->validity)) atomicOr(output->failed, 1ull);
        return true;
      };
      for (const u8* at = share.start; row < last_row && is_regular; row++) is_regular = take_row(syntax, at, text.end, visit);
      if (pass == 0) {
        u64 total;
        used = sum_before(used, total);
        if (threadIdx.x == 0) first_string = atomicAdd(status + 1, total);
        __syncthreads();
        used += first_string;
      }
    }
    if (!is_regular) atomicOr(status, 1ull);
  }
}
