/* Passes over a whole vocabulary's scores, four at a time. */

typedef float quad __attribute__((vector_size(16), aligned(4)));
typedef int32_t quad_bits __attribute__((vector_size(16)));

RL_INLINE quad quad_of(float x) { return (quad){x, x, x, x}; }

RL_INLINE quad larger(quad a, quad b) {
  const quad_bits is_a = a > b;
  return (quad)((is_a & (quad_bits)a) | (~is_a & (quad_bits)b));
}

/* NaN if any is. */
static float largest_of(const float *scores, int64_t count) {
  quad peaks[2] = {quad_of(-INFINITY), quad_of(-INFINITY)};
  quad_bits are_nan = {0};
  int64_t n = 0;
  for (; n + 8 <= count; n += 8) {
    const quad a = *(const quad *)&scores[n], b = *(const quad *)&scores[n + 4];
    peaks[0] = larger(a, peaks[0]);
    peaks[1] = larger(b, peaks[1]);
    are_nan |= (a != a) | (b != b); /* NOLINT(misc-redundant-expression) */
  }
  const quad peak = larger(peaks[0], peaks[1]);
  float largest = -INFINITY;
  for (int lane = 0; lane < 4; lane++) largest = peak[lane] > largest ? peak[lane] : largest;
  for (; n < count; n++) largest = scores[n] > largest || isnan(scores[n]) ? scores[n] : largest;
  return are_nan[0] | are_nan[1] | are_nan[2] | are_nan[3] ? NAN : largest;
}

/* The first place from `start` on whose score is at least `floor`, or else `count`. */
static int64_t next_above(const float *scores, int64_t count, int64_t start, float floor) {
  for (; start + 8 <= count; start += 8) {
    const quad *const run = (const quad *)&scores[start];
    const quad_bits found = (run[0] >= quad_of(floor)) | (run[1] >= quad_of(floor));
    uint64_t halves[2];
    memcpy(halves, &found, sizeof halves);
    if (halves[0] | halves[1]) break;
  }
  while (start < count && !(scores[start] >= floor)) start++;
  return start;
}

/* Of numbers that are at most 0, to within a float's rounding. */
RL_INLINE quad exponential(quad x) {
  const float ROUNDER = 0x1.8p23f, LOG_2_HIGH = 0x1.62e4p-1f, LOG_2_LOW = 0x1.7f7d1cp-20f;
  x = larger(x, quad_of(-86));
  const quad shifted = x * 0x1.715476p0f + ROUNDER, power = shifted - ROUNDER;
  const quad r = x - power * LOG_2_HIGH - power * LOG_2_LOW, r2 = r * r;
  const quad tail = 1.f / 24 + r * (1.f / 120) + r2 * (1.f / 720);
  const quad series = 1 + r + r2 * (0.5f + r * (1.f / 6) + r2 * tail);
  typedef uint32_t words __attribute__((vector_size(16)));
  return (quad)((words)series + ((words)shifted << 23));
}

/* The logarithm of the sum of e to each score less `largest`. */
static float log_of_sum(const float *scores, int64_t count, float largest) {
  enum { RUN = 256 }; /* a float sums only so many before it loses digits */
  double total = 0;
  int64_t n = 0;
  while (n + 4 <= count) {
    quad sums = {0};
    for (const int64_t stop = rl_min(n + RUN, count - 3); n < stop; n += 4)
      sums += exponential(*(const quad *)&scores[n] - largest);
    total += (double)sums[0] + sums[1] + sums[2] + sums[3];
  }
  for (; n < count; n++) total += exp((double)scores[n] - largest);
  return (float)log(total);
}

/* Each score becomes (score - first) - second. */
static void lower_scores(float *scores, int64_t count, float first, float second) {
  int64_t n = 0;
  for (; n + 4 <= count; n += 4) *(quad *)&scores[n] = *(quad *)&scores[n] - first - second;
  for (; n < count; n++) scores[n] = scores[n] - first - second;
}

static void log_softmax(float *scores, int64_t count) {
  const float largest = largest_of(scores, count);
  lower_scores(scores, count, largest, log_of_sum(scores, count, largest));
}

typedef struct candidate {
  int64_t place;
  double weight;
} candidate;
typedef LIST(candidate) candidates;

static int is_heavier(const void *context, const void *a, const void *b) {
  (void)context;
  return ((const candidate *)a)->weight > ((const candidate *)b)->weight;
}

/* Those that tie keep their order. */
static void sort_candidates(candidates *own) {
  SORT(own->owner, own->at, own->count, is_heavier, NULL);
}

/* In the order of their places, with their scores as weights. -infinity is never one. */
static candidates candidates_above(job *own, const float *scores, int64_t count, float floor) {
  candidates found = {own};
  floor = floor > -FLT_MAX ? floor : -FLT_MAX;
  for (int64_t n = 0; is_well(own) && (n = next_above(scores, count, n, floor)) < count; n++)
    PUSH(&found, n, scores[n]);
  return found;
}

/* The score of the last of the best so many, or -infinity if there are fewer. */
static double floor_of(candidates *own, int64_t wanted) {
  sort_candidates(own);
  return is_between(wanted, 1, own->count) ? own->at[wanted - 1].weight : -INFINITY;
}

/* Best first: at least `wanted` if so many are possible, with all that tie with the last. */
static candidates best_candidates(job *own, const float *scores, int64_t count, int64_t wanted) {
  /* So many blocks each hold a score as high as their floor, and few others are above it. */
  const int64_t block = rl_max(rl_min(count / 4 / wanted, 512), 1);
  candidates peaks = {own};
  for (int64_t n = 0; block > 1 && n < count; n += block) {
    const float peak = largest_of(scores + n, rl_min(block, count - n));
    if (!isnan(peak)) PUSH(&peaks, n, peak);
  }
  candidates best = candidates_above(own, scores, count, (float)floor_of(&peaks, wanted));
  const double floor = floor_of(&best, wanted);
  while (best.count && best.at[best.count - 1].weight < floor) best.count--;
  return best;
}

static void swap_scores(float *a, float *b, int64_t count) {
  float held[256];
  for (int64_t n = 0; n < count; n += 256) {
    const size_t bytes = (size_t)rl_min(count - n, 256) * sizeof *held;
    memcpy(held, a + n, bytes);
    memcpy(a + n, b + n, bytes);
    memcpy(b + n, held, bytes);
  }
}
