// What generated shaders may call. Each shader gets only the paragraphs that it needs.
// Vulkan lets its own sin, log, atan and the like be far less precise than float32. Without float
// controls a driver may assume that no float is NaN or infinite, so tests for those read the bits.

bool rl_is_nan(float x) { return (floatBitsToUint(x) & 0x7fffffffu) > 0x7f800000u; }

bool rl_is_finite(float x) { return (floatBitsToUint(x) & 0x7fffffffu) < 0x7f800000u; }

bool rl_is_infinite(float x) { return (floatBitsToUint(x) & 0x7fffffffu) == 0x7f800000u; }

bool rl_is_normal(float x) { return rl_is_finite(x) && (floatBitsToUint(x) & 0x7f800000u) != 0u; }

float rl_infinity() { return uintBitsToFloat(0x7f800000u); }

float rl_nan() { return uintBitsToFloat(0x7fc00000u); }

float rl_copysign(float x, float y) {
  return uintBitsToFloat(floatBitsToUint(x) & 0x7fffffffu | floatBitsToUint(y) & 0x80000000u);
}

// In bits, or a driver would make it a min or a max, which drop NaN.
float rl_select(bool chosen, float a, float b) {
  return uintBitsToFloat(chosen ? floatBitsToUint(a) : floatBitsToUint(b));
}

// Unchanged, but not so as a driver can tell: Mesa folds 0 * x, 0 / x and x - x to 0, even where that is NaN.
float rl_opaque(float x) { return uintBitsToFloat(floatBitsToUint(x) | gl_NumWorkGroups.x >> 31); }

float rl_max(float a, float b) { return rl_is_nan(a) ? a : rl_is_nan(b) ? b : max(a, b); }

float rl_min(float a, float b) { return rl_is_nan(a) ? a : rl_is_nan(b) ? b : min(a, b); }

int rl_floor_divide(int a, int b) {
  if (b == 0) return 0;
  int quotient = int(uint(abs(a)) / uint(abs(b)));
  return (a < 0) == (b < 0) ? quotient : -quotient - int(quotient * abs(b) != abs(a));
}

int rl_modulo(int a, int b) { return b == 0 ? 0 : a - rl_floor_divide(a, b) * b; }

int rl_divide(int a, int b) {
  return b == 0 ? 0 : int(uint(abs(a)) / uint(abs(b))) * ((a < 0) == (b < 0) ? 1 : -1);
}

// Vulkan's division may be off by 2.5 in the last place, so 41 / 41 may fall short of 1. This takes
// such an estimate of the digits, and corrects it by the remainder, which is exact in integers.
float rl_nearest_quotient(float a, float b) {
  float rough = a / b;
  if (!rl_is_normal(a) || !rl_is_normal(b) || !rl_is_normal(rough)) return rough;
  int high, low;
  float x = frexp(abs(a), high), y = frexp(abs(b), low);
  int shift = x < y ? 24 : 23, dividend = int(x * 16777216.0), divisor = int(y * 16777216.0);
  int digits = int(ldexp(x, shift) * (1.0 / y));
  digits += rl_floor_divide(2 * ((dividend << shift) - digits * divisor) + divisor, 2 * divisor);
  return rl_copysign(intBitsToFloat((high - low - shift + 149 << 23) + digits), rough);
}

float rl_round_to_bfloat16(float x) {
  uint bits = floatBitsToUint(x);
  return rl_is_nan(x) ? x : uintBitsToFloat((bits + 0x7fffu + (bits >> 16 & 1u)) & 0xffff0000u);
}

float rl_round_to_half(float x) {
  uint bits = floatBitsToUint(x);
  if (rl_is_nan(x)) return x;
  if (abs(x) >= 65520.0) return rl_copysign(rl_infinity(), x);
  if (abs(x) < 6.103515625e-5) return roundEven(x * 16777216.0) * 5.9604644775390625e-8;
  return uintBitsToFloat((bits + 0xfffu + (bits >> 13 & 1u)) & 0xffffe000u);
}

// An int64 is a uvec2, with its low word first.
uvec2 rl_wide(int x) { return uvec2(x, x >> 31); }

