/* Products and depthwise convolutions: checks their ranges, and chooses a built-in kernel. */

static int64_t in_whole_panels(int64_t columns, int64_t rows) {
  return is_between(columns, 0, MOST_COUNT) ? times(rows, (columns + RL_PANEL - 1) & -RL_PANEL)
                                            : -1;
}

static int32_t size_of_weights(rl_value dtype) {
  return dtype.integer == RL_FLOAT32 ? 4 : dtype.integer == RL_FLOAT16 ? 2 : 0;
}

/* An element of the depth is a word: a float, or four bytes. */
static int read_product(const rl_product_arguments *a, int64_t left_size, int64_t right_size,
                        product_job *job) {
  rl_product *const product = &job->product;
  span ranges[] = {span_from(a->left_start.integer), span_from(a->right_start.integer)};
  product->depth = a->depth.integer, product->columns = a->columns.integer;
  product->left_size = left_size, product->extra = NULL, product->padding = NULL;
  job->able = left_size == 1 ? LEAVES_INTEGERS : ADDS;
  job->batches = a->batches, job->right_size = right_size;
  job->batch_count = count_batches(a->batches, 2, ranges);
  if (job->batch_count < 0 || !right_size || !is_between(product->depth, 0, MOST_COUNT) ||
      !read_axes(a->axes, product, &ranges[0]) || !bind_epilogue(a, &job->epilogue))
    return 0;
  if (!product->depth) product->taps = 1; /* no weights would bound the time spent on them */
  extend(&ranges[0], product->depth * 4 / left_size, 1);
  extend(&ranges[1], in_whole_panels(product->columns, product->taps * product->depth), 1);
  if (times(product->rows,
            in_whole_panels(product->columns, product->taps * rl_max(product->depth, 1))) < 0 ||
      !lies_in(ranges[0], a->left.buffer, left_size) ||
      !lies_in(ranges[1], a->right.buffer, right_size))
    return 0;
  product->left =
      a->left.buffer->data + (ranges[0].is_empty ? 0 : a->left_start.integer * left_size);
  product->right =
      a->right.buffer->data + (ranges[1].is_empty ? 0 : a->right_start.integer * right_size);
  if (product->is_windowed && product->taps <= MOST_LISTED_TAPS)
    list_tap_offsets(product, job->tap_offsets);
  return 1;
}

static int is_empty(const product_job *job) {
  return !job->batch_count || !job->product.rows || !job->product.columns;
}

/* A row for windows to read outside the tensor. `more` bytes of scratch come before it. */
static char *add_padding(rl_call *call, rl_product *product, int fill, int64_t more) {
  char *const scratch =
      shared_scratch(call, more < 0 ? -1 : more + 4 * product->depth + RL_ALIGNMENT);
  if (scratch) product->padding = memset(scratch + more, fill, (size_t)(4 * product->depth));
  return scratch;
}

static int suits_winograd(const product_job *job) {
  const rl_axis *const axes = job->product.axes;
  for (int32_t n = LAST_AXIS - 1; n <= LAST_AXIS; n++)
    if (axes[n].taps != 3 || axes[n].stride != 1 || axes[n].dilation != 1) return 0;
  return job->batch_count == 1 && is_unit(&axes[0]) && is_unwindowed(&axes[1]) &&
         job->product.depth * 4 >= RL_PANEL * job->product.left_size;
}

static void run_spreading(rl_worker *worker, const void *shared, int64_t first, int64_t stop) {
  worker->call->level->floats->spread_patches.run(shared, first, stop);
}

static int32_t by_winograd(rl_call *call, product_job *job) {
  const rl_float_kernels *const kernels = call->level->floats;
  rl_product *const product = &job->product;
  call->method = " (by Winograd)";
  kernels->spread_patches.plan(product);
  const int64_t floats = rl_winograd_floats(product);
  product->patches = (float *)add_padding(call, product, 0, times(floats, sizeof(float)));
  if (!product->patches ||
      share(call, run_spreading, product, product->job.units, 6 * (double)floats))
    return call->status;
  return launch(call, job, &kernels->winograd, product->taps * product->depth);
}

