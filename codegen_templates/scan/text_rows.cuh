// Splits a piece of CSV or JSON Lines into rows and cells. It knows only their regular forms, and gives up on anything
// else, which the host then reads. The structures are as in runtime/src/formats/text/device.rs.

struct Span {
  const u8* start;
  const u8* end;

  __device__ __forceinline__ u32 length() const { return end - start; }

  __device__ __forceinline__ bool starts_with(Span other) const {
    if (length() < other.length()) return false;
    for (u32 i = 0; i < other.length(); i++) {
      if (start[i] != other.start[i]) return false;
    }
    return true;
  }
};

// How one file is spelled. Its strings are JSON's keys or the marks of comments, then the user's spellings of NULL, and
// then the placeholders for it. Each is an offset from the start of this structure, and a length.
struct Syntax {
  // There is no separator in JSON.
  u64 separator, quote, quotes_all, columns, first_null, first_placeholder, strings;

  __device__ __forceinline__ Span string(u32 index) const {
    const u64* place = (const u64*)(this + 1) + 2 * index;
    return {(const u8*)this + place[0], (const u8*)this + place[0] + place[1]};
  }
};

struct Piece {
  Span text;
  const Syntax* syntax;
  // A word for each of the file's columns, which each kernel reads in its own way.
  const u64* columns;
  u64 first_row, rows;
};

// What is known of a cell before its text is parsed. SPECIAL means that it needed its quotes.
enum : u32 { IRREGULAR = 1, UNQUOTED = 2, SPECIAL = 4, ESCAPED = 8, IS_NULL = 16, IS_NESTED = 32 };

constexpr u64 ONES = 0x0101010101010101ull, HIGH_BITS = 0x80 * ONES;

// The high bit of each byte of the word that is `byte`.
__device__ __forceinline__ u64 bytes_equal(u64 word, u64 byte) {
  u64 difference = word ^ byte * ONES;
  return ~(((difference & ~HIGH_BITS) + ~HIGH_BITS) | difference) & HIGH_BITS;
}

// The first byte whose high bit `mark` sets, or else the end.
template <typename Mark> __device__ __forceinline__ const u8* find(const u8* at, const u8* end, Mark mark) {
  for (u32 before = (u64)at % 8; at < end; at += 8 - before, before = 0) {
    u64 marks = mark(*(const u64*)(at - before)) >> 8 * before;
    if (marks) return lesser(at + (__ffsll(marks) - 1) / 8, end);
  }
  return end;
}

// Passes the end of a line, which the last of a piece does not have.
__device__ __forceinline__ bool take_line_end(const u8*& at, const u8* end) {
  if (at == end) return true;
  if (*at == '\r' && at + 1 < end) at++;
  return *at++ == '\n';
}

__device__ __forceinline__ bool is_users_null(const Syntax& syntax, Span cell) {
  for (u32 i = syntax.first_null; i < syntax.first_placeholder; i++) {
    if (syntax.string(i).length() == cell.length() && cell.starts_with(syntax.string(i))) return true;
  }
  return false;
}

// Takes the next cell of a row of CSV.
__device__ __forceinline__ u32 take_csv_cell(const Syntax& syntax, const u8*& at, const u8* end, Span& cell) {
  u64 separator = syntax.separator, quote = syntax.quote;
  auto special = [=](u64 word) {
    return bytes_equal(word, separator) | bytes_equal(word, quote) | bytes_equal(word, '\n') | bytes_equal(word, '\r');
  };
  if (at == end || *at != quote) {
    cell.start = at;
    cell.end = at = find(at, end, special);
    return UNQUOTED | (cell.length() ? 0 : IS_NULL);
  }
  u32 form = 0;
  for (cell.start = ++at;; at++) {
    at = find(at, end, special);
    if (at == end) return IRREGULAR;
    if (*at == quote && (at + 1 == end || at[1] != quote)) break;
    form |= SPECIAL;
    if (*at == quote) form |= ESCAPED, at++;
  }
  cell.end = at++;
  return form | (cell.length() == 0 && syntax.quotes_all ? IS_NULL : 0);
}

