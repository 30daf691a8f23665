/* Chooses a product's tile for its sizes and the device, by estimating each candidate's time. */

enum { BATCH_EXTENT, ROW_EXTENT, COLUMN_EXTENT, TAP_EXTENT, DEPTH_EXTENT, PRODUCT_EXTENTS };

static int64_t shared_bytes_of(rl_tile own) {
  const int32_t staged = own.subgroup ? 8 * RL_GPU_STAGED_STRIDE : 0;
  return (int64_t)own.splits * own.rows * (4 * own.columns + staged);
}

int32_t rl_tile_at(int32_t tiling, const rl_gpu_limits *limits, int32_t number, rl_tile *tile) {
  static const int32_t rows[] = {1, 4, 8, 16, 32, 64};
  enum { UNITS = 4, SPLITS = 7, COLUMNS = 3, ROWS = sizeof rows / sizeof *rows };
  if (!is_below(number, UNITS * SPLITS * COLUMNS * ROWS)) return ABSENT;
  rl_tile own = {.unit = 1 << number % UNITS,
                 .splits = 1 << number / UNITS % SPLITS,
                 .columns = 16 << number / (UNITS * SPLITS) % COLUMNS,
                 .rows = rows[number / (UNITS * SPLITS * COLUMNS)]};
  if (tiling == RL_GPU_COOPERATIVE) {
    if (own.unit > 1 || own.rows < 16 || own.rows * own.columns > 2048) return 0;
    own.unit = (int32_t)limits->matrix_side;
    own.subgroup = (int32_t)limits->subgroup;
    own.threads = own.splits * own.subgroup;
  } else {
    if (!is_between(own.rows, own.unit, 16 * (int64_t)own.unit)) return 0;
    own.threads = own.rows / own.unit * own.columns / 4 * own.splits;
  }
  *tile = own;
  const int64_t fewest = limits->subgroup ? rl_min(limits->subgroup, 32) : 32;
  return shared_bytes_of(own) <= limits->shared_bytes &&
         is_between(own.threads, fewest, limits->invocations);
}

/* Extents are not negative, and fit 32 bits. A product too large to run counts as just large. */
static int64_t saturating(int64_t a, int64_t b) {
  return times(a, b) < 0 ? RL_MOST_BYTES : times(a, b);
}

static int64_t workgroups_of(rl_tile own, const int64_t *extents) {
  return saturating(extents[BATCH_EXTENT] * divide_up(extents[ROW_EXTENT], own.rows),
                    divide_up(extents[COLUMN_EXTENT], own.columns));
}

/* In nanoseconds. The costs are fitted to what `benchmarks.tiles` measures on a Hopper GPU. */
static double estimate_tile(rl_tile own, const int64_t *extents, int64_t cores) {
  enum { RESIDENT_THREADS = 1024 };
  static const struct tile_costs {
    double issue, wait, join;
  } scalar = {2.4, 14, 22}, cooperative = {12, 130, 50};
  const struct tile_costs *const costs = own.subgroup ? &cooperative : &scalar;
  const int64_t taps = extents[TAP_EXTENT], depth = extents[DEPTH_EXTENT];
  const int64_t trips =
      own.subgroup ? divide_up(taps * divide_up(depth, 4 * RL_GPU_STAGED_QUADS), own.splits)
                   : taps * divide_up(depth, 4 * (int64_t)own.splits);
  const double loads = own.subgroup ? (own.rows + own.columns) / 16.0 : own.unit + 4;
  const int64_t rounds = divide_up(workgroups_of(own, extents), cores);
  const int64_t threads = rounds * own.threads, waves = divide_up(threads, RESIDENT_THREADS);
  return (double)trips * loads *
             (costs->issue * (double)threads / 32 + costs->wait * (double)waves) +
         costs->join * (double)rounds * own.splits * own.rows * own.columns / 256;
}

/* Some tile fits the least limits that a device may have. */
rl_tile rl_choose_tile(int32_t tiling, const rl_gpu_limits *limits, const int64_t *extents) {
  rl_tile best = {0, 1, 1, 1, 1}, each;
  double least = 0;
  for (int32_t number = 0, fits; (fits = rl_tile_at(tiling, limits, number, &each)) >= 0;
       number++) {
    if (!fits) continue;
    const double time =
        number + 1 == limits->forced_tile ? -1 : estimate_tile(each, extents, limits->cores);
    if (!best.threads || time < least) best = each, least = time;
  }
  return best;
}