uvec2 rl_wide_add(uvec2 a, uvec2 b) { return a + b + uvec2(0, a.x + b.x < a.x); }

uvec2 rl_wide_sub(uvec2 a, uvec2 b) { return a - b - uvec2(0, a.x < b.x); }

uvec2 rl_wide_neg(uvec2 a) { return rl_wide_sub(uvec2(0), a); }

uvec2 rl_wide_abs(uvec2 a) { return int(a.y) < 0 ? rl_wide_neg(a) : a; }

uvec2 rl_wide_mul(uvec2 a, uvec2 b) {
  uint high, low;
  umulExtended(a.x, b.x, high, low);
  return uvec2(low, high + a.x * b.y + a.y * b.x);
}

bool rl_wide_lt(uvec2 a, uvec2 b) { return a.y == b.y ? a.x < b.x : int(a.y) < int(b.y); }

uvec2 rl_wide_div(uvec2 a, uvec2 b) {
  if (b == uvec2(0)) return b;
  uvec2 quotient = rl_wide_abs(a), divisor = rl_wide_abs(b), rest = uvec2(0);
  if ((quotient.y | divisor.y) == 0u) quotient.x /= divisor.x;
  else for (int bit = 0; bit < 64; bit++) {
    rest = rest << 1 | uvec2(quotient.y, rest.x) >> 31;
    quotient = quotient << 1 | uvec2(0, quotient.x >> 31);
    if (rest.y == divisor.y ? rest.x >= divisor.x : rest.y > divisor.y) {
      rest = rl_wide_sub(rest, divisor);
      quotient.x |= 1u;
    }
  }
  return int(a.y ^ b.y) < 0 ? rl_wide_neg(quotient) : quotient;
}

uvec2 rl_wide_left_shift(uvec2 a, uvec2 n) {
  if (n.y != 0u || n.x >= 64u) return uvec2(0);
  return n.x >= 32u ? uvec2(0, a.x << (n.x - 32u)) : uvec2(a.x << n.x, a.y << n.x | a.x >> 1 >> (31u - n.x));
}

uvec2 rl_wide_right_shift(uvec2 a, uvec2 n) {
  uint by = n.y != 0u ? 63u : min(n.x, 63u);
  if (by >= 32u) return rl_wide(int(a.y) >> (by - 32u));
  return uvec2(a.x >> by | a.y << 1 << (31u - by), int(a.y) >> by);
}

float rl_wide_to_float(uvec2 a) {
  uvec2 size = rl_wide_abs(a);
  if (size.y == 0u) return int(a.y) < 0 ? -float(size.x) : float(size.x);
  // The bits that are shifted out still decide a tie.
  int excess = findMSB(size.y) + 1;
  uint top = size.y << (32 - excess) | size.x >> 1 >> (excess - 1) | uint(size.x << (32 - excess) != 0u);
  return ldexp(int(a.y) < 0 ? -float(top) : float(top), excess);
}

uvec2 rl_float_to_wide(float x) {
  if (!(abs(x) < 9223372036854775808.0)) return uvec2(0, 0x80000000u);
  float high = floor(abs(x) * 2.3283064365386963e-10);
  uvec2 size = uvec2(abs(x) - high * 4294967296.0, high);
  return x < 0.0 ? rl_wide_neg(size) : size;
}

float rl_fmod(float a, float b) {
  if (!rl_is_finite(a) || rl_is_nan(b) || b == 0.0) return rl_nan();
  if (abs(a) < abs(b)) return a;
  int high, low;
  uint rest = uint(frexp(abs(a), high) * 16777216.0), divisor = uint(frexp(abs(b), low) * 16777216.0);
  for (rest %= divisor; high > low; high -= 8) rest = (rest << min(high - low, 8)) % divisor;
  return rl_copysign(ldexp(float(rest) * 5.9604644775390625e-8, low), a);
}

float rl_sqrt(float x) { return x < 0.0 ? rl_nan() : sqrt(x); }

// Exact wherever the root is a whole number.
float rl_whole_sqrt(float x) {
  float root = rl_sqrt(x), whole = roundEven(root);
  return rl_select(whole * whole == x, whole, root);
}

