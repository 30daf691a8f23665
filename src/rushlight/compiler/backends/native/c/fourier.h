/* Discrete Fourier transforms, unscaled, as fourier_plan.h lays them out.
 *
 * It is included once for each type `fft_real`, under a prefix of its own. No address depends on data,
 * and no row on another. */

enum { fft_lanes = RL_LANES * sizeof(float) / sizeof(fft_real) };

typedef fft_real fft_vector __attribute__((vector_size(RL_LANES * 4), aligned(4), may_alias));
typedef struct { fft_vector re, im; } fft_wave; /* a complex number in each lane */
typedef struct { double re, im; } fft_exact;

RL_INLINE fft_real *fft_at(const rl_fourier *plan, int64_t place) { return (fft_real *)plan->memory + place; }

/* Complex arithmetic, and the passage between lanes and memory */

RL_INLINE fft_wave fft_add(fft_wave a, fft_wave b) { return (fft_wave){a.re + b.re, a.im + b.im}; }
RL_INLINE fft_wave fft_subtract(fft_wave a, fft_wave b) { return (fft_wave){a.re - b.re, a.im - b.im}; }
RL_INLINE fft_wave fft_scale(fft_wave z, fft_real by) { return (fft_wave){z.re * by, z.im * by}; }
RL_INLINE fft_wave fft_conjugate(fft_wave z) { return (fft_wave){z.re, -z.im}; }

