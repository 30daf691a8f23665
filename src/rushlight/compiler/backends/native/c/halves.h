/* Products in Arm's float16 arithmetic, a chunk of the sum at a time. It follows arm.h.
 *
 * Each row's chunk is scaled by a power of two and rounded to halves. Its *totals*, with a panel's columns, are scaled
 * back and added to float32 sums. Where one is not finite, the row is multiplied by that panel again in float32. That
 * covers overflow, the input's own NaN and infinity, and rows that are spoilt on purpose since halves would lose them.
 * Nothing that a row gets depends on the others. */

enum {
  RL_FLOAT_BIAS = 127,
  /* A row's greatest element becomes about 2 ** this. Totals then fit unless their weights average 1, or one is 128. */
  RL_HALF_EXPONENT = 8,
  /* With no weight subnormal, the products of elements 2 ** this times smaller are not yet zero. */
  RL_HALF_SPREAD = 14,
  RL_HALF_NAN = 0x7e00,
};

/* The tiles leave no register to spare, so these keep their order. Only the first 16 registers can give a lane. */
#define RL_HALVES_BY_LANE(instruction, use, sum, weights, factors, lane) \
  __asm__ volatile(instruction " %0.8h, %1.8h, %2.h[" #lane "]" : use(sum) : "w"(weights), "x"(factors))
#define RL_MULTIPLY_HALVES(...) RL_HALVES_BY_LANE("fmul", "=w", __VA_ARGS__)
#define RL_ADD_HALF_PRODUCT(...) RL_HALVES_BY_LANE("fmla", "+w", __VA_ARGS__)
#define RL_ADD_HALVES(total, sum) __asm__ volatile("fadd %0.8h, %0.8h, %1.8h" : "+w"(total) : "w"(sum))

typedef uint16_t rl_eight __attribute__((vector_size(16), aligned(2), may_alias));

RL_INLINE rl_eight rl_load_eight(const rl_half *from) { return *(const rl_eight *)from; }
RL_INLINE rl_eight rl_load_lone_half(const rl_half *from) {
  rl_eight lane;
  __asm__("ldr %h0, %1" : "=w"(lane) : "m"(*from));
  return lane;
}

#define RL_ACROSS_EIGHT(name, instruction) \
  RL_INLINE int32_t name(rl_eight x) { \
    __asm__(instruction " %h0, %1.8h" : "=w"(x) : "w"(x)); \
    return x[0]; \
  }

RL_ACROSS_EIGHT(rl_greatest_of_eight, "umaxv")
RL_ACROSS_EIGHT(rl_least_of_eight, "uminv")

RL_INLINE int rl_are_finite_halves(rl_eight x) { return rl_greatest_of_eight(x & 0x7c00) != 0x7c00; }

/* Each lane's greater size. A *size* has a float's exponent in its upper byte. */
RL_INLINE rl_eight rl_with_sizes_of(rl_eight sizes, const float *floats) {
  rl_eight upper;
  __asm__("uzp2 %0.8h, %1.8h, %2.8h" : "=w"(upper) : "w"(rl_load(floats)), "w"(rl_load(floats + 4)));
  __asm__("umax %0.8h, %1.8h, %2.8h" : "=w"(sizes) : "w"(sizes), "w"(upper + upper));
  return sizes;
}

RL_INLINE rl_eight rl_round_to_halves(rl_vector low, rl_vector high) {
  rl_eight halves;
  __asm__("fcvtn %0.4h, %1.4s" : "=w"(halves) : "w"(low));
  __asm__("fcvtn2 %0.8h, %1.4s" : "+w"(halves) : "w"(high));
  return halves;
}

/* Of so many runs of floats, each a multiple of 8 long. Gives what undoes the scaling. */
RL_INLINE float rl_narrow_runs(const void *const *runs, int64_t count, int64_t length, rl_half *to) {
  rl_eight sizes = {0}, *halves = (rl_eight *)to;
  RL_ROLLED for (int64_t n = 0; n < count; n++) {
    const float *from = runs[n * RL_HALF_ROWS], *const end = from + length;
    RL_ROLLED for (; from < end; from += 8) sizes = rl_with_sizes_of(sizes, from);
  }
  const int32_t greatest = rl_greatest_of_eight(sizes), least = rl_least_of_eight(sizes - 1); /* but for zeros */
  const int32_t exponent = rl_max((greatest >> 8) - RL_HALF_EXPONENT, 1);
  const float scale = RL_BITCAST(float, int32_t, (2 * RL_FLOAT_BIAS - exponent) << 23);
  RL_ROLLED for (int64_t n = 0; n < count; n++) {
    const float *from = runs[n * RL_HALF_ROWS], *const end = from + length;
    RL_ROLLED for (; from < end; from += 8) *halves++ = rl_round_to_halves(rl_load(from) * scale, rl_load(from + 4) * scale);
  }
  /* A few small elements are lost in any sum. If a whole lane is small, a few vast ones have hidden the rest. */
  if (greatest - least > RL_HALF_SPREAD << 8) *to = RL_HALF_NAN;
  return RL_BITCAST(float, int32_t, exponent << 23);
}

RL_INLINE float rl_narrow_row(const rl_half_work *work, int64_t row, rl_half *to) {
  const int64_t depth = work->depth, terms = work->taps * depth;
  if (depth % 8 == 0) return rl_narrow_runs(work->rows + row, work->taps, depth, to);
  float joined[RL_HALF_TERMS + 8];
  rl_store(joined + terms, rl_splat(0)), rl_store(joined + terms + 4, rl_splat(0));
  for (int64_t tap = 0; tap < work->taps; tap++)
    __builtin_memcpy(joined + tap * depth, work->rows[tap * RL_HALF_ROWS + row], depth * sizeof(float));
  return rl_narrow_runs(&(const void *){joined}, 1, (terms + 7) & -8, to);
}

/* The rows' work with one panel. */
typedef struct rl_half_strip {
  const rl_half *halves, *columns, *upcoming;
  const float *units;
  int64_t terms;
  float *sums;
  const float *before; /* the sums again, or zeros */
  int64_t sums_step, before_step;
} rl_half_strip;

RL_INLINE void rl_add_totals(rl_half_strip strip, int64_t row, rl_eight low, rl_eight high) {
  rl_vector totals[4];
  __asm__("fcvtl %0.4s, %1.4h" : "=w"(totals[0]) : "w"(low));
  __asm__("fcvtl2 %0.4s, %1.8h" : "=w"(totals[1]) : "w"(low));
  __asm__("fcvtl %0.4s, %1.4h" : "=w"(totals[2]) : "w"(high));
  __asm__("fcvtl2 %0.4s, %1.8h" : "=w"(totals[3]) : "w"(high));
  const float unit = strip.units[row];
  RL_UNROLLED for (int v = 0; v < 4; v++) totals[v] = rl_load(strip.before + row * strip.before_step + 4 * v) + totals[v] * unit;
  RL_UNROLLED for (int v = 0; v < 4; v++) rl_store(strip.sums + row * strip.sums_step + 4 * v, totals[v]);
}

static void rl_add_in_floats(const rl_half_work *work, const rl_half_strip *strip, int64_t row) {
  const rl_half *weights = strip->columns;
  rl_vector sums[4];
  RL_UNROLLED for (int v = 0; v < 4; v++) sums[v] = rl_load(strip->before + row * strip->before_step + 4 * v);
  for (int64_t tap = 0; tap < work->taps; tap++) {
    const float *const elements = work->rows[tap * RL_HALF_ROWS + row];
    RL_ROLLED for (int64_t k = 0; k < work->depth; k++, weights += RL_PANEL)
      RL_UNROLLED for (int v = 0; v < 4; v++) sums[v] += elements[k] * rl_load_half(weights + 4 * v);
  }
  RL_UNROLLED for (int v = 0; v < 4; v++) rl_store(strip->sums + row * strip->sums_step + 4 * v, sums[v]);
}

/* Goes down from `row` by whole tiles of this height, and gives where it stopped. If that is short of `stop`, the tile
 * there may have a total that is not finite, and leaves them all in `doubtful`. */
static int64_t rl_run_half_tiles(int64_t height, const rl_half_strip *strip, int64_t row, int64_t stop, rl_eight (*doubtful)[2]);

RL_INLINE void rl_multiply_strip(const rl_half_work *work, const rl_half_strip *strip) {
  rl_eight doubtful[RL_HALF_TILE_ROWS][2];
  for (int64_t row = 0; row < work->count;) {
    const int64_t left = work->count - row, height = rl_min(left, RL_HALF_TILE_ROWS);
    const int64_t stop = work->count - (left > height ? left % RL_HALF_TILE_ROWS : 0);
    if ((row = rl_run_half_tiles(height, strip, row, stop, doubtful)) == stop) continue;
    RL_ROLLED for (int64_t n = 0; n < height; n++, row++) {
      const rl_eight low = doubtful[n][0], high = doubtful[n][1];
      if (rl_are_finite_halves(low) && rl_are_finite_halves(high)) rl_add_totals(*strip, row, low, high);
      else rl_add_in_floats(work, strip, row);
    }
  }
}

static __attribute__((noinline)) void rl_multiply_halves(const rl_half_work *work) {
  static const float ZEROS[RL_PANEL];
  float units[RL_HALF_ROWS];
  rl_half *const halves = work->halves;
  for (int64_t row = 0; row < work->count; row++) units[row] = rl_narrow_row(work, row, halves + row * RL_HALF_TERMS);
  const rl_half *const first = work->columns;
  rl_half_strip strip = {halves, .units = units, .terms = work->taps * work->depth, .sums_step = work->sums_step};
  strip.before_step = work->is_continued ? work->sums_step : 0;
  for (int64_t n = 0; n < work->strips; n++) {
    strip.columns = first + n * work->panel_stride, strip.sums = work->sums + n * RL_PANEL;
    strip.upcoming = n + 1 < work->strips ? strip.columns + work->panel_stride : first + strip.terms * RL_PANEL;
    strip.before = work->is_continued ? strip.sums : ZEROS;
    rl_multiply_strip(work, &strip);
  }
}
