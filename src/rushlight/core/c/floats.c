/* Floats as their bits, and float16 without a compiler's library. */

static float as_float(int64_t bits) {
  float number;
  memcpy(&number, &(uint32_t){(uint32_t)bits}, sizeof number);
  return number;
}

static uint32_t bits_of_float(float number) {
  uint32_t bits;
  memcpy(&bits, &number, sizeof bits);
  return bits;
}

static uint32_t widen_half(uint32_t half) {
  const uint32_t rest = half & 0x7fff;
  const uint32_t size = rest < 0x400    ? bits_of_float((float)rest * 0x1p-24f)
                        : rest < 0x7c00 ? (rest << 13) + (112 << 23)
                                        : rest << 13 | 0x7f800000;
  return size | (half & 0x8000) << 16;
}

/* To the nearest, and ties to even. */
static uint32_t narrow_float(uint32_t word) {
  const uint32_t rest = word & 0x7fffffff;
  const uint32_t size = rest > 0x7f800000    ? 0x7e00
                        : rest >= 0x47800000 ? 0x7c00
                        : rest < 0x38800000 ? bits_of_float(as_float(rest) + 0.5f) - 0x3f000000
                                            : (rest - (112 << 23) + 0xfff + (rest >> 13 & 1)) >> 13;
  return size | (word >> 16 & 0x8000);
}