RL_INLINE fft_wave fft_multiply(fft_wave a, fft_wave b) {
  return (fft_wave){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

/* a + i * by * b */
RL_INLINE fft_wave fft_add_turned(fft_wave a, fft_wave b, fft_real by) {
  return (fft_wave){a.re - b.im * by, a.im + b.re * by};
}

RL_INLINE fft_wave fft_splat(const fft_real *pairs, int64_t k) {
  return (fft_wave){pairs[2 * k] - (fft_vector){0}, pairs[2 * k + 1] - (fft_vector){0}};
}

/* The lanes of one half of `a` and of `b`, in turn. */
RL_INLINE fft_vector fft_zip(fft_vector a, fft_vector b, int half) {
  fft_vector zipped;
  RL_UNROLLED for (int lane = 0; lane < fft_lanes; lane++)
    zipped[lane] = (lane % 2 ? b : a)[(half * fft_lanes + lane) / 2];
  return zipped;
}

/* Neighbouring numbers from the k-th on, or if `step` is -1, from the k-th back. */
RL_INLINE fft_wave fft_load(const fft_real *pairs, int64_t k, int step) {
  const int first = step < 0 ? fft_lanes - 1 : 0;
  const fft_vector *const from = (const fft_vector *)(pairs + 2 * (k - first)), low = from[0], high = from[1];
  fft_wave z;
  RL_UNROLLED for (int lane = 0; lane < fft_lanes; lane++) {
    const int place = 2 * (first + step * lane);
    z.re[lane] = (place < fft_lanes ? low : high)[place % fft_lanes];
    z.im[lane] = (place < fft_lanes ? low : high)[place % fft_lanes + 1];
  }
  return z;
}

RL_INLINE void fft_store(fft_real *pairs, int64_t k, fft_wave z) {
  fft_vector *const to = (fft_vector *)(pairs + 2 * k);
  to[0] = fft_zip(z.re, z.im, 0), to[1] = fft_zip(z.re, z.im, 1);
}

static __attribute__((noinline)) void fft_transpose(const fft_real *from, int64_t from_stride, fft_real *to,
                                                    int64_t to_stride, int64_t rows, int64_t columns) {
  if (rows < fft_lanes || columns < fft_lanes) {
    for (int64_t row = 0; row < rows; row++)
#pragma GCC unroll 1
      for (int64_t column = 0; column < columns; column++)
        to[column * to_stride + row] = from[row * from_stride + column];
    return;
  }
  /* In squares, of which the last overlaps the one before it. */
  for (int64_t down = 0; down < rows; down += fft_lanes)
    for (int64_t along = 0; along < columns; along += fft_lanes) {
      const int64_t top = rl_min(down, rows - fft_lanes), left = rl_min(along, columns - fft_lanes);
      fft_vector square[fft_lanes], next[fft_lanes];
      RL_UNROLLED for (int k = 0; k < fft_lanes; k++)
        square[k] = *(const fft_vector *)(from + (top + k) * from_stride + left);
#pragma GCC unroll 1 /* merged, the rounds take three times the shuffles */
      for (int round = 1; round < fft_lanes; round *= 2) {
        RL_UNROLLED for (int k = 0; k < fft_lanes; k++)
          next[k] = fft_zip(square[k / 2], square[(k + fft_lanes) / 2], k % 2);
        RL_UNROLLED for (int k = 0; k < fft_lanes; k++) square[k] = next[k];
      }
      RL_UNROLLED for (int k = 0; k < fft_lanes; k++)
        *(fft_vector *)(to + (left + k) * to_stride + top) = square[k];
    }
}

/* Lanes. A `sign` is that of the exponent, and `roots` are those of unity for the whole length. */

RL_INLINE void fft_butterfly_4(const fft_wave *x, int stride, fft_wave *y, fft_real sign) {
  const fft_wave even = fft_add(x[0], x[2 * stride]), odd = fft_add(x[stride], x[3 * stride]);
  const fft_wave near = fft_subtract(x[0], x[2 * stride]), far = fft_subtract(x[stride], x[3 * stride]);
  y[0] = fft_add(even, odd), y[1] = fft_add_turned(near, far, sign);
  y[2] = fft_subtract(even, odd), y[3] = fft_add_turned(near, far, -sign);
}

RL_INLINE void fft_butterfly_8(const fft_wave *x, fft_wave *y, fft_real sign) {
  const fft_real root_half = 0.70710678118654752440;
  fft_wave even[4], odd[4];
  fft_butterfly_4(x, 2, even, sign);
  fft_butterfly_4(x + 1, 2, odd, sign);
  RL_UNROLLED for (int k = 0; k < 4; k++) {
    const fft_wave z = k % 2 ? fft_scale(fft_add_turned(odd[k], odd[k], sign), root_half) : odd[k];
    y[k] = k < 2 ? fft_add(even[k], z) : fft_add_turned(even[k], z, sign);
    y[k + 4] = k < 2 ? fft_subtract(even[k], z) : fft_add_turned(even[k], z, -sign);
  }
}

/* Opposite points share a cosine and a sine, so `x` is first folded into their sums and differences. */
RL_INLINE void fft_butterfly_odd(fft_wave *x, fft_wave *y, int radix, const fft_real *roots, int64_t stride) {
  y[0] = x[0];
  for (int k = 1; k <= radix / 2; k++) {
    const fft_wave sum = fft_add(x[k], x[radix - k]);
    x[radix - k] = fft_subtract(x[k], x[radix - k]), x[k] = sum, y[0] = fft_add(y[0], sum);
  }
  for (int j = 1; j <= radix / 2; j++) {
    fft_wave cosines = x[0], sines = {0};
    for (int k = 1, turn = j; k <= radix / 2; k++, turn += turn + j < radix ? j : j - radix) {
      const fft_real cosine = roots[2 * turn * stride], sine = roots[2 * turn * stride + 1];
      cosines = (fft_wave){cosines.re + x[k].re * cosine, cosines.im + x[k].im * cosine};
      sines = (fft_wave){sines.re + x[radix - k].re * sine, sines.im + x[radix - k].im * sine};
    }
    y[j] = fft_add_turned(cosines, sines, 1), y[radix - j] = fft_add_turned(cosines, sines, -1);
  }
}

/* Splits each of `count` interleaved transforms into `radix` that have `rest` points. */
RL_INLINE void fft_pass(const fft_wave *restrict from, fft_wave *restrict to, int radix, int64_t count,
                        int64_t rest, const fft_real *restrict roots, fft_real sign) {
  for (int64_t point = 0; point < rest; point++, to += (radix - 1) * count)
    for (int64_t left = count; left > 0; left--, from++, to++) {
      fft_wave x[RL_MOST_RADIX], y[RL_MOST_RADIX];
      for (int k = 0; k < radix; k++) x[k] = from[k * rest * count];
      if (radix == 8) fft_butterfly_8(x, y, sign);
      else if (radix == 4) fft_butterfly_4(x, 1, y, sign);
      else if (radix == 2) y[0] = fft_add(x[0], x[1]), y[1] = fft_subtract(x[0], x[1]);
      else fft_butterfly_odd(x, y, radix, roots, rest * count);
      if (point)
        for (int k = 1; k < radix; k++) y[k] = fft_multiply(y[k], fft_splat(roots, k * point * count));
      for (int k = 0; k < radix; k++) to[k * count] = y[k];
    }
}

/* Two arrays of one size, which take turns to hold the numbers. */
typedef struct { fft_real *now, *spare; } fft_buffers;

RL_INLINE void fft_swap(fft_buffers *data) { *data = (fft_buffers){data->spare, data->now}; }

static __attribute__((noinline)) void fft_in_lanes(fft_buffers *data, int64_t points,
                                                   const fft_real *roots, fft_real sign) {
  for (int64_t count = 1, radix; points > 1; count *= radix, fft_swap(data)) {
    const fft_wave *const from = (const fft_wave *)data->now;
    fft_wave *const to = (fft_wave *)data->spare;
    points /= radix = rl_radix(points);
    switch (radix) { /* a constant unrolls the butterfly */
    case 2: fft_pass(from, to, 2, count, points, roots, sign); break;
    case 3: fft_pass(from, to, 3, count, points, roots, sign); break;
    case 4: fft_pass(from, to, 4, count, points, roots, sign); break;
    case 5: fft_pass(from, to, 5, count, points, roots, sign); break;
    case 8: fft_pass(from, to, 8, count, points, roots, sign); break;
    default: fft_pass(from, to, radix | 1, count, points, roots, sign);
    }
  }
}

/* The grid */

typedef struct { fft_buffers signal, line; } fft_work;

RL_INLINE fft_real fft_sign(const rl_fourier *plan) { return plan->is_inverse ? 1 : -1; }

/* Leaves the transforms of a strip of the signal's columns in the line. */
static __attribute__((noinline)) void fft_columns(const rl_fourier *plan, fft_work *work, int64_t left, int64_t height,
                        int64_t breadth, int64_t roots) {
  fft_wave *const line = (fft_wave *)work->line.now;
  for (int64_t k = 0; k < height; k++) line[k] = fft_load(work->signal.now, k * breadth + left, 1);
  fft_in_lanes(&work->line, height, fft_at(plan, roots), fft_sign(plan));
}

static void fft_on_grid(const rl_fourier *plan, fft_work *work) {
  const int64_t height = plan->height, breadth = plan->breadth;
  const fft_wave *const by_lane = (const fft_wave *)(fft_at(plan, plan->by_lane));
  for (int64_t left = 0; left < breadth; left += fft_lanes) {
    fft_columns(plan, work, left, height, breadth, plan->down);
    fft_wave *const line = (fft_wave *)work->line.now;
    const fft_real *const by_strip = fft_at(plan, plan->by_strip) + 2 * (left / fft_lanes) * height;
    for (int64_t k = 1; k < height; k++)
      line[k] = fft_multiply(line[k], fft_multiply(by_lane[k], fft_splat(by_strip, k)));
    fft_transpose(work->line.now, fft_lanes, work->signal.spare + 2 * left * height, 2 * height,
                  2 * height, rl_min(breadth - left, fft_lanes));
  }
  fft_swap(&work->signal);
  /* From the right, since a short last strip spills over the start of each next row. */
  for (int64_t left = (height - 1) / fft_lanes * fft_lanes; left >= 0; left -= fft_lanes) {
    fft_columns(plan, work, left, breadth, height, plan->across);
    const fft_wave *const line = (const fft_wave *)work->line.now;
    for (int64_t k = 0; k < breadth; k++) fft_store(work->signal.spare, k * height + left, line[k]);
  }
  fft_swap(&work->signal);
}

static void fft_smooth(const rl_fourier *plan, fft_work *work) {
  if (plan->width == 1) fft_on_grid(plan, work);
  else fft_in_lanes(&work->signal, plan->smooth, fft_at(plan, plan->down), fft_sign(plan));
}

/* From here on, a vector holds either one point of several rows, or several points of one. */

RL_INLINE int64_t fft_stride(int64_t width) { return width == 1 ? fft_lanes : 1; }

RL_INLINE fft_wave fft_read(int64_t width, const fft_real *signal, int64_t k, int step) {
  return width == 1 ? fft_load(signal, k, step) : ((const fft_wave *)signal)[k];
}

RL_INLINE void fft_write(int64_t width, fft_real *signal, int64_t k, fft_wave z) {
  if (width == 1) fft_store(signal, k, z);
  else ((fft_wave *)signal)[k] = z;
}

RL_INLINE fft_wave fft_factor(int64_t width, const fft_real *table, int64_t k) {
  return width == 1 ? fft_load(table, k, 1) : fft_splat(table, k);
}

/* The chirp */

/* Multiplies the signal by a table. A `flip` of -1 conjugates it first. */
static __attribute__((noinline)) void fft_modulate(const rl_fourier *plan, fft_real *signal, fft_real flip, int64_t table, int64_t count) {
  const int64_t width = plan->width;
  const fft_real *const factors = fft_at(plan, table);
  for (int64_t k = 0; k < count; k += fft_stride(width)) {
    const fft_wave z = fft_read(width, signal, k, 1);
    fft_write(width, signal, k, fft_multiply((fft_wave){z.re, z.im * flip}, fft_factor(width, factors, k)));
  }
}

static void fft_complex(const rl_fourier *plan, fft_work *work) {
  const int64_t points = plan->points, smooth = plan->smooth, pair = 2 * plan->width;
  if (smooth == points) {
    fft_smooth(plan, work);
    return;
  }
  fft_modulate(plan, work->signal.now, 1, plan->chirp, points);
  __builtin_memset(work->signal.now + points * pair, 0, (smooth - points) * pair * sizeof(fft_real));
  fft_smooth(plan, work);
  /* Between two conjugations, the same transform is its own inverse. */
  fft_modulate(plan, work->signal.now, -1, plan->filter, smooth);
  fft_smooth(plan, work);
  fft_modulate(plan, work->signal.now, -1, plan->chirp, points);
}

/* Real rows */

/* Goes between the spectrum of an even row, and that of its samples taken in pairs. */
static __attribute__((cold)) void fft_untangle(const rl_fourier *plan, fft_buffers *signal) {
  const int64_t width = plan->width, points = plan->points, last = 2 * points * width;
  const fft_real *const from = signal->now, *const tangles = fft_at(plan, plan->tangles);
  const fft_real scale = plan->is_inverse ? 1 : 0.5, sign = fft_sign(plan);
  fft_real *const to = signal->spare;
  for (int64_t k = 1; k < points; k += fft_stride(width)) {
    const fft_wave z = fft_scale(fft_read(width, from, k, 1), scale);
    const fft_wave mirrored = fft_conjugate(fft_scale(fft_read(width, from, points - k, -1), scale));
    const fft_wave odd = fft_multiply(fft_subtract(z, mirrored), fft_factor(width, tangles, k));
    fft_write(width, to, k, fft_add_turned(fft_add(z, mirrored), odd, sign));
  }
  /* The first and last bins are real. */
  for (int64_t lane = 0; lane < width; lane++) {
    const fft_real a = from[lane], b = from[(plan->is_inverse ? last : width) + lane];
    to[lane] = a + b, to[width + lane] = plan->is_inverse ? a - b : 0;
    to[last + lane] = a - b, to[last + width + lane] = 0;
  }
  fft_swap(signal);
}

/* Copies one real of each row, times a factor. A factor of 0 reads nothing. */
RL_INLINE void fft_move(int64_t width, fft_real *to, int64_t place, const fft_real *from, int64_t k, fft_real by) {
  if (width == 1) to[place] = by ? from[k] * by : 0;
  else if (by) ((fft_vector *)to)[place] = ((const fft_vector *)from)[k] * by;
  else ((fft_vector *)to)[place] = (fft_vector){0};
}

/* Makes a complex row of an odd real one, or of the half of its spectrum that is given. */
static __attribute__((cold)) void fft_complete(const rl_fourier *plan, fft_buffers *signal) {
  const int64_t width = plan->width, points = plan->points;
  const fft_real *const from = signal->now;
  fft_real *const to = signal->spare;
  for (int64_t k = 0; k < points; k++) {
    const int64_t place = plan->is_inverse ? 2 * rl_min(k, points - k) : k;
    const fft_real phase = !plan->is_inverse || k == 0 ? 0 : 2 * k < points ? 1 : -1;
    fft_move(width, to, 2 * k, from, place, 1);
    fft_move(width, to, 2 * k + 1, from, place + 1, phase);
  }
  fft_swap(signal);
}

/* Drops the imaginary parts that are only rounding: an odd signal's, or that of its first bin. */
static void fft_keep_real(const rl_fourier *plan, fft_real *signal) {
  const int64_t width = plan->width, samples = plan->is_inverse ? plan->points : 0;
  fft_move(width, signal, 1, signal, 1, 0);
  for (int64_t k = 1; k < samples; k++) fft_move(width, signal, k, signal, 2 * k, 1);
}

/* Tables */

/* Roots of unity, each the product of a coarse and a fine one, which spares nearly all the sines. */
typedef struct {
  const fft_exact *fine, *coarse;
  int bits;
} fft_circle;

static fft_exact fft_exact_root(int64_t turn, int64_t period, double sign) {
  const int64_t quarter = (8 * turn + period) / (2 * period);
  const double angle = 1.57079632679489661923 * (4 * turn - quarter * period) / period;
  fft_exact root = {__builtin_cos(angle), __builtin_sin(angle)};
  for (int k = 0; k < quarter % 4; k++) root = (fft_exact){-root.im, root.re};
  return (fft_exact){root.re, sign * root.im};
}

static __attribute__((cold)) fft_circle fft_circle_of(const rl_fourier *plan, int64_t period) {
  const int bits = rl_half_bits(period);
  fft_exact *const fine = (fft_exact *)(fft_at(plan, plan->circle)), *const coarse = fine + (1LL << bits);
  for (int64_t k = 0; k < 1LL << bits; k++) fine[k] = fft_exact_root(k, period, fft_sign(plan));
  for (int64_t k = 0; k << bits < period; k++) coarse[k] = fft_exact_root(k << bits, period, fft_sign(plan));
  return (fft_circle){fine, coarse, bits};
}

RL_INLINE fft_exact fft_root(fft_circle circle, int64_t turn) {
  const fft_exact a = circle.coarse[turn >> circle.bits], b = circle.fine[turn & ((1LL << circle.bits) - 1)];
  return (fft_exact){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

/* The first `count` powers of a root, laid out as one of `width` rows. */
static __attribute__((noinline)) void fft_powers(fft_circle circle, int64_t turn, int64_t count,
                                                 fft_real *table, int64_t width) {
  for (int64_t k = 0; k < count; k++) {
    const fft_exact root = fft_root(circle, k * turn);
    table[2 * k * width] = root.re, table[(2 * k + 1) * width] = root.im;
  }
}

static fft_work fft_work_of(const rl_fourier *plan, int64_t task) {
  fft_real *const signals = fft_at(plan, plan->first_task + task * plan->per_task + plan->margin);
  fft_real *const lines = signals + 2 * plan->signal;
  return (fft_work){{signals, signals + plan->signal}, {lines, lines + plan->line}};
}

/* The chirp, and the conjugate of the spectrum that it is convolved with. */
static void fft_prepare_chirp(const rl_fourier *plan) {
  const int64_t points = plan->points, smooth = plan->smooth, width = plan->width;
  const fft_circle circle = fft_circle_of(plan, 2 * points);
  fft_real *const chirp = fft_at(plan, plan->chirp), *const filter = fft_at(plan, plan->filter);
  fft_work work = fft_work_of(plan, 0);
  fft_real *const taps = work.signal.now;
  __builtin_memset(taps, 0, 2 * smooth * width * sizeof(fft_real));
  for (int64_t k = 0, square = 0; k < points; square += 2 * k++ + 1) {
    if (square >= 2 * points) square -= 2 * points;
    const fft_exact root = fft_root(circle, square);
    const int64_t opposite = k ? smooth - k : 0;
    taps[2 * k * width] = taps[2 * opposite * width] = chirp[2 * k] = root.re;
    taps[(2 * k + 1) * width] = taps[(2 * opposite + 1) * width] = -(chirp[2 * k + 1] = root.im);
  }
  fft_smooth(plan, &work);
  for (int64_t k = 0; k < 2 * smooth; k++) filter[k] = work.signal.now[k * width] / (k % 2 ? -smooth : smooth);
}

/* Fills the tables that all tasks read. */
static void fft_prepare(const rl_fourier *plan) {
  if (!plan->tasks) return;
  const int64_t height = plan->height, breadth = plan->breadth;
  const fft_circle circle = fft_circle_of(plan, plan->smooth);
  fft_powers(circle, breadth, height, fft_at(plan, plan->down), 1);
  fft_powers(circle, height, breadth, fft_at(plan, plan->across), 1);
  for (int lane = 0; plan->width == 1 && lane < fft_lanes; lane++)
    fft_powers(circle, lane % breadth, height, fft_at(plan, plan->by_lane) + lane, fft_lanes);
  for (int64_t strip = 0; plan->width == 1 && strip * fft_lanes < breadth; strip++)
    fft_powers(circle, strip * fft_lanes, height, fft_at(plan, plan->by_strip) + 2 * strip * height, 1);
  if (plan->smooth > plan->points) fft_prepare_chirp(plan);
  if (plan->points < plan->length)
    fft_powers(fft_circle_of(plan, plan->length), 1, plan->points, fft_at(plan, plan->tangles), 1);
}

/* Rows */

/* Where a group's rows lie in the source or the target, in reals. */
typedef struct { int64_t start, rows, size, parts; } fft_rows;

static fft_rows fft_rows_of(const rl_fourier *plan, int64_t group, int is_spectrum) {
  const int64_t groups = (plan->neighbours + plan->width - 1) / plan->width, first = group % groups * plan->width;
  const int64_t size = rl_row_size(plan, is_spectrum), parts = rl_parts(plan, is_spectrum);
  const int64_t start = plan->inner == 1 ? first * size : group / groups * plan->inner * size + first * parts;
  return (fft_rows){start, rl_min(plan->neighbours - first, plan->width), size, parts};
}

/* Dense rows are transposed into the lanes. Inner rows lie across them already. */
static void fft_take(const rl_fourier *plan, fft_rows at, fft_real *signal) {
  const int64_t width = plan->width, inner = plan->inner;
  const fft_real *const source = (const fft_real *)plan->source + at.start;
  if (at.rows < width) __builtin_memset(signal, 0, at.size * width * sizeof(fft_real));
  if (inner == 1 && width == 1)
    __builtin_memcpy(signal, source, at.size * sizeof(fft_real));
  else if (inner == 1)
    fft_transpose(source, at.size, signal, width, at.rows, at.size);
  else
    for (int64_t k = 0; k < at.size; k += at.parts) {
      const fft_real *const from = source + k * inner;
      if (at.rows < fft_lanes) fft_transpose(from, at.parts, signal + k * width, width, at.rows, at.parts);
      else if (at.parts == 2) *(fft_wave *)(signal + k * width) = fft_load(from, 0, 1);
      else *(fft_vector *)(signal + k * width) = *(const fft_vector *)from;
    }
}

static void fft_give(const rl_fourier *plan, fft_rows at, const fft_real *signal) {
  const int64_t width = plan->width, inner = plan->inner;
  fft_real *const target = (fft_real *)plan->target + at.start;
  if (inner == 1 && width == 1)
    __builtin_memcpy(target, signal, at.size * sizeof(fft_real));
  else if (inner == 1)
    fft_transpose(signal, width, target, at.size, at.size, at.rows);
  else
    for (int64_t k = 0; k < at.size; k += at.parts) {
      fft_real *const to = target + k * inner;
      if (at.rows < fft_lanes) fft_transpose(signal + k * width, width, to, at.parts, at.parts, at.rows);
      else if (at.parts == 2) fft_store(to, 0, *(const fft_wave *)(signal + k * width));
      else *(fft_vector *)to = *(const fft_vector *)(signal + k * width);
    }
}

static void fft_group(const rl_fourier *plan, int64_t task, int64_t group) {
  const int is_halved = plan->points < plan->length, is_odd = plan->is_real && !is_halved;
  fft_work work = fft_work_of(plan, task);
  fft_take(plan, fft_rows_of(plan, group, plan->is_inverse), work.signal.now);
  if (is_odd) fft_complete(plan, &work.signal);
  if (is_halved && plan->is_inverse) fft_untangle(plan, &work.signal);
  fft_complex(plan, &work);
  if (is_halved && !plan->is_inverse) fft_untangle(plan, &work.signal);
  if (is_odd) fft_keep_real(plan, work.signal.now);
  fft_give(plan, fft_rows_of(plan, group, !plan->is_inverse), work.signal.now);
}

static __attribute__((unused)) void fft_task(const void *plan, int64_t task) {
  for (int64_t group = rl_first_group(plan, task); group < rl_first_group(plan, task + 1); group++)
    fft_group(plan, task, group);
}