/* In thousandths, from short runs that are spread over the rows, the taps and the depth. */
static int64_t sample_density(const rl_product *product) {
  int64_t count = 0;
  for (int64_t run = 0; run < RL_SAMPLE_RUNS; run++) {
    const int64_t row = run * product->rows / RL_SAMPLE_RUNS;
    const int64_t k = run * 7 % (product->depth / RL_SAMPLE_RUN) * RL_SAMPLE_RUN;
    const void *start;
    rl_point_at_rows(product, row, row + 1, run % product->taps, 1, 4 * k, NULL, &start, 1);
    for (int64_t n = 0; start && n < RL_SAMPLE_RUN; n++) count += ((const float *)start)[n] != 0;
  }
  return count * 1000 / (RL_SAMPLE_RUNS * RL_SAMPLE_RUN);
}

static int is_sparse(const product_job *job, int64_t cost) {
  const rl_product *const product = &job->product;
  if (job->batch_count != 1 || product->rows < RL_SAMPLE_RUN || product->depth < 2 * RL_SAMPLE_RUN)
    return 0;
  const int64_t limit = rl_density_limit(product, cost);
  return limit >= RL_LEAST_DENSITY && sample_density(product) < limit;
}

/* With `half_tiles`, it may compute in float16. */
static int32_t multiply_floats(rl_call *call, const rl_product_arguments *a, int32_t weight_size,
                               rl_value may_skip_zeros, rl_half_tiles *half_tiles) {
  const rl_float_kernels *const kernels = call->level->floats;
  product_job job;
  if (!is_flag(may_skip_zeros)) return fail(call, RL_MALFORMED);
  if (!read_product(a, sizeof(float), weight_size, &job)) return fail(call, RL_OUT_OF_RANGE);
  if (is_empty(&job)) return RL_OK;
  job.product.is_half = weight_size == 2, job.product.half_tiles = half_tiles;
  job.product.tiles = kernels->tiles[job.product.is_half];
  job.product.unpacked_tiles = kernels->tiles[0];
  const int64_t terms = job.product.taps * job.product.depth;
  const int64_t cost =
      kernels->winograd.run && suits_winograd(&job) ? rl_winograd_cost(&job.product) : 1000;
  const int pays = cost < RL_MOST_WINOGRAD_COST;
  const int may_skip = may_skip_zeros.integer && !call->held_steps; /* or `left` is yet to come */
  if (may_skip && kernels->sparse.run && is_sparse(&job, pays ? cost : 1000)) {
    call->method = " (skipping zeros)";
    return launch(call, &job, &kernels->sparse, terms);
  }
  if (pays) return by_winograd(call, &job);
  if (job.product.is_windowed && !add_padding(call, &job.product, 0, 0)) return call->status;
  return launch(call, &job, half_tiles ? &kernels->half_product : &kernels->product, terms);
}

static int32_t step_product(rl_call *call, const void *given) {
  const rl_product_arguments *const a = given;
  return multiply_floats(call, a, size_of_weights(a->dtype), a->may_skip_zeros, NULL);
}

static int32_t step_half_product(rl_call *call, const void *given) {
  const rl_half_product_arguments *const a = given;
  return multiply_floats(call, given, 2, a->may_skip_zeros, call->level->integers->half_tiles);
}

static void use_tiles(rl_product *product, const rl_integer_tiles *own) {
  product->tiles = own->tiles, product->unpacked_tiles = own->unpacked_tiles;
  product->unpack = own->unpack, product->may_unpack = own->unpack != NULL;
}

/* A weight is looked through once, by whichever calls come first. */
static int has_small_quads(const rl_call *call, const rl_byte_product_arguments *a) {
  enum { UNKNOWN, SMALL, LARGE };
  enum { PAIR = 2 * RL_PANEL };
  const rl_integer_kernels *const kernels = call->level->integers;
  rl_buffer *const right = (rl_buffer *)a->right.buffer;
  int64_t starts = a->right_start.integer;
  for (int32_t n = 2; n < a->batches.count; n += 3) starts |= a->batches.items[n].integer;
  if (!kernels->quad_tiles || right->is_writable || starts % PAIR || a->depth.integer % 2) return 0;
  int32_t quads = __atomic_load_n(&right->quads, __ATOMIC_RELAXED);
  if (quads == UNKNOWN) {
    const int64_t pairs = count_in(right, sizeof(int32_t)) / PAIR;
    quads =
        kernels->has_small_quads((int32_t *)right->data, pairs, RL_SUMMED_STEPS) ? SMALL : LARGE;
    __atomic_store_n(&right->quads, quads, __ATOMIC_RELAXED);
  }
  return quads == SMALL;
}

