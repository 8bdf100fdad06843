// Parses the plain spellings of values: numbers with a decimal point, ISO dates and times, booleans, and the
// placeholders for NULL. The host parses all others, and gives the same values for these.

// What a cell is, as bits. They are as in runtime/src/formats/values/tally.rs.
enum : u64 {
  OTHER = 1, BOOLEAN = 1 << 1, NOT_A_NUMBER = 1 << 2, NUMBER = 1 << 3, DATE = 1 << 4, NESTED = 1 << 5, LITERAL = 1 << 6,
  // Of numbers. An AMBIGUOUS one, such as 1.234, could also be a whole number with a separator of thousands.
  NEGATIVE = 1 << 7, WHOLE = 1 << 8, AMBIGUOUS = 1 << 9, FRACTION = 1 << 10, EXPONENT = 1 << 11,
  MAY_BE_INEXACT = 1 << 12, MAY_BE_INEXACT_WHOLE = 1 << 13,
  // Of dates.
  TIME = 1 << 14, ZONED = 1 << 15, UNZONED = 1 << 16, NANOSECONDS = 1 << 17, DISTANT = 1 << 18,
  // Of JSON's values, which are otherwise LITERAL or NESTED.
  STRING = 1 << 19,
  // Shifted by the count of digits before the point, which is at least one, and by the count after it.
  WHOLE_DIGITS = 1 << 19, SCALE = 1ull << 39
};
constexpr u32 MOST_DIGITS = 19, MOST_SCALE = 24;

struct Parsed {
  // Zero for a placeholder.
  u64 shape;
  // A whole number, a boolean, or the seconds since 1970.
  i64 integer;
  f64 number;
  u32 nanoseconds;
};

__device__ __forceinline__ bool is_digit(const u8* at, const u8* end) { return at < end && (u32)(*at - '0') < 10; }

__device__ __forceinline__ f64 power_of_ten(u32 exponent) {
  f64 power = 1, square = 10;
  for (; exponent; exponent /= 2, square *= square) {
    if (exponent % 2) power *= square;
  }
  return power;
}

// Sets `high` to the double nearest to digits * 10^exponent, and `low` to what is left over. The two together have
// about 100 bits, so the rounding is certain unless the number is all but halfway between two doubles.
__device__ __forceinline__ bool round_to_double(u64 digits, i32 exponent, f64& high, f64& low) {
  high = (f64)digits;
  low = (f64)(i64)(digits - (u64)high);
  bool is_rounded_once = exponent == 0 || (low == 0 && exponent >= -22 && exponent <= 22);
  while (exponent != 0) {
    // A double holds the powers of ten up to the 22nd exactly.
    i32 step = greater(-22, lesser(exponent, 22));
    f64 power = power_of_ten(step < 0 ? -step : step), near = step < 0 ? high / power : high * power;
    f64 rest = step < 0 ? (fma(-near, power, high) + low) / power : fma(high, power, -near) + low * power;
    high = is_rounded_once ? near : near + rest;
    low = rest - (high - near);
    exponent -= step;
  }
  return is_rounded_once || high + low * 1.000000001 == high;
}

__device__ __forceinline__ Parsed parse_number(Span cell) {
  const u8 *at = cell.start + (*cell.start == '-'), *first = at, *end = cell.end;
  u64 digits = 0, shape = NUMBER | (at > cell.start ? NEGATIVE : 0);
  u32 significant = 0, scale = 0;
  for (; is_digit(at, end); at++) digits = digits * 10 + (*at - '0'), significant++;
  u32 whole = significant;
  // A leading zero belongs to a code.
  if (whole == 0 || (*first == '0' && whole > 1)) return {OTHER};
  if (at < end && *at == '.') {
    significant -= *first == '0';
    for (at++; is_digit(at, end); at++, scale++) digits = digits * 10 + (*at - '0'), significant += significant || digits;
    if (scale == 0) return {OTHER};
  }
  i32 exponent = 0;
  if (at < end) {
    u8 letter = *at++, sign = at < end ? *at : 0;
    bool has_sign = sign == '+' || sign == '-';
    // Without a sign it could be a code, such as 12E3.
    if ((letter | 32) != 'e' || !(has_sign || (letter == 'e' && whole == 1))) return {OTHER};
    at += has_sign;
    if (at == end || end - at > 3) return {OTHER};
    for (; is_digit(at, end); at++) exponent = exponent * 10 + (*at - '0');
    if (at < end || exponent > 250) return {OTHER};
    exponent = sign == '-' ? -exponent : exponent;
    shape |= EXPONENT;
  } else {
    shape |= scale == 0 ? WHOLE : scale == 3 && whole <= 3 && *first != '0' ? AMBIGUOUS : FRACTION;
  }
  if (significant > MOST_DIGITS || scale > MOST_SCALE || (shape & WHOLE && digits >> 63)) return {OTHER};
  f64 high, low;
  if (!round_to_double(digits, exponent - (i32)scale, high, low)) return {OTHER};
  // The double keeps the number if it lies within half a unit of the last digit.
  if (whole + scale > 15 && !(shape & EXPONENT) && fabs(low) * (f64)digits > 0.499999999 * high) {
    shape |= whole > 15 ? MAY_BE_INEXACT_WHOLE : MAY_BE_INEXACT;
  }
  shape |= WHOLE_DIGITS << whole | SCALE << scale;
  return shape & NEGATIVE ? Parsed{shape, (i64)-digits, -high} : Parsed{shape, (i64)digits, high};
}

