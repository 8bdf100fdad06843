// Prints numbers, dates and times as the host's encoders do. The functions in the namespace `casts` come from the
// compiler, whose casts to text use them too.

// Where text goes. Without a start, the text is only measured.
struct Text {
  u8* start;
  u64 len;

  __device__ __forceinline__ void put(u8 byte) {
    if (start) start[len] = byte;
    len++;
  }

  __device__ __forceinline__ void put(const u8* bytes, u32 count) {
    if (start) copy_bytes(start + len, bytes, count);
    len += count;
  }

  __device__ __forceinline__ void spell(const char* word) {
#pragma unroll 1
    while (*word) put(*word++);
  }

  __device__ __forceinline__ void hex(u8 byte) {
    for (u32 turn = 0; turn < 2; turn++, byte <<= 4) put((byte >> 4) + (byte < 0xa0 ? '0' : 'a' - 10));
  }

  __device__ __forceinline__ void digits(u128 number, u32 least = 1, u32 places = 0);
};

// Divides by ten, and gives the remainder.
__device__ __forceinline__ u32 take_digit(u128& number) {
  u64 high = number >> 64, low = number;
  if (!high) return number = low / 10, low % 10;
  u64 middle = high % 10 << 32 | low >> 32, rest = middle % 10 << 32 | (u32)low;
  number = (u128)(high / 10) << 64 | middle / 10 << 32 | rest / 10;
  return rest % 10;
}

__device__ __forceinline__ u32 count_digits(u128 number) {
  u32 count = 1;
#pragma unroll 1
  for (u128 bound = 10; bound <= number && count < 39; bound *= 10) count++;
  return count;
}

// Writes at least so many digits, of which `places` come after a point, and gives their length.
__device__ __noinline__ u32 write_digits(u8* to, u128 number, u32 least, u32 places) {
  u32 len = greater(greater(count_digits(number), least), places + 1) + (places > 0);
#pragma unroll 1
  for (u32 back = 0; to && back < len; back++) to[len - 1 - back] = places && back == places ? '.' : '0' + take_digit(number);
  return len;
}

__device__ __forceinline__ void Text::digits(u128 number, u32 least, u32 places) {
  len += write_digits(start ? start + len : nullptr, number, least, places);
}

__device__ __forceinline__ void print_exact(Text& out, i128 number, u32 scale) {
  if (number < 0) out.put('-');
  out.digits(number < 0 ? -(u128)number : number, 1, scale);
}

// In the fewest digits that read back as the same float. CSV and JSON differ in when they use an exponent.
__device__ __forceinline__ void print_float(Text& out, const Column& column, i64 bits, bool is_json, bool signs_exponents,
                                            const u64* powers) {
  u64 size = column.magnitude(bits);
  if (size >= column.infinity()) {
    if (is_json) out.put('"');
    if (size == column.infinity() && bits < 0) out.put('-');
    out.spell(size > column.infinity() ? "NaN" : is_json ? "Infinity" : "inf");
    if (is_json) out.put('"');
    return;
  }
  if (bits < 0) out.put('-');
  bool is_single = column.cells.width == 4;
  u128 shortest = 0;
  if (size) shortest = is_single ? casts::fn_shortest_float32(size, powers) : casts::fn_shortest_float64(size, powers);
  u64 digits = shortest;
  i32 power = shortest >> 64;
#pragma unroll 1
  for (; digits && digits % 10 == 0; digits /= 10) power++;
  i32 places = count_digits(digits) - 1, exponent = power + places;
  i32 least = is_single && !is_json ? -6 : -5, most = is_json ? 9 : is_single ? 12 : 15;
  bool has_exponent = exponent < least || exponent > most;
  if (has_exponent) power = -places;
#pragma unroll 1
  for (; power >= 0 && (is_json || !has_exponent); power--) digits *= 10;
  out.digits(digits, 1, -power);
  if (!has_exponent) return;
  out.put('e');
  if (signs_exponents && exponent > 0) out.put('+');
  print_exact(out, exponent, 0);
}

// Prints a date, or with `per_second` ticks a timestamp. Fails unless the year has four digits.
__device__ __forceinline__ bool print_moment(Text& out, i64 ticks, i64 per_second) {
  constexpr i64 FIRST_DAY = -719528, LAST_DAY = 2932896;
  i64 per_day = per_second ? 86400 * per_second : 1, days = ticks / per_day, time = ticks - days * per_day;
  if (time < 0) days--, time += per_day;
  if (days < FIRST_DAY || days > LAST_DAY) return false;
  u32 date = casts::fn_year_month_day(days), seconds = per_second ? time / per_second : 0;
  out.digits(date >> 16, 4);
  // Month, day, hour, minute and second, a byte each.
  u64 fields = (date >> 8 & 255) | (date & 255) << 8 | seconds / 3600 << 16 | seconds / 60 % 60 << 24 | (u64)(seconds % 60) << 32;
#pragma unroll 1
  for (u32 field = 0; field < (per_second ? 5 : 2); field++, fields >>= 8) {
    out.put(field < 2 ? '-' : field == 2 ? 'T' : ':');
    out.put('0' + (u8)fields / 10), out.put('0' + (u8)fields % 10);
  }
  u32 fraction = time - seconds * per_second, places = 0;
  if (!fraction) return true;
  // It has three, six or nine digits.
  for (u32 unit = per_second; unit > 1; unit /= 1000) places += 3;
  for (; fraction % 1000 == 0; fraction /= 1000) places -= 3;
  out.put('.'), out.digits(fraction, places);
  return true;
}
