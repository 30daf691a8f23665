/* The plain epilogue, for sums that a built-in kernel has left in the cache or in registers. */

RL_INLINE char *rl_place(rl_rows rows, int64_t row, int64_t column) {
  return (char *)((uintptr_t)rows.data + (uintptr_t)(row * rows.stride + column * rows.size));
}

RL_INLINE void rl_move(rl_rows *rows, int64_t down, int64_t across) { rows->data = rl_place(*rows, down, across); }

/* They lie a row apart, which the hardware does not foresee. */
RL_INLINE void rl_prefetch_results(const rl_epilogue *own, int64_t top, int rows, int64_t left, int columns) {
  if (RL_IS_OUTDATED || own->target.size != sizeof(float)) return;
  RL_UNROLLED for (int row = 0; row < rows; row++)
    RL_UNROLLED for (int column = 0; column < columns; column += RL_PANEL)
      __builtin_prefetch(rl_place(own->target, top + row, left) + column * sizeof(float));
}

static RL_APART RL_SMALL void rl_copy_lanes(void *to, const void *from, int64_t bytes) {
  RL_ROLLED for (int64_t n = 0; n < bytes; n++) ((volatile char *)to)[n] = ((const char *)from)[n];
}

RL_INLINE rl_vector rl_load_from(rl_rows rows, int64_t row, int is_bytes, int64_t lanes) {
  const void *const from = rl_place(rows, row, 0);
  if (!is_bytes) return rl_load_briefly(from, lanes);
  uint8_t few[RL_LANES];
  if (lanes < RL_LANES) rl_copy_lanes(__builtin_memset(few, 0, sizeof few), from, lanes);
  return (rl_load_bytes(lanes < RL_LANES ? few : from) - rows.grid[1]) * rows.grid[0];
}

RL_INLINE void rl_store_in(rl_rows rows, int64_t row, int is_bytes, rl_vector x, int64_t lanes) {
  void *const to = rl_place(rows, row, 0);
  if (!is_bytes) {
    rl_store_briefly(to, x, lanes);
    return;
  }
  const rl_bytes codes = rl_encoded(x, rl_splat(rows.grid[0]), rl_splat(rows.grid[1]));
  if (lanes == RL_LANES) rl_store_bytes(to, codes);
  else rl_copy_lanes(to, (rl_bytes[]){codes}, lanes);
}

/* One vector of columns of an epilogue, with all its places at the next row. */
typedef struct rl_descent {
  rl_epilogue own;
  rl_rows sums;
  rl_mask excess;
  rl_vector scale, bias;
} rl_descent;

enum { RL_ABREAST = 4 };

RL_INLINE void rl_descend(rl_descent *at, int64_t rows) {
  rl_move(&at->sums, rows, 0), rl_move(&at->own.residual, rows, 0), rl_move(&at->own.target, rows, 0);
}

/* Rows go abreast so that the CPU overlaps them, and so that they share the tests of what to do. */
RL_INLINE void rl_finish_abreast(rl_descent *at, int rows, int64_t lanes) {
#define RL_EACH_ROW RL_UNROLLED for (int n = 0; n < rows; n++)
  const rl_epilogue *const own = &at->own;
  rl_vector x[RL_ABREAST];
  RL_EACH_ROW x[n] = rl_load_from(at->sums, n, 0, lanes);
  if (own->totals) RL_EACH_ROW x[n] = rl_to_float((rl_mask)x[n] - at->excess);
  RL_EACH_ROW x[n] *= at->scale, x[n] += at->bias;
  if (own->activation == RL_SILU_FIRST) RL_EACH_ROW x[n] = rl_silu(x[n]);
  if (own->activation == RL_HARD_SWISH_FIRST) RL_EACH_ROW x[n] = x[n] * rl_clamp(x[n] + 3, 0, 6) * (1.0f / 6);
  if (own->residual.size == 1) RL_EACH_ROW x[n] += rl_load_from(own->residual, n, 1, lanes);
  if (own->residual.size == sizeof(float)) RL_EACH_ROW x[n] += rl_load_from(own->residual, n, 0, lanes);
  if (own->has_limits) RL_EACH_ROW x[n] = rl_clamp(x[n], own->limits[0], own->limits[1]);
  if (own->target.size == 1) RL_EACH_ROW rl_store_in(own->target, n, 1, x[n], lanes);
  else RL_EACH_ROW rl_store_in(own->target, n, 0, x[n], lanes);
  rl_descend(at, rows);
}

