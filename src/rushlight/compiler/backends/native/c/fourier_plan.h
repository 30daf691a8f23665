/* How a discrete Fourier transform is computed, and the memory that it takes.
 *
 * A row lies along the middle axis of a dense tensor. Each layer hands its work to the next:
 *
 *   real    A real row of even length is a complex one of half that, with its spectrum untangled.
 *   chirp   A length with a large prime factor becomes a convolution of one without (Bluestein).
 *   grid    A long row is a matrix, whose columns are transformed and then its rows.
 *   lanes   Short transforms run one to a lane, so that no butterfly shuffles (Stockham).
 *
 * Short rows need no grid. They go through the other layers in groups, one to a lane. */

enum {
  RL_MOST_RADIX = 31,      /* past this, a chirp is cheaper than a butterfly */
  RL_MOST_IN_LANES = 2048, /* points: longer rows, side by side, would not fit the cache */
  RL_LEAST_IN_GRID = 512,
  RL_LEAST_TASK_POINTS = 1 << 14,
};

typedef struct rl_fourier {
  const void *source;
  void *target;
  int64_t outer, length, inner;
  int is_real;    /* the signal is, and the spectrum holds length / 2 + 1 bins */
  int is_inverse; /* from the spectrum to the signal */

  /* Planning fills in these. */
  int64_t points;          /* of the complex transform that a row needs */
  int64_t smooth;          /* of the one that is computed: more, if there is a chirp */
  int64_t height, breadth; /* of the grid, whose area is `smooth` */
  int64_t width;           /* the rows of a group: 1 on a grid, or else one for each lane */
  int64_t neighbours;      /* the rows that groups are cut from: the inner ones, if there are several */
  int64_t groups, tasks;
  /* Places in the memory, in reals. Each task has a margin, two signals and two lines of the grid. */
  int64_t circle, down, across, by_lane, by_strip, chirp, filter, tangles, first_task;
  int64_t margin, signal, line, per_task;
  int64_t bytes;

  void *memory; /* that many bytes, aligned as a tensor is */
} rl_fourier;

/* The reals in an element of the spectrum, or else of the signal. */
RL_INLINE int rl_parts(const rl_fourier *plan, int is_spectrum) { return plan->is_real && !is_spectrum ? 1 : 2; }

/* And those in a row. */
RL_INLINE int64_t rl_row_size(const rl_fourier *plan, int is_spectrum) {
  return rl_parts(plan, is_spectrum) * (plan->is_real && is_spectrum ? plan->length / 2 + 1 : plan->length);
}

/* A task runs from this group up to the next task's. */
RL_INLINE int64_t rl_first_group(const rl_fourier *plan, int64_t task) { return task * plan->groups / plan->tasks; }

/* Of the next butterfly, or 0 if none fits. */
RL_INLINE int64_t rl_radix(int64_t points) {
  if (points % 8 == 0 && points % 32 != 16) return 8; /* four times four beats eight times two */
  if (points % 4 == 0) return 4;
  for (int64_t radix = 2; radix <= RL_MOST_RADIX; radix++)
    if (points % radix == 0) return radix;
  return 0;
}

RL_INLINE int64_t rl_smooth_size(int64_t points) {
  int64_t rest = points, unit = 1;
  for (int64_t radix; rest > 1 && (radix = rl_radix(rest));) rest /= radix;
  if (rest == 1) return points;
  while (16 * unit < 2 * points) unit *= 2;
  int64_t count = (2 * points + unit - 1) / unit;
  while (count == 11 || count == 13 || count == 14) count++; /* their butterflies are slow */
  return count * unit;
}

/* The least power of two whose square reaches `count`, as a shift. */
RL_INLINE int rl_half_bits(int64_t count) {
  int bits = 0;
  while ((count - 1) >> 2 * bits) bits++;
  return bits;
}

/* The reals that hold so many complex numbers, with a whole vector of them from the last on. */
RL_INLINE int64_t rl_room(int64_t count) { return (count + 31) / 16 * 32; }

RL_INLINE int64_t rl_place_table(rl_fourier *plan, int64_t count) {
  plan->first_task += rl_room(count);
  return plan->first_task - rl_room(count);
}

/* The rows must exist in memory, which keeps every size here far from overflow. */
static __attribute__((unused)) void rl_plan_fourier(rl_fourier *plan, int64_t real_bytes, int64_t lanes,
                                                    int64_t threads) {
  const int64_t rows = plan->outer * plan->inner, length = plan->length;
  plan->tasks = plan->bytes = plan->first_task = 0;
  if (rows <= 0 || length <= 0) return;
  const int64_t neighbours = plan->neighbours = plan->inner > 1 ? plan->inner : plan->outer;
  const int64_t points = plan->points = plan->is_real && length % 2 == 0 ? length / 2 : length;
  const int64_t smooth = plan->smooth = rl_smooth_size(points);
  const int is_grid = smooth > RL_MOST_IN_LANES || (smooth >= RL_LEAST_IN_GRID && 4 * neighbours <= lanes);
  plan->breadth = is_grid ? (int64_t)1 << rl_half_bits(smooth) : 1;
  while (smooth % plan->breadth) plan->breadth--;
  plan->height = smooth / plan->breadth;
  plan->width = is_grid ? 1 : lanes;
  plan->groups = rows / neighbours * ((neighbours + plan->width - 1) / plan->width);
  plan->tasks = rl_min(rl_min(threads, plan->groups), rows * smooth / RL_LEAST_TASK_POINTS + 1);

  const int64_t exact_roots = (int64_t)2 << rl_half_bits(2 * rl_max(length, smooth));
  plan->circle = rl_place_table(plan, exact_roots * (int64_t)sizeof(double) / real_bytes);
  plan->down = rl_place_table(plan, plan->height);
  plan->across = rl_place_table(plan, plan->breadth);
  plan->by_lane = rl_place_table(plan, is_grid ? plan->height * lanes : 0);
  plan->by_strip = rl_place_table(plan, is_grid ? plan->height * (plan->breadth / lanes + 1) : 0);
  plan->chirp = rl_place_table(plan, smooth > points ? points : 0);
  plan->filter = rl_place_table(plan, smooth > points ? smooth : 0);
  plan->tangles = rl_place_table(plan, points < length ? points : 0);
  plan->margin = rl_room(0); /* a vector that is read backwards may start before the signal does */
  plan->signal = rl_room((smooth + 1) * plan->width);
  plan->line = rl_room(is_grid ? rl_max(plan->height, plan->breadth) * lanes : 0);
  plan->per_task = plan->margin + 2 * plan->signal + 2 * plan->line;
  plan->bytes = (plan->first_task + plan->tasks * plan->per_task) * real_bytes;
}
