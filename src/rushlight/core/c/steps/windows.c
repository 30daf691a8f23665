/* The rows of a product or a depthwise convolution, as windows on a tensor. */

enum {
  LAST_AXIS = RL_MOST_AXES - 1,
  AXIS_FIELDS = sizeof(rl_axis) / sizeof(int64_t),
  MOST_LISTED_TAPS = 128,
  MOST_COUNT = INT32_MAX, /* kernels multiply two of these without looking */
};

static int is_unwindowed(const rl_axis *axis) {
  return axis->taps == 1 && axis->stride == 1 && axis->padding == 0 && axis->count <= axis->size;
}

static int is_unit(const rl_axis *axis) { return is_unwindowed(axis) && axis->count == 1; }

/* Fewer axes than the most are put last. `range` grows to cover the tensor. */
static int read_axes(rl_value list, rl_product *product, span *range) {
  const int32_t given = list.count / AXIS_FIELDS;
  if (list.count % AXIS_FIELDS || given > RL_MOST_AXES) return 0;
  product->rows = product->taps = 1, product->is_windowed = 0, product->tap_offsets = NULL;
  for (int32_t n = 0; n < RL_MOST_AXES; n++) {
    rl_axis *const axis = &product->axes[n];
    *axis = (rl_axis){1, 1, 0, 1, 1, 1, 0};
    if (n < RL_MOST_AXES - given) continue;
    const rl_value *const v = list.items + (n - RL_MOST_AXES + given) * AXIS_FIELDS;
    *axis = (rl_axis){v[0].integer, v[1].integer, v[2].integer, v[3].integer,
                      v[4].integer, v[5].integer, v[6].integer};
    if (axis->taps < 1 || axis->size > MOST_COUNT || !is_between(axis->stride, 1, MOST_COUNT) ||
        !is_between(axis->dilation, 1, MOST_COUNT) ||
        !is_between(axis->padding, -MOST_COUNT, MOST_COUNT) ||
        times(axis->count, axis->stride) < 0 || times(axis->taps, axis->dilation) < 0)
      return 0;
    extend(range, axis->size, axis->step);
    product->rows = times(product->rows, axis->count),
    product->taps = times(product->taps, axis->taps);
    product->is_windowed |= n == LAST_AXIS ? !is_unwindowed(axis) : !is_unit(axis);
  }
  return is_between(product->rows, 0, MOST_COUNT) && is_between(product->taps, 1, MOST_COUNT);
}

RL_INLINE void unflatten(int64_t flat, const rl_axis *axes, int of_taps, int64_t *positions) {
  for (int32_t n = LAST_AXIS; n >= 0; n--) {
    const uint32_t extent = (uint32_t)(of_taps ? axes[n].taps : axes[n].count),
                   rest = (uint32_t)flat;
    flat = rest < extent ? 0 : rest / extent;
    positions[n] = rest - flat * extent;
  }
}

RL_INLINE void advance(const rl_axis *axes, int32_t from, int of_taps, int64_t *positions) {
#pragma clang loop unroll(full)
  for (int32_t n = from; n >= 0; n--) {
    if (++positions[n] < (of_taps ? axes[n].taps : axes[n].count)) return;
    positions[n] = 0;
  }
}

RL_INLINE int64_t source_of(const rl_axis *axis, int64_t position, int64_t tap) {
  return position * axis->stride + tap * axis->dilation - axis->padding;
}

static void list_tap_offsets(rl_product *product, int64_t *offsets) {
  int64_t tap[RL_MOST_AXES] = {0};
  for (int64_t done = 0; done < product->taps; done++, advance(product->axes, LAST_AXIS, 1, tap)) {
    offsets[done] = 0;
    for (int32_t n = 0; n < RL_MOST_AXES; n++)
      offsets[done] +=
          tap[n] * product->axes[n].dilation * product->axes[n].step * product->left_size;
  }
  product->tap_offsets = offsets;
}

/* If a run's windows lie wholly inside, gives where the first begins. */
RL_INLINE const char *find_corner(const rl_product *product, const int64_t *position, int64_t run) {
  int64_t offset = 0;
#pragma clang loop unroll(full)
  for (int32_t n = 0; n < RL_MOST_AXES; n++) {
    const rl_axis *const axis = &product->axes[n];
    const int64_t first = source_of(axis, position[n], 0);
    const int64_t last =
        source_of(axis, position[n] + (n == LAST_AXIS ? run - 1 : 0), axis->taps - 1);
    if (first < 0 || last >= axis->size) return NULL;
    offset += first * axis->step;
  }
  return (const char *)product->left + offset * product->left_size;
}

/* A run of rows along the last axis shares all but that axis's arithmetic. */
void rl_point_at_windows(const rl_product *product, int64_t top, int64_t bottom, int64_t first_tap,
                         int64_t taps, int64_t skipped, const void *padding, const void **rows,
                         int64_t height) {
  const rl_axis *const axes = product->axes, last = axes[LAST_AXIS];
  const int64_t size = product->left_size, pace = last.step * size;
  int64_t position[RL_MOST_AXES], tap[RL_MOST_AXES];
  unflatten(top, axes, 0, position);
  for (int64_t row = 0, run; row < bottom - top; row += run) {
    run = rl_min(last.count - position[LAST_AXIS], bottom - top - row);
    const char *const corner = product->tap_offsets ? find_corner(product, position, run) : NULL;
    for (int64_t n = 0; corner && n < run; n++) {
      const char *const window = corner + n * last.stride * pace + skipped;
#pragma clang loop vectorize(disable) unroll(disable)
      for (int64_t done = 0; done < taps; done++)
        rows[done * height + row + n] = window + product->tap_offsets[first_tap + done];
    }
    if (!corner) unflatten(first_tap, axes, 1, tap);
    for (int64_t done = 0; !corner && done < taps; done++, advance(axes, LAST_AXIS, 1, tap)) {
      uint64_t reach = (uint64_t)last.size;
      int64_t line = 0, x = source_of(&last, position[LAST_AXIS], tap[LAST_AXIS]);
      for (int32_t n = 0; n < LAST_AXIS; n++) {
        const int64_t source = source_of(&axes[n], position[n], tap[n]);
        if ((uint64_t)source >= (uint64_t)axes[n].size) reach = 0;
        line += source * axes[n].step;
      }
      const uintptr_t start = (uintptr_t)product->left + (uintptr_t)(line * size + skipped);
      const void **const slots = rows + done * height + row;
#pragma clang loop vectorize(disable) unroll(disable)
      for (int64_t n = 0; n < run; n++, x += last.stride)
        slots[n] = (uint64_t)x < reach ? (const void *)(start + (uintptr_t)(x * pace)) : padding;
    }
    position[LAST_AXIS] = 0;
    advance(axes, LAST_AXIS - 1, 0, position);
  }
}