// Whether a character that starts with this byte cannot be white space.
__device__ __forceinline__ bool is_visible(u8 byte) { return byte > ' ' && byte != 0xc2 && (byte < 0xe1 || byte > 0xe3); }

// Skips the white space of a line of JSON, and gives the byte after it, or zero.
__device__ __forceinline__ u8 peek(const u8*& at, const u8* end) {
  while (at < end && (*at == ' ' || *at == '\t' || *at == '\r')) at++;
  return at < end ? *at : 0;
}

// The value of four hexadecimal digits, or more than 0xffff.
__device__ __forceinline__ u32 hexadecimal(const u8* digits) {
  u32 value = 0;
  for (u32 i = 0; i < 4; i++) {
    u32 digit = digits[i] - '0', letter = (digits[i] | 32) - 'a';
    value = value * 16 | (digit < 10 ? digit : letter < 6 ? letter + 10 : 0x10000);
  }
  return value;
}

// Takes an escape of JSON from its backslash on. Gives its code point, or more than any if it is not valid.
constexpr u32 INVALID_ESCAPE = 0x110000;
__device__ __noinline__ u32 take_escape(const u8*& at, const u8* end) {
  if (end - at < 2) return INVALID_ESCAPE;
  u8 letter = at[1];
  at += 2;
  if (letter == '"' || letter == '\\' || letter == '/') return letter;
  if (letter != 'u') {
    return letter == 'n' ? 10 : letter == 't' ? 9 : letter == 'r' ? 13 : letter == 'b' ? 8 : letter == 'f' ? 12 : INVALID_ESCAPE;
  }
  if (end - at < 4) return INVALID_ESCAPE;
  u32 unit = hexadecimal(at);
  at += 4;
  if (unit < 0xd800 || unit >= 0xe000) return unit <= 0xffff ? unit : INVALID_ESCAPE;
  if (unit >= 0xdc00 || end - at < 6 || at[0] != '\\' || at[1] != 'u') return INVALID_ESCAPE;
  u32 low = hexadecimal(at + 2) - 0xdc00;
  at += 6;
  return low < 0x400 ? 0x10000 + (unit - 0xd800 << 10) + low : INVALID_ESCAPE;
}

// Takes a string of JSON from its opening quote on.
__device__ __forceinline__ u32 take_string(const u8*& at, const u8* end, Span& cell) {
  auto special = [](u64 word) { return bytes_equal(word, '"') | bytes_equal(word, '\\') | bytes_equal(word & 0xe0 * ONES, 0); };
  u32 form = 0;
  for (cell.start = ++at;; form = ESCAPED) {
    at = find(at, end, special);
    if (at == end || *at < ' ') return IRREGULAR;
    if (*at == '"') break;
    const u8* after = at;
    if (take_escape(after, end) == INVALID_ESCAPE) return IRREGULAR;
    at = after;
  }
  cell.end = at++;
  return form;
}

// Takes a key of JSON and its colon. The search for its column starts at `column`, since keys mostly keep their order.
__device__ __forceinline__ bool take_key(const Syntax& syntax, const u8*& at, const u8* end, u32& column) {
  if (peek(at, end) != '"') return false;
  for (u32 tries = 0; tries < syntax.columns; tries++, column++) {
    if (column >= syntax.columns) column = 0;
    // A key is stored with its quotes.
    if (!Span{at, end}.starts_with(syntax.string(column))) continue;
    at += syntax.string(column).length();
    return peek(at, end) == ':' && ++at;
  }
  return false;
}

