/* Attention's work on keys and values where they lie.
 *
 * Their `size` in bytes says whether they are float32, float16, or int8 with a scale for each row.
 * Every sum has one order, so a query's result does not depend on those that are beside it. */

typedef struct rl_matrix {
  const char *first;
  const float *scales;
  int64_t step; /* in bytes */
  int64_t count, width;
} rl_matrix;

RL_INLINE rl_matrix rl_some_rows(rl_matrix all, int64_t first, int64_t stop) {
  return (rl_matrix){all.first + first * all.step, all.scales + first, all.step, stop - first, all.width};
}

RL_INLINE rl_vector rl_load_sized(const char *row, int64_t size, int64_t at) {
  typedef int8_t bytes __attribute__((vector_size(RL_LANES), aligned(1), may_alias));
  if (size == 4) return rl_load((const float *)row + at);
  if (size == 2) return rl_load_half((const rl_half *)row + at);
  return rl_to_float(__builtin_convertvector(*(const bytes *)(row + at), rl_mask));
}

RL_INLINE float rl_element_sized(const char *row, int64_t size, int64_t at) {
  if (size == 4) return ((const float *)row)[at];
  return size == 2 ? rl_widen(((const rl_half *)row)[at]) : ((const int8_t *)row)[at];
}

/* For many queries */

/* Into panels of columns, which make a matrix if they lie side by side. */
RL_INLINE void rl_widen_rows(rl_matrix from, int64_t size, float *to, int64_t row_step, int64_t panel_step) {
  RL_ROLLED for (int64_t n = 0; n < from.count; n++, to += row_step) {
    const char *const row = from.first + n * from.step;
    const float scale = size == 1 ? from.scales[n] : 1;
    float *panel = to;
    int64_t at = 0;
    for (; at < (from.width & -RL_PANEL); at += RL_PANEL, panel += panel_step)
      RL_UNROLLED for (int lane = 0; lane < RL_PANEL; lane += RL_LANES) rl_store(panel + lane, rl_load_sized(row, size, at + lane) * scale);
    RL_ROLLED for (; at + RL_LANES <= from.width; at += RL_LANES, panel += RL_LANES) rl_store(panel, rl_load_sized(row, size, at) * scale);
    RL_ROLLED for (; at < from.width; at++) *panel++ = rl_element_sized(row, size, at) * scale;
  }
}

RL_INLINE int rl_is_finite_row(rl_matrix of, int64_t size, int64_t n) {
  const char *const row = of.first + n * of.step;
  rl_vector zeros = rl_splat(size == 1 ? 0 * of.scales[n] : 0);
  int64_t at = 0;
  for (; at + RL_LANES <= of.width; at += RL_LANES) zeros += 0 * rl_load_sized(row, size, at);
  for (; at < of.width; at++) zeros += 0 * rl_element_sized(row, size, at);
  return rl_fold(rl_add, zeros) == 0;
}

RL_INLINE void rl_fetch_row(rl_matrix of, int64_t size, int64_t row) {
  for (int64_t at = 0; at < of.width * size; at += RL_CACHE_LINE) __builtin_prefetch(of.first + row * of.step + at, 0, 2);
}

/* For a few queries. The keys come in parts, each of which leaves a *partial* for each query: the
 * weighted sum of its values, then its greatest score, and the total of its weights. */

/* Memory is read fastest at several places at once, so a matrix is fetched by both of its halves. */
typedef struct rl_ahead {
  const char *now, *next;
} rl_ahead;

RL_INLINE rl_ahead rl_ahead_of(rl_matrix rows) { return (rl_ahead){rows.first, rows.first + rows.count / 2 * rows.step}; }

/* As much as four vectors take. */
RL_INLINE rl_ahead rl_fetch(rl_ahead ahead, int64_t size) {
  const int64_t bytes = 4 * RL_LANES * size;
  RL_UNROLLED for (int64_t at = 0; at < bytes; at += RL_CACHE_LINE) __builtin_prefetch(ahead.now + at, 0, 2);
  return (rl_ahead){ahead.next, ahead.now + bytes};
}

