/* Which digits can still become a number within a form's bounds. All of a number's digits make a
 * whole number that a double holds, so a division gives just the value that a parser will read. */

#define LARGEST_WHOLE INT64_C(9007199254740991)
enum { MOST_DIGITS = 15 }; /* of a number with a point */

typedef struct numeral {
  int64_t digits;
  uint8_t count, places, is_negative, has_point;
} numeral;

static int64_t power_of_ten(int64_t exponent) {
  int64_t power = 1;
  while (exponent--) power *= 10;
  return power;
}

/* Whether it fits with some choice of so many more digits before the point, and after it. */
static int fits_with(const value_form *form, const numeral *own, int64_t before, int64_t after) {
  const double low = own->is_negative ? fmax(-form->high, DBL_MIN) : fmax(form->low, 0);
  const double high = own->is_negative ? -form->low : form->high;
  const double scale = (double)power_of_ten(own->places + after);
  const int64_t choices = power_of_ten(before + after), first = own->digits * choices;
  const int64_t last = rl_min(first + choices - 1, LARGEST_WHOLE);
  if ((double)last / scale < low) return 0;
  int64_t least = rl_max(first, (int64_t)(low * scale) - 2); /* the product is rounded */
  while ((double)least / scale < low) least++;
  if (form->multiple) least += (form->multiple - least % form->multiple) % form->multiple;
  return least <= last && (double)least / scale <= high;
}

static int is_whole_numeral(const value_form *form, const numeral *own) {
  return own->count && own->has_point == (own->places > 0) && fits_with(form, own, 0, 0);
}

static int add_digit(const value_form *form, numeral *own, int digit);

static int can_finish_numeral(const value_form *form, const numeral *own) {
  if (!own->count) {
    for (int digit = 0; digit < 10; digit++)
      if (add_digit(form, &(numeral){.is_negative = own->is_negative}, digit)) return 1;
    return 0;
  }
  const int most_before = own->has_point || !own->digits ? 0 : MOST_DIGITS + 1 - own->count;
  for (int before = 0; before <= most_before; before++) {
    const int64_t after = form->multiple ? 0 : rl_max(MOST_DIGITS - own->count - before, 0);
    if (fits_with(form, own, before, after)) return 1;
  }
  return 0;
}

static int add_digit(const value_form *form, numeral *own, int digit) {
  if (own->has_point ? own->count == MOST_DIGITS : own->count && !own->digits) return 0;
  own->digits = own->digits * 10 + digit;
  own->count++;
  own->places += own->has_point;
  return can_finish_numeral(form, own);
}

/* Gives 0 if no number that fits goes on so. */
static int add_to_numeral(const value_form *form, numeral *own, int byte) {
  if (is_between(byte, '0', '9')) return add_digit(form, own, byte - '0');
  if (byte == '-' && !own->count && !own->is_negative)
    own->is_negative = 1;
  else if (byte == '.' && !own->has_point && !form->multiple &&
           is_between(own->count, 1, MOST_DIGITS - 1))
    own->has_point = 1;
  else
    return 0;
  return can_finish_numeral(form, own);
}