// Takes a value of JSON. An array or an object is only passed over.
__device__ __forceinline__ u32 take_value(const u8*& at, const u8* end, Span& cell) {
  peek(at, end);
  cell.start = cell.end = at;
  for (u32 depth = 0; at < end && *at != '\n';) {
    u8 bracket = *at | 32;
    if (*at == '"') {
      u32 form = take_string(at, end, cell);
      if (depth == 0 || form == IRREGULAR) return form;
    } else if (bracket == '{' || depth > 0) {
      at++;
      depth += (bracket == '{') - (bracket == '}');
      if (depth == 0) return IS_NESTED | IS_NULL;
    } else {
      while (at < end && *at > ' ' && *at != ',' && *at != '}') at++;
      cell.end = at;
      return cell.length() == 4 && bits_at(cell.start, 0, 32) == 0x6c6c756e /* null */ ? IS_NULL : UNQUOTED;
    }
  }
  return IRREGULAR;
}

// Calls visit(column, cell, form) for each cell of the next row. False if the row is irregular.
template <typename Visit>
__device__ __forceinline__ bool take_row(const Syntax& syntax, const u8*& at, const u8* end, Visit visit) {
  bool is_json = syntax.separator == 0, is_filled = false;
  if (is_json && (peek(at, end) != '{' || !++at)) return false;
  for (u32 i = 0; i < syntax.first_null && !is_json; i++) {
    if (Span{at, end}.starts_with(syntax.string(i))) return false;
  }
  // A key that may be repeated is left to the host. None is while they come in order.
  u64 seen = 0;
  for (u32 column = 0, in_order = 0; !is_json || peek(at, end) != '}'; column++) {
    Span cell = {at, at};
    if (is_json) {
      if (!take_key(syntax, at, end, column) || (column < in_order && seen >> column % 64 & 1)) return false;
      seen |= 1ull << column % 64;
      in_order = greater(in_order, column + 1);
    }
    u32 form = is_json ? take_value(at, end, cell) : take_csv_cell(syntax, at, end, cell);
    if (form == IRREGULAR) return false;
    is_filled |= cell.length() > 0 && is_visible(*cell.start);
    if (syntax.first_null < syntax.first_placeholder && !(form & IS_NULL)) {
      if (form & ESCAPED) return false;
      if (is_users_null(syntax, cell)) form |= IS_NULL;
    }
    if (!visit(column, cell, form)) return false;
    if (is_json) {
      // Whether a comma may come before the closing brace is for the host to say.
      u8 next = peek(at, end);
      if (next == ',' ? peek(++at, end) == '}' : next != '}') return false;
    } else if (column + 1 == syntax.columns) {
      return is_filled && take_line_end(at, end);
    } else if (at == end || *at++ != syntax.separator) {
      return false;
    }
  }
  peek(++at, end);
  return take_line_end(at, end);
}

// The rows that one thread reads: those that start in its part of a piece.
struct Share {
  const u8* start;
  u32 first_row, rows;
  // Of the whole piece. Lines are counted within quotes too.
  u32 all_rows, line_breaks;
};

// A line break ends a row if an even number of quotes precede it. Each thread counts its line breaks under either
// assumption about the quotes before its part, and a scan then tells which holds. All threads call this together.
__device__ __forceinline__ Share share_rows(const Syntax& syntax, Span text) {
  u32 part = text.length() / THREADS + 1, quotes = 0, even = 0, odd = 0;
  const u8* at = text.start + lesser(threadIdx.x * part, text.length());
  const u8 *end = lesser(at + part, text.end), *first_even = end, *first_odd = end;
  u64 quote = syntax.separator ? syntax.quote : '\n';
  auto special = [=](u64 word) { return bytes_equal(word, '\n') | bytes_equal(word, quote); };
  while ((at = find(at, end, special)) < end) {
    if (*at++ != '\n') quotes++;
    else if (quotes % 2) first_odd = odd++ ? first_odd : at;
    else first_even = even++ ? first_even : at;
  }
  u64 totals;
  bool is_inside = sum_before((u64)(even + odd) << 32 | quotes, totals) % 2;
  Share share = {is_inside ? first_odd : first_even, 0, is_inside ? odd : even, 0, (u32)(totals >> 32)};
  if (threadIdx.x == 0) share.start = text.start, share.rows++;
  share.first_row = sum_before(share.rows, totals);
  share.all_rows = totals;
  return share;
}