/* AVX2 has just enough registers for a tile, if the compiler keeps its instructions in order. */
RL_INLINE rl_vector rl_add_product(rl_vector sum, rl_vector a, rl_vector b) {
  sum += a * b;
#if RL_LANES == 8
  __asm__ volatile("" : "+x"(sum) : : "memory");
#elif defined(__wasm_simd128__)
  RL_NOW(sum);
#endif
  return sum;
}

#if defined(__aarch64__)

/* Widening takes half of Arm's multipliers, and the rest would wait for it. So halves are widened a trip early, each
 * vector as soon as its register is free. */
#define rl_is_early(size) ((size) == 2)

RL_INLINE rl_vector rl_add_key(rl_vector sum, rl_vector query, rl_vector key, int64_t size) {
  if (!rl_is_early(size)) return sum + query * key;
  __asm__ volatile("fmla %0.4s, %1.4s, %2.4s" : "+w"(sum) : "w"(query), "w"(key));
  return sum;
}

/* A compiler would copy the weight to every lane, which takes a multiplier too. */
RL_INLINE rl_vector rl_add_value(rl_vector sum, float weight, rl_vector value, int64_t size) {
  if (rl_is_early(size)) RL_ADD_PRODUCT(sum, value, weight, 0);
  else __asm__("fmla %0.4s, %1.4s, %2.s[0]" : "+w"(sum) : "w"(value), "w"(weight));
  return sum;
}

#else

#define rl_is_early(size) 0
#define rl_load_four_halves(from) ((void)(from), 0)
#define RL_WIDEN_NOW(floats, halves) (void)(halves)
#define rl_add_key(sum, query, key, size) rl_add_product(sum, query, key)
#define rl_add_value(sum, weight, value, size) rl_add_product(sum, rl_splat(weight), value)

#endif

/* In each four lanes, runs of a's and of b's take turns. Each is the sum of two of theirs. */
RL_INLINE rl_vector rl_add_runs(rl_vector a, rl_vector b, int run) {
  rl_vector low, high;
  RL_UNROLLED for (int lane = 0; lane < RL_LANES; lane++) {
    const int from = lane / 4 * 4 + (run == 1 ? lane % 4 / 2 : lane % 2);
    low[lane] = lane & run ? b[from] : a[from];
    high[lane] = lane & run ? b[from + 2] : a[from + 2];
  }
  return low + high;
}

/* Stores the sum of each of four vectors' lanes. */
RL_INLINE void rl_store_totals(float *to, const rl_vector *x) {
  rl_vector sums = rl_add_runs(rl_add_runs(x[0], x[1], 1), rl_add_runs(x[2], x[3], 1), 2);
  RL_UNROLLED for (int half = RL_LANES / 2; half >= 4; half /= 2) {
    rl_vector upper;
    RL_UNROLLED for (int lane = 0; lane < RL_LANES; lane++) upper[lane] = sums[lane ^ half];
    sums += upper;
  }
  __builtin_memcpy(to, &sums, 4 * sizeof(float));
}

