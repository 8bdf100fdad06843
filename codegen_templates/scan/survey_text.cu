// Checks the rows of pieces of text, and tallies the cells of each column. One block of threads takes one piece.

struct ColumnTally {
  u64 shapes;
  // Two counts each, the first in the low half: of cells and their bytes, and of values and the numbers that are not zero.
  u64 cells, values;
  f64 sum;
  u64 largest;
};

// A ColumnTally for each column follows it.
struct PieceTally {
  u64 forms, rows, lines;
};

// Whether a value of JSON that has no quotes is a number, or is spelled true, false or NaN. Readers differ on -0,
// so that is left to the host.
__device__ __forceinline__ bool is_literal(Span cell, u64 shape) {
  if (cell.length() == 2 && cell.start[0] == '-' && cell.start[1] == '0') return false;
  if (shape != BOOLEAN && shape != NOT_A_NUMBER) return shape & NUMBER;
  u64 word = bits_at(cell.start, 0, 8 * cell.length());
  return word == 0x65757274 || word == 0x65736c6166 || word == 0x4e614e;
}

// A piece's word for a column says whether its cells are to be parsed. Each piece's tallies take `stride` words of zeros.
extern "C" __global__ void __launch_bounds__(THREADS)
survey_text_kernel(const Piece* pieces, u64 count, u64* tallies, u64 stride) {
  for (u64 number = blockIdx.x; number < count; number += gridDim.x) {
    Piece piece = pieces[number];
    const Syntax& syntax = *piece.syntax;
    PieceTally* tally = (PieceTally*)(tallies + number * stride);
    Span text = piece.text;
    u32 forms = *--text.end == '\n' ? 0 : IRREGULAR;
    text.end -= text.length() > 0 && text.end[-1] == '\r';
    auto visit = [&](u32 position, Span cell, u32 form) {
      ColumnTally* column = (ColumnTally*)(tally + 1) + position;
      bool is_bare = syntax.separator == 0 && form & UNQUOTED;
      Parsed parsed = {form & IS_NESTED ? NESTED : 0};
      forms |= form;
      if (is_bare || (piece.columns[position] && !(form & IS_NULL))) parsed = parse_value(syntax, cell);
      if (is_bare && !is_literal(cell, parsed.shape)) return false;
      if (form & IS_NULL) parsed.shape &= NESTED;
      else atomicAdd(&column->cells, (u64)cell.length() << 32 | 1), parsed.shape |= is_bare ? LITERAL : syntax.separator ? 0 : STRING;
      // These reads may be out of date, which costs only an atomic.
      if (parsed.shape & ~column->shapes) atomicOr(&column->shapes, parsed.shape);
      if (!(parsed.shape & (BOOLEAN | NUMBER | DATE))) return true;
      atomicAdd(&column->values, (u64)(parsed.number != 0) << 32 | 1);
      if (parsed.number == 0) return true;
      atomicAdd(&column->sum, parsed.number);
      u64 magnitude = __double_as_longlong(fabs(parsed.number));
      if (magnitude > column->largest) atomicMax(&column->largest, magnitude);
      return true;
    };
    Share share = share_rows(syntax, text);
    for (u32 row = 0; row < share.rows && !(forms & IRREGULAR); row++) {
      if (!take_row(syntax, share.start, text.end, visit)) forms |= IRREGULAR;
    }
    if (forms) atomicOr(&tally->forms, (u64)forms);
    if (threadIdx.x == 0) tally->rows = share.all_rows, tally->lines = share.line_breaks + 1;
  }
}