/* It is exact only for small sums. `together` weights have no more than one's greatest size. */
static int repays_byte_winograd(const rl_integer_kernels *kernels, const product_job *job,
                                int64_t together) {
  const int64_t groups = 4 * job->product.taps * job->product.depth / together;
  if (!kernels->winograd.run || !suits_winograd(job) ||
      groups > (RL_SMALL_SUM - 1) / (RL_SUMMED_STEPS * UINT8_MAX))
    return 0;
  const int64_t most = together == 4 ? RL_MOST_QUAD_WINOGRAD_COST : RL_MOST_BYTE_WINOGRAD_COST;
  return kernels->winograd_cost(&job->product) < most;
}

static int32_t multiply_bytes(rl_call *call, const void *given, int are_whole) {
  const rl_byte_product_arguments *const a = given;
  product_job job;
  if (!read_product(given, 1, sizeof(int32_t), &job) ||
      !is_between(a->zero_point.integer, 0, UINT8_MAX))
    return fail(call, RL_OUT_OF_RANGE);
  if (is_empty(&job)) return RL_OK;
  const int64_t totals = times(job.batch_count, job.product.columns);
  if (totals < 0 || !holds(a->totals.buffer, (totals + RL_PANEL) << are_whole, sizeof(int32_t)))
    return fail(call, RL_OUT_OF_RANGE);
  const rl_integer_kernels *const kernels = call->level->integers;
  const int32_t zero_point = (int32_t)a->zero_point.integer;
  job.totals = (const int32_t *)a->totals.buffer->data, job.negatives = NULL;
  use_tiles(&job.product, &kernels->bytes);
  job.zero_point = zero_point - (int32_t)kernels->dot_shift;
  const int in_quads = has_small_quads(call, a);
  const rl_built_in *kernel = &call->level->floats->byte_product;
  if (repays_byte_winograd(kernels, &job, in_quads ? 4 : are_whole ? 1 : 2)) {
    kernel = &kernels->winograd, call->method = " (by Winograd)";
  } else if (in_quads) {
    job.product.tiles = kernels->quad_tiles, call->method = " (by quads)";
  } else if (are_whole && kernels->whole_byte_tiles) {
    /* These lower each byte of a row by 128, and leave a sum short by its negative weights' sizes.
     */
    job.product.tiles = kernels->whole_byte_tiles, job.zero_point = zero_point - 128;
    job.negatives = job.totals + totals + RL_PANEL;
  }
  if (job.product.is_windowed && !add_padding(call, &job.product, zero_point, 0))
    return call->status;
  return launch(call, &job, kernel, 4 * job.product.taps * job.product.depth);
}

static int32_t step_byte_product(rl_call *call, const void *given) {
  return multiply_bytes(call, given, 0);
}

static int32_t step_whole_byte_product(rl_call *call, const void *given) {
  return multiply_bytes(call, given, 1);
}

typedef struct quantizing_job {
  const float *from;
  int32_t *to;
  int is_bounded;
} quantizing_job;

static void run_quantizing(rl_worker *worker, const void *shared, int64_t first, int64_t stop) {
  const quantizing_job *const job = shared;
  worker->call->level->integers->quantize(job->from + first * RL_BLOCK, stop - first,
                                          job->is_bounded, job->to + first * RL_BLOCK_WORDS);
}

/* Null unless the buffer has so many elements from there on. */
static const void *run_of(rl_value buffer, rl_value start, int64_t count, int64_t size) {
  const int fits = count >= 0 && is_between(start.integer, 0, RL_MOST_BYTES) &&
                   holds(buffer.buffer, start.integer + count, size);
  if (!fits) return NULL;
  return count ? buffer.buffer->data + start.integer * size : ""; /* an empty one may be null */
}