/* scores[row][key] is the dot product of that query and key, over their whole vectors. */
RL_INLINE void rl_score_keys(int rows, int64_t size, const float *queries, rl_matrix keys, float *scores,
                             rl_ahead ahead) {
  const int64_t whole = keys.width & -RL_LANES;
  RL_ROLLED for (int64_t first = 0; first < keys.count; first += 4) {
    const char *key[4];
    rl_vector query[RL_QUERY_ROWS], sums[RL_QUERY_ROWS][4] = {0}, parts[4] = {0};
    RL_UNROLLED for (int k = 0; k < 4; k++) key[k] = keys.first + rl_min(first + k, keys.count - 1) * keys.step;
    RL_UNROLLED for (int k = 0; k < 4; k++)
      if (rl_is_early(size) && whole) parts[k] = rl_load_sized(key[k], size, 0);
    RL_ROLLED for (int64_t at = 0; at < whole; at += RL_LANES) {
      const int64_t next = rl_min(at + RL_LANES, whole - RL_LANES) * size;
      double upcoming[4];
      RL_UNROLLED for (int k = 0; k < 4; k++) upcoming[k] = rl_is_early(size) ? rl_load_four_halves(key[k] + next) : 0;
      RL_UNROLLED for (int r = 0; r < rows; r++) query[r] = rl_load(queries + r * RL_WIDEST_HEAD + at);
      if (rl_is_early(size)) RL_IN_ORDER;
      RL_UNROLLED for (int k = 0; k < 4; k++) {
        if (!rl_is_early(size)) parts[k] = rl_load_sized(key[k], size, at);
        RL_UNROLLED for (int r = 0; r < rows; r++) sums[r][k] = rl_add_key(sums[r][k], query[r], parts[k], size);
        if (rl_is_early(size)) RL_WIDEN_NOW(parts[k], upcoming[k]);
      }
      ahead = rl_fetch(ahead, size);
    }
    RL_UNROLLED for (int r = 0; r < rows; r++) rl_store_totals(scores + r * RL_PART_KEYS + first, sums[r]);
  }
}

/* Begins each row's partial with the sum of the values, each times weights[row][key], unless they
 * are narrower than a vector. The last vectors may overlap. */
RL_INLINE void rl_weigh_values(int rows, int64_t size, const float *weights, rl_matrix values, float *partials,
                               rl_ahead ahead) {
  const int64_t last = values.width - RL_LANES;
  RL_ROLLED for (int64_t first = 0; last >= 0 && first < values.width; first += 4 * RL_LANES) {
    int64_t at[4];
    float weight[RL_QUERY_ROWS];
    rl_vector sums[RL_QUERY_ROWS][4] = {0}, parts[4] = {0};
    RL_UNROLLED for (int v = 0; v < 4; v++) at[v] = rl_min(first + v * RL_LANES, last);
    const char *value = values.first;
    RL_UNROLLED for (int v = 0; v < 4; v++)
      if (rl_is_early(size) && values.count > 0) parts[v] = rl_load_sized(value, size, at[v]);
    RL_ROLLED for (int64_t key = 0; key < values.count; key++, value += values.step) {
      const char *const next = key + 1 < values.count ? value + values.step : value;
      double upcoming[4];
      RL_UNROLLED for (int v = 0; v < 4; v++) upcoming[v] = rl_is_early(size) ? rl_load_four_halves(next + at[v] * size) : 0;
      RL_UNROLLED for (int r = 0; r < rows; r++) weight[r] = weights[r * RL_PART_KEYS + key];
      if (rl_is_early(size)) RL_IN_ORDER;
      RL_UNROLLED for (int v = 0; v < 4; v++) {
        if (!rl_is_early(size)) parts[v] = rl_load_sized(value, size, at[v]);
        RL_UNROLLED for (int r = 0; r < rows; r++) sums[r][v] = rl_add_value(sums[r][v], weight[r], parts[v], size);
        if (rl_is_early(size)) RL_WIDEN_NOW(parts[v], upcoming[v]);
      }
      ahead = rl_fetch(ahead, size);
    }
    RL_UNROLLED for (int r = 0; r < rows; r++)
      RL_UNROLLED for (int v = 0; v < 4; v++) rl_store(partials + r * (values.width + RL_PARTIAL_TAIL) + at[v], sums[r][v]);
  }
}

RL_INLINE void rl_scale_by_row(float *scores, rl_matrix of) {
  RL_ROLLED for (int64_t k = 0; k < of.count; k += RL_LANES)
    rl_store(scores + k, rl_load(scores + k) * rl_load_partial(of.scales + k, rl_min(of.count - k, RL_LANES)));
}