// The value of two digits, or else 100 or more.
__device__ __forceinline__ u32 two_digits(const u8* at) {
  u32 tens = at[0] - '0', units = at[1] - '0';
  return tens < 10 && units < 10 ? 10 * tens + units : 100;
}

// The cell has ten bytes or more, and starts as ____-__-__ does.
__device__ __forceinline__ Parsed parse_date(Span cell) {
  const u8 *at = cell.start, *end = cell.end;
  u32 century = two_digits(at), year = two_digits(at + 2), month = two_digits(at + 5), day = two_digits(at + 8);
  if (century > 99 || year > 99 || month - 1 >= 12) return {OTHER};
  bool is_leap = (year ? year : century) % 4 == 0;
  if (day - 1 >= (month == 2 ? 28 + is_leap : 30 + (month + month / 8) % 2)) return {OTHER};
  year += 100 * century;
  // Years are counted from March 400 years earlier, so that none is negative and a leap day comes last.
  u32 years = year + 400 - (month < 3), months = (month + 9) % 12;
  i32 days = 365 * years + years / 4 - years / 100 + years / 400 + (153 * months + 2) / 5 + day - 865566;
  Parsed parsed = {DATE | UNZONED | (year < 1678 || year > 2261 ? DISTANT : 0), days * 86400ll};
  if (end - at == 10) return parsed;
  if (end - at < 19 || (at[10] != ' ' && at[10] != 'T') || at[13] != ':' || at[16] != ':') return {OTHER};
  u32 hour = two_digits(at + 11), minute = two_digits(at + 14), second = two_digits(at + 17);
  if (hour > 23 || minute > 59 || second > 59) return {OTHER};
  parsed.integer += 3600 * hour + 60 * minute + second;
  at += 19;
  if (at < end && *at == '.' && is_digit(at + 1, end)) {
    at++;
    for (u32 unit = 100000000; unit && is_digit(at, end); unit /= 10) parsed.nanoseconds += unit * (*at++ - '0');
  }
  parsed.shape |= TIME | (parsed.nanoseconds % 1000 ? NANOSECONDS : 0);
  if (at == end) return parsed;
  parsed.shape ^= UNZONED | ZONED;
  u32 left = end - at;
  if (left == 1 && *at == 'Z') return parsed;
  if ((*at != '+' && *at != '-') || !(left == 3 || left == 5 || (left == 6 && at[3] == ':'))) return {OTHER};
  hour = two_digits(at + 1), minute = left == 3 ? 0 : two_digits(end - 2);
  if (hour > 23 || minute > 59) return {OTHER};
  parsed.integer -= (*at == '+' ? 60 : -60) * (i32)(60 * hour + minute);
  return parsed;
}

__device__ __forceinline__ u8 lower_case(u8 byte) { return (u32)(byte - 'A') < 26 ? byte | 32 : byte; }

// Whether the cell is this word of lower case, in any case.
__device__ __forceinline__ bool is_word(Span cell, const u8* word, u32 length) {
  if (cell.length() != length) return false;
  for (u32 i = 0; i < length; i++) {
    if (lower_case(cell.start[i]) != word[i]) return false;
  }
  return true;
}

__device__ __noinline__ u64 parse_word(const Syntax& syntax, Span cell) {
  if (is_word(cell, (const u8*)"true", 4) || is_word(cell, (const u8*)"false", 5)) return BOOLEAN;
  if (is_word(cell, (const u8*)"nan", 3)) return NOT_A_NUMBER;
  for (u32 i = syntax.first_placeholder; i < syntax.strings; i++) {
    if (is_word(cell, syntax.string(i).start, syntax.string(i).length())) return 0;
  }
  return OTHER;
}

__device__ __forceinline__ Parsed parse_value(const Syntax& syntax, Span cell) {
  if (cell.length() >= 10 && cell.start[4] == '-' && cell.start[7] == '-') return parse_date(cell);
  if (cell.length() > 0 && is_digit(cell.start + (*cell.start == '-'), cell.end)) return parse_number(cell);
  return {parse_word(syntax, cell), cell.length() == 4};
}