/* A mobile network's expansions have so few terms that the tests would be much of their cost. */
RL_INLINE int64_t rl_finish_expansion(rl_descent *at, int64_t rows) {
  if (!at->own.totals || at->own.activation || at->own.residual.size || at->own.target.size == 1) return rows;
  rl_descent known = *at;
  known.own.has_limits = 1;
  RL_ROLLED for (; rows >= RL_ABREAST; rows -= RL_ABREAST) rl_finish_abreast(&known, RL_ABREAST, RL_LANES);
  at->sums = known.sums, at->own.target = known.own.target;
  return rows;
}

/* It goes down the rows, which share a column's scale and bias. */
static __attribute__((unused)) void rl_finish_plainly(const rl_epilogue *epilogue, const rl_area *area, float *sums,
                                                      int64_t step) {
  rl_descent corner = {*epilogue, {(char *)sums, step * (int64_t)sizeof(float), sizeof(float)}};
  rl_epilogue *const own = &corner.own;
  const int64_t height = area->rows, width = area->columns, first = area->first_column;
  rl_move(&own->residual, area->first_row, first), rl_move(&own->target, area->first_row, first);
  const int may_repeat = height > RL_ABREAST && own->is_whole && !own->residual.size;
  if (!own->is_whole) own->target = corner.sums;
  for (int64_t left = 0; left < width; left += RL_LANES) {
    const int64_t lanes = rl_min(width - left, RL_LANES);
    rl_descent at = corner;
    rl_move(&at.sums, 0, left), rl_move(&at.own.residual, 0, left), rl_move(&at.own.target, 0, left);
    at.scale = own->scales ? rl_load_briefly(own->scales + first + left, lanes) : rl_splat(1);
    at.bias = own->bias ? rl_load_briefly(own->bias + first + left, lanes) : rl_splat(-0.0f);
    if (own->totals) at.excess = own->zero_point * rl_load_words(own->totals + first + left);
    if (own->negatives) at.excess += rl_load_words(own->negatives + first + left);
    int64_t rows = height;
    if (!RL_IS_OUTDATED && lanes == RL_LANES) {
      const int64_t least = may_repeat ? 2 : RL_ABREAST;
      RL_ROLLED for (rows = rl_finish_expansion(&at, rows); rows >= least; rows -= RL_ABREAST) {
        if (rows < RL_ABREAST) rl_descend(&at, rows - RL_ABREAST), rows = RL_ABREAST; /* and does some again */
        rl_finish_abreast(&at, RL_ABREAST, RL_LANES);
      }
    }
    RL_ROLLED for (; rows > 0; rows--) rl_finish_abreast(&at, 1, lanes);
  }
}

static RL_APART RL_SMALL __attribute__((unused)) void rl_store_narrow_run(const rl_rows *target, const rl_vector *x,
                                                                          int64_t pixels, int64_t lanes) {
  for (int64_t n = 0; n < pixels; n++) rl_store_in(*target, n, target->size == 1, x[n], lanes);
}

/* For a depthwise convolution's run of pixels. Unless it encodes, its results go to `floats`. */
RL_INLINE void rl_finish_run(const rl_job *job, const rl_vector *sums, float *floats, int64_t step, int64_t row,
                             int64_t pixels, int64_t channel, int64_t lanes) {
#define RL_EACH_PIXEL(stop) RL_UNROLLED for (int n = 0; n < RL_RUN_PIXELS; n++) if (!n || n < (stop))
  const rl_vector bias = job->has_bias ? rl_load_briefly(job->bias + channel, lanes) : rl_splat(-0.0f);
  rl_rows codes = job->plain.target, target = {(char *)floats, step * (int64_t)sizeof(float), sizeof(float)};
  codes.size = 1, rl_move(&codes, row, channel);
  rl_vector x[RL_RUN_PIXELS];
  RL_EACH_PIXEL(RL_RUN_PIXELS) x[n] = rl_clamp(sums[n] + bias, job->limits[0], job->limits[1]);
  if (__builtin_expect(lanes < RL_LANES, 0)) {
    rl_vector spilled[RL_RUN_PIXELS];
    RL_EACH_PIXEL(RL_RUN_PIXELS) spilled[n] = x[n];
    rl_store_narrow_run((rl_rows[]){job->encodes ? codes : target}, spilled, pixels, lanes);
  } else if (job->encodes) {
    RL_EACH_PIXEL(pixels) rl_store_in(codes, n, 1, x[n], RL_LANES);
  } else {
    RL_EACH_PIXEL(pixels) rl_store_in(target, n, 0, x[n], RL_LANES);
  }
}