/* Completes one query's dot products, by a vector that overlaps the others if the keys have room. */
RL_INLINE void rl_finish_scores(int64_t size, const float *query, rl_matrix keys, float *scores) {
  const int64_t last = keys.width - RL_LANES, rest = keys.width & (RL_LANES - 1);
  RL_ROLLED for (int64_t at = 0; last < 0 && at < rest; at++)
    RL_ROLLED for (int64_t k = 0; k < keys.count; k++) scores[k] += query[at] * rl_element_sized(keys.first + k * keys.step, size, at);
  RL_ROLLED for (int64_t first = 0; last > 0 && rest && first < keys.count; first += 4) {
    rl_vector products[4];
    float totals[4];
    RL_UNROLLED for (int k = 0; k < 4; k++) {
      const rl_vector key = rl_load_sized(keys.first + rl_min(first + k, keys.count - 1) * keys.step, size, last);
      products[k] = rl_select(rl_first_lanes(RL_LANES - rest), rl_splat(0), key * rl_load(query + last));
    }
    rl_store_totals(totals, products);
    RL_UNROLLED for (int k = 0; k < 4; k++) scores[first + k] += totals[k];
  }
  if (size == 1) rl_scale_by_row(scores, keys);
}

/* Turns a query's scores into weights, of which only the first `seen` count. Fills in its partial,
 * but for what rl_weigh_values does. */
RL_INLINE void rl_weigh_scores(int64_t size, float *scores, int64_t seen, rl_matrix values, float *partial) {
  rl_vector tops = rl_splat(-RL_INFINITY), totals = {0};
  RL_ROLLED for (int64_t k = seen & -RL_LANES; k < values.count; k += RL_LANES)
    rl_store(scores + k, rl_select(rl_first_lanes(seen - k), rl_load(scores + k), tops));
  RL_ROLLED for (int64_t k = 0; k < seen; k += RL_LANES) tops = rl_select(rl_load(scores + k) > tops, rl_load(scores + k), tops);
  const float top = rl_fold(rl_maximum, tops), base = top == -RL_INFINITY ? 0 : top;
  RL_ROLLED for (int64_t k = 0; k < values.count; k += RL_LANES) {
    const rl_vector weights = rl_exp_weight(rl_load(scores + k) - base);
    rl_store(scores + k, weights);
    totals += weights;
  }
  partial[values.width] = top, partial[values.width + 1] = rl_fold(rl_add, totals);
  if (size == 1) rl_scale_by_row(scores, values);
  RL_ROLLED for (int64_t at = 0; values.width < RL_LANES && at < values.width; at++) {
    float sum = 0;
    RL_ROLLED for (int64_t k = 0; k < seen; k++) sum += scores[k] * rl_element_sized(values.first + k * values.step, size, at);
    partial[at] = sum;
  }
}

/* Adds up a query's partials, which lie `step` apart, and gives the total of their weights. It reads
 * and writes whole vectors. */
RL_INLINE float rl_join_partials(const float *partial, int64_t parts, int64_t step, int64_t width, float *sums) {
  float top = -RL_INFINITY, total = 0;
  RL_ROLLED for (int64_t n = 0; n < parts; n++) {
    rl_fetch_row((rl_matrix){(const char *)partial, .step = 4 * step, .width = width}, 4, n); /* from other cores */
    top = partial[n * step + width] > top ? partial[n * step + width] : top;
  }
  const float base = top == -RL_INFINITY ? 0 : top;
  RL_ROLLED for (int64_t at = 0; at < width; at += RL_LANES) rl_store(sums + at, rl_splat(0));
  RL_ROLLED for (int64_t n = 0; n < parts; n++, partial += step) {
    const rl_vector fade = rl_exp_weight(rl_splat(partial[width] - base));
    total += fade[0] * partial[width + 1];
    RL_ROLLED for (int64_t at = 0; at < width; at += RL_LANES) rl_store(sums + at, rl_load(sums + at) + fade * rl_load(partial + at));
  }
  return total;
}