float rl_log_near_one(float f) {
  float s = f / (2.0 + f), z = s * s;
  return 2.0 * s * (1.0 + z * (0.33333333 + z * (0.2 + z * (0.14285714 + z * 0.11111111))));
}

float rl_log(float x) {
  if (x == 0.0) return -rl_infinity();
  if (x < 0.0 || !rl_is_finite(x)) return x < 0.0 ? rl_nan() : x;
  int exponent;
  float fraction = frexp(x, exponent);
  bool is_low = fraction < 0.70710678;
  return rl_log_near_one((is_low ? 2.0 : 1.0) * fraction - 1.0) + float(exponent - int(is_low)) * 0.69314718;
}

float rl_log2(float x) {
  int exponent;
  return rl_is_finite(x) && frexp(x, exponent) == 0.5 ? float(exponent - 1) : rl_log(x) * 1.44269504;
}

float rl_log10(float x) { return rl_log(x) * 0.43429448; }

float rl_log1p(float x) { return abs(x) < 0.29 ? rl_log_near_one(x) : rl_log(1.0 + x); }

float rl_expm1(float x) {
  float tail = 0.04166667 + x * (0.00833333 + x * (0.00138889 + x * 1.98413e-4));
  return abs(x) < 0.35 ? x + x * x * (0.5 + x * (0.16666667 + x * tail)) : exp(x) - 1.0;
}

float rl_tanh(float x) {
  float grown = rl_expm1(2.0 * abs(x));
  return rl_copysign(abs(x) > 10.0 ? 1.0 : grown / (grown + 2.0), x);
}

float rl_cosh(float x) { return exp(x - 0.69314718) + exp(-x - 0.69314718); }

float rl_sinh(float x) {
  return abs(x) > 9.0 ? rl_copysign(rl_cosh(x), x) : 0.5 * (rl_expm1(x) - rl_expm1(-x));
}

float rl_asinh(float x) {
  float size = abs(x);
  if (size > 1e4) return rl_copysign(rl_log(size) + 0.69314718, x);
  return rl_copysign(rl_log1p(size + x * x / (1.0 + sqrt(1.0 + x * x))), x);
}

float rl_acosh(float x) {
  if (x < 1.0) return rl_nan();
  return x > 1e4 ? rl_log(x) + 0.69314718 : rl_log1p(x - 1.0 + sqrt((x - 1.0) * (x + 1.0)));
}

float rl_atanh(float x) { return 0.5 * (rl_log1p(x) - rl_log1p(-x)); }

// The sine of x plus some quarter turns. The angle is reduced exactly, by the bits of 1 / (2 pi).
float rl_sine(float x, uint quarters) {
  if (!rl_is_finite(x)) return rl_nan();
  float angle = x;
  if (abs(x) > 0.78) {
    const uint bits[] = {0u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u, 0x7d4d3770u, 0x36d8a566u, 0x4f10e410u};
    uint word = floatBitsToUint(abs(x)), place = (word >> 23) - 118u, shift = place & 31u;
    uvec3 window = uvec3(bits[place >> 5], bits[(place >> 5) + 1u], bits[(place >> 5) + 2u]);
    uvec2 turn = rl_wide_mul((window.xy << shift | window.yz >> 1 >> (31u - shift)).yx, uvec2(word & 0x7fffffu | 0x800000u, 0));
    if (x < 0.0) turn = rl_wide_neg(turn);
    uint nearest = (turn.y + 0x20000000u) >> 30;
    angle = (float(int(turn.y - (nearest << 30))) + float(turn.x) * 2.3283064e-10) * 1.46291808e-9;
    quarters += nearest;
  }
  float z = angle * angle;
  float sine = angle + angle * z * (-0.16666667 + z * (0.00833333 + z * (-1.98413e-4 + z * 2.7557e-6)));
  float cosine = 1.0 + z * (-0.5 + z * (0.04166667 + z * (-0.00138889 + z * 2.48016e-5)));
  return ((quarters & 1u) == 0u ? sine : cosine) * ((quarters & 2u) == 0u ? 1.0 : -1.0);
}

float rl_sin(float x) { return rl_sine(x, 0u); }

float rl_cos(float x) { return rl_sine(x, 1u); }

float rl_tan(float x) { return rl_sin(x) / rl_cos(x); }

