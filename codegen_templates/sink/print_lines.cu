// Prints rows as lines of CSV or of JSON. A thread takes one row, and a block a tile of THREADS rows.
//
// It runs twice. Without `out` it measures each line and each tile, and with it, it prints them.

// As in runtime/src/formats/device_encode/text.rs. The last two are CSV that guards against formulas.
enum Style : u64 { JSON, CSV, CSV_GUARDED, CSV_GUARDED_AND_QUOTED };

struct Field {
  Column column;
  // A decimal's scale, or a timestamp's ticks in a second.
  u64 scale;
  // Whether a timestamp ends in Z, and whether a float's exponent always has a sign.
  u64 is_utc, signs_exponents;
  // What comes before the value: a separator, and in JSON the member's name.
  const u8* lead;
  u64 lead_bytes;
};

// A cell that may hold a formula, by its range in the output. The host has the rules that decide.
struct Suspect {
  u32 start, end;
};

// The sizes of a tile after the first run, and the sums over the tiles before it in the second.
struct Extent {
  u64 bytes, suspects;
};

// A line's measure has its bytes below this bit, and its suspects from there on.
constexpr u32 SUSPECT_BIT = 40;

// Whether a formula may start with this byte: a sign, or the first byte of a full-width sign or of Unicode's white space.
__device__ __forceinline__ bool may_start_formula(u8 byte) {
  bool is_sign = byte == '=' || byte == '+' || byte == '-' || byte == '@';
  return is_sign || byte == 0xc2 || (byte >= 0xe1 && byte <= 0xe3) || byte == 0xef;
}

// Says whether the cell is a suspect. A spreadsheet may start a cell after a semicolon or a tab too.
__device__ __forceinline__ bool print_csv_text(Text& out, String text, Style style) {
  bool needs_quotes = text.len == 0 || style == CSV_GUARDED_AND_QUOTED, has_quotes = false, is_suspect = false, is_start = true;
#pragma unroll 1
  for (u32 at = 0; at < text.len; at++) {
    u8 byte = text.start[at];
    has_quotes |= byte == '"';
    needs_quotes |= byte == '"' || byte == ',' || byte == '\n' || byte == '\r';
    is_suspect |= is_start && may_start_formula(byte);
    is_start = byte == ';' || byte == '\t' || (is_start && (byte <= ' ' || byte == 127));
  }
  if (needs_quotes) out.put('"');
  if (!has_quotes) out.put(text.start, text.len);
#pragma unroll 1
  for (u32 at = 0; has_quotes && at < text.len; at++) {
    if (text.start[at] == '"') out.put('"');
    out.put(text.start[at]);
  }
  if (needs_quotes) out.put('"');
  return is_suspect && style != CSV;
}

__device__ __forceinline__ void print_json_text(Text& out, String text) {
#pragma unroll 1
  for (u32 at = 0; at < text.len; at++) {
    u8 byte = text.start[at];
    if (byte < ' ' || byte == '"' || byte == '\\') out.put('\\');
    if (byte >= ' ') out.put(byte);
    else if (byte >= '\b' && byte <= '\r' && byte != '\v') out.put("btn fr"[byte - '\b']);
    else out.put('u'), out.hex(0), out.hex(byte);
  }
}

extern "C" __global__ void __launch_bounds__(THREADS)
print_lines_kernel(const Field* fields, u32 columns, u32 rows, Style style, const u64* powers, u64* measures, Extent* tiles,
                   u64* has_distant_year, u8* out, Suspect* suspects) {
  for (u32 tile = blockIdx.x; tile * THREADS < rows; tile += gridDim.x) {
    u32 row = tile * THREADS + threadIdx.x;
    u64 total, before = sum_before(out && row < rows ? measures[row] : 0, total), suspect = 0;
    Text line = {out, 0};
    if (out) {
      line.len = tiles[tile].bytes + before % (1ull << SUSPECT_BIT);
      suspect = tiles[tile].suspects + (before >> SUSPECT_BIT);
    }
#pragma unroll 1
    for (const Field* field = fields; row < rows && field < fields + columns; field++) {
      const Column column = field->column;
      line.put(field->lead, field->lead_bytes);
      if (!column.is_valid(row)) {
        if (style == JSON) line.spell("null");
        continue;
      }
      String string = column.is_string() ? column.string(row) : String{};
      i128 number = column.is_string() ? 0 : column.number(row);
      bool is_quoted = style == JSON ? column.kind >= DATE : column.kind == BINARY && string.len == 0;
      if (is_quoted) line.put('"');
      if (column.kind == BOOLEAN) {
        line.spell(number ? "true" : "false");
      } else if (column.kind == FLOAT) {
        print_float(line, column, number, style == JSON, field->signs_exponents, powers);
      } else if (column.kind == DATE || column.kind == TIMESTAMP) {
        if (!print_moment(line, number, field->scale)) *has_distant_year = 1;
        if (field->is_utc) line.put('Z');
      } else if (column.kind == BINARY) {
#pragma unroll 1
        for (u32 at = 0; at < string.len; at++) line.hex(string.start[at]);
      } else if (column.kind != TEXT) {
        print_exact(line, number, field->scale);
      } else if (style == JSON) {
        print_json_text(line, string);
      } else if (u32 start = line.len; print_csv_text(line, string, style)) {
        if (out) suspects[suspect] = {start, (u32)line.len};
        suspect++;
      }
      if (is_quoted) line.put('"');
    }
    if (row < rows && style == JSON) line.put('}');
    if (row < rows) line.put('\n');
    if (out) continue;
    u64 measure = line.len | suspect << SUSPECT_BIT;
    if (row < rows) measures[row] = measure;
    total = block_sum(measure);
    if (threadIdx.x == 0) tiles[tile] = {total % (1ull << SUSPECT_BIT), total >> SUSPECT_BIT};
  }
}
