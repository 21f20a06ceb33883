/* Compares readings in integers: floating point would cost kilobytes on a core that lacks it. */
#include "parts.h"

#define MILLION 1000000
#define MAX_WHOLE_DIGITS 12

uint64_t mtl_millionths_of_double(uint64_t bits) {
  /* The top 44 bits of the significand leave room for the 20 of a million. */
  uint64_t significand = ((bits & ((UINT64_C(1) << 52) - 1)) | (UINT64_C(1) << 52)) >> 9;
  int exponent = (int)(bits >> 52 & 0x7ff), shift = 1075 - 9 - exponent;
  bool is_negative = bits >> 63, is_finite = exponent != 0x7ff;
  if (is_negative || !is_finite || shift > 64) return 0;
  if (shift < 2) return UINT64_MAX;
  return ((significand * MILLION >> (shift - 1)) + 1) >> 1;
}

static bool is_digit(char character) { return character >= '0' && character <= '9'; }

static bool parse_millionths(const char *text, int64_t *number) {
  bool is_negative = *text == '-';
  int64_t sum = 0;
  if (is_negative) text++;
  if (!is_digit(*text)) return false;
  for (int digits = 0; digits < MAX_WHOLE_DIGITS && is_digit(*text); digits++) sum = sum * 10 + (*text++ - '0');
  if (*text == '.') text++;
  else if (*text) return false;
  for (int digits = 0; digits < 6; digits++) sum = sum * 10 + (is_digit(*text) ? *text++ - '0' : 0);
  if (is_digit(*text) && *text >= '5') sum++;
  while (is_digit(*text)) text++;
  *number = is_negative ? -sum : sum;
  return *text == '\0';
}

bool mtl_has_moved(const char *from, const char *to, uint64_t dead_band) {
  int64_t before, after;
  if (dead_band == 0 || !parse_millionths(from, &before) || !parse_millionths(to, &after))
    return !mtl_equals(mtl_span(from), to);
  return (uint64_t)(after > before ? after - before : before - after) > dead_band;
}