float rl_atan2(float y, float x) {
  if (rl_is_nan(x) || rl_is_nan(y)) return rl_nan();
  float low = min(abs(x), abs(y)), high = max(abs(x), abs(y));
  float ratio = high == 0.0 ? 0.0 : low == high ? 1.0 : low / high;
  // Halving the angle twice makes its series short.
  for (int halving = 0; halving < 2; halving++) ratio /= 1.0 + sqrt(1.0 + ratio * ratio);
  float z = ratio * ratio, angle = 4.0 * ratio * (1.0 + z * (-0.33333333 + z * (0.2 - z * 0.14)));
  if (abs(y) > abs(x)) angle = 1.57079633 - angle;
  return rl_copysign(floatBitsToInt(x) < 0 ? 3.14159265 - angle : angle, y);
}

float rl_atan(float x) { return rl_atan2(x, 1.0); }

float rl_asin(float x) { return rl_atan2(x, rl_sqrt((1.0 - x) * (1.0 + x))); }

float rl_acos(float x) { return rl_atan2(rl_sqrt((1.0 - x) * (1.0 + x)), x); }

float rl_hypot(float a, float b) {
  if (rl_is_infinite(a) || rl_is_infinite(b)) return rl_infinity();
  float high = rl_max(abs(a), abs(b));
  return high == 0.0 ? 0.0 : high * length(vec2(a, b) / high);
}

float rl_pow(float x, float y) {
  if (y == 0.0 || x == 1.0 || (x == -1.0 && rl_is_infinite(y))) return 1.0;
  if (x < 0.0 && rl_is_finite(x) && y != trunc(y)) return rl_nan();
  float size = exp2(y * rl_log2(abs(x)));
  // A whole power of a whole number is whole.
  if (x == trunc(x) && y == trunc(y) && y > 0.0 && size < 1e6) size = roundEven(size);
  return fract(0.5 * y) == 0.5 ? rl_copysign(size, x) : size;
}

float rl_nextafter(float x, float y) {
  int from = floatBitsToInt(x), to = floatBitsToInt(y), size = from & 0x7fffffff;
  if (rl_is_nan(x) || rl_is_nan(y)) return rl_nan();
  if (from == to || (size | to & 0x7fffffff) == 0) return y;
  if (size == 0) return intBitsToFloat(to & ~0x7fffffff | 1);
  return intBitsToFloat(from + ((from ^ to) >= 0 && to > from ? 1 : -1));
}

float rl_lgamma(float x) {
  if (!rl_is_finite(x)) return abs(x);
  if (x <= 0.0 && x == floor(x)) return rl_infinity();
  if (x == 1.0 || x == 2.0) return 0.0;
  // Stirling's series, once the recurrence has carried the argument past 5.
  float z = x < 0.0 ? 1.0 - x : x, product = 1.0;
  for (; z < 5.0; z += 1.0) product *= z;
  float r = 1.0 / z, series = r * (1.0 / 12.0 - r * r * (1.0 / 360.0 - r * r / 1260.0));
  float result = (z - 0.5) * (rl_log(z) - 1.0) + 0.41893853 + series - rl_log(product);
  return x > 0.0 ? result : 1.14472989 - rl_log(rl_sin(3.14159265 * abs(x - round(x)))) - result;
}

float rl_erf(float x) {
  float s = x * x;
  float p = ((s * 2.05008746e-6 + 2.84883223e-4) * s + 0.00376563054) * s + 0.0527487658;
  float q = ((s * 3.80917409e-5 + 0.00116253912) * s + 0.0149692437) * s + 0.114109233;
  float value = x * ((p * s + 0.190406755) * s + 1.12837911) / ((q * s + 0.502076328) * s + 1.0);
  return abs(x) > 3.92 ? rl_copysign(1.0, x) : value;
}

// Its tail is a continued fraction.
float rl_erfc(float x) {
  if (!(x > 1.5)) return 1.0 - rl_erf(x);
  float fraction = min(x, 20.0);
  for (int k = 24; k > 0; k--) fraction = min(x, 20.0) + 0.5 * float(k) / fraction;
  return 0.56418958 * exp(-x * x) / fraction;
}