static int32_t multiply_blocks(rl_call *call, const rl_block_product_arguments *a, int is_bounded) {
  const int64_t rows = a->rows.integer, depth = a->blocks.integer, bits = a->bits.integer;
  const int64_t blocks = times(rows, depth), scales = in_whole_panels(a->columns.integer, depth);
  const float *const left = run_of(a->left, a->left_start, times(blocks, RL_BLOCK), sizeof(float));
  const void *const right = run_of(a->right, a->right_start, times(scales, bits), sizeof(int32_t));
  const void *const extra = bits == 4 ? run_of(a->scales, a->scales_start, scales, 2) : right;
  product_job job;
  if ((bits != 4 && bits != 8) || rows > MOST_COUNT || depth > MOST_COUNT ||
      times(rl_max(rows, 1), scales) < 0 || !left || !right || !extra ||
      !bind_epilogue(a, &job.epilogue))
    return fail(call, RL_OUT_OF_RANGE);
  if (!rows || !a->columns.integer) return RL_OK;
  int32_t *const words = (int32_t *)shared_scratch(call, times(blocks, 4 * RL_BLOCK_WORDS));
  const quantizing_job rounding = {left, words, is_bounded};
  if (!words || share(call, run_quantizing, &rounding, blocks, 4.0 * RL_BLOCK * (double)blocks))
    return call->status;
  job.batches = (rl_value){0}, job.batch_count = 1, job.right_size = sizeof(int32_t);
  job.able = SCALES;
  job.product = (rl_product){.left = words,
                             .right = right,
                             .extra = extra,
                             .axes[LAST_AXIS].step = depth * RL_BLOCK_WORDS,
                             .left_size = sizeof(int32_t),
                             .rows = rows,
                             .taps = 1,
                             .depth = depth,
                             .columns = a->columns.integer,
                             .bits = bits};
  use_tiles(&job.product, &call->level->integers->blocks[(bits == 8) + is_bounded]);
  const rl_float_kernels *const kernels = call->level->floats;
  if (rows > RL_FEW_ROWS) return launch(call, &job, &kernels->block_product, depth * RL_BLOCK / 2);
  return launch(call, &job, &kernels->streamed_product, 2 * depth * RL_BLOCK);
}

static int32_t step_block_product(rl_call *call, const void *given) {
  return multiply_blocks(call, given, 0);
}

static int32_t step_bounded_product(rl_call *call, const void *given) {
  const rl_bounded_product_arguments *const a = given;
  const rl_block_product_arguments plain = {
      a->routine,      a->buffers, a->sizes,   a->left,           a->right,
      .rows = a->rows, a->blocks,  a->columns, .bits.integer = 8, .left_start = a->left_start,
      a->right_start};
  return multiply_blocks(call, &plain, 1);
}

static const rl_built_in *choose_depthwise(const rl_call *call, const rl_axis *axes) {
  const rl_axis *const across = &axes[LAST_AXIS];
  const int is_flat = is_unit(&axes[0]) && is_unwindowed(&axes[1]) && across->dilation == 1;
  int32_t kind = is_flat ? 0 : RL_DEPTHWISE_KINDS - 1;
  for (; kind < RL_DEPTHWISE_KINDS - 1; kind++)
    if (RL_DEPTHWISE_SHAPES[kind][0] == across->taps &&
        RL_DEPTHWISE_SHAPES[kind][1] == across->stride)
      break;
  return &call->level->floats->depthwise[kind];
}

static int32_t step_depthwise(rl_call *call, const void *given) {
  const rl_depthwise_arguments *const a = given;
  const int32_t size = size_of_weights(a->dtype);
  span range = span_from(a->start.integer);
  product_job job;
  rl_product *const product = &job.product;
  extend(&range, product->columns = a->channels.integer, 1);
  if (!size || !read_axes(a->axes, product, &range) || !is_unwindowed(&product->axes[0]))
    return fail(call, RL_MALFORMED);
  const int64_t weights = in_whole_panels(product->columns, product->taps);
  if (times(product->rows, weights) < 0 || !lies_in(range, a->source.buffer, sizeof(float)) ||
      !holds(a->weights.buffer, weights, size) || !bind_epilogue(a, &job.epilogue))
    return fail(call, RL_OUT_OF_RANGE);
  job.batches = (rl_value){0}, job.batch_count = 1, job.right_size = size, job.able = ENCODES;
  if (is_empty(&job)) return RL_OK;
  product->left = (const float *)a->source.buffer->data + (range.is_empty ? 0 : a->start.integer);
  product->right = a->weights.buffer->data, product->extra = NULL,
  product->left_size = sizeof(float);
  if (size == 2) {
    char *const floats = spares_shared_scratch(call) ? own_block(call, RL_SHARED_BLOCK, 4 * weights)
                                                     : shared_scratch(call, 4 * weights);
    const rl_view views[] = {{floats, 0}, {a->weights.buffer->data, 0}};
    if (!(product->right = views[0].data)) return call->status;
    call->level->floats->map(views, 1, weights, 0, RL_MAPPER_NUMBERS[RL_WIDENING_FORM]);
  }
  return launch(call, &job, choose_depthwise(call, product->axes), 2 * product->taps);
}
