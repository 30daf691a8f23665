/* What the steps' files share. It follows steps.h. */

typedef struct rl_fourier rl_fourier;

/* Its arguments are of the kinds that the table gives. It returns RL_OK, or fails the call. */
typedef int32_t rl_step(rl_call *call, const void *arguments);

/* Routines */

enum {
  RL_BY_ROW = 1,
  RL_BY_COLUMN = 2,
  RL_MOST_LOOPS = 80,
};

/* A value's elements. Its rows are `stride` bytes apart, and dense or a single element each. */
typedef struct rl_view {
  char *data;
  int64_t stride;
} rl_view;

/* The views are the result, then the operands. Bit k of `repeated` says that each row of operand k
 * is a single element. Mappers go by number, since a table of pointers would need a relocation for
 * each. */
typedef void rl_map(const rl_view *views, int64_t rows, int64_t columns, int32_t repeated,
                    int32_t number);

/* Adds each term to the total in turn, and writes down the totals. */
typedef void rl_run_up(void *total, const void *terms, void *totals, int64_t count);

/* Adds each row of terms to its own total, by that one of RL_COMBINERS. */
typedef void rl_fold_rows(void *totals, rl_view terms, int64_t rows, int64_t columns,
                          int32_t combiner);

typedef struct rl_mapper {
  uint8_t number;
  uint8_t variants; /* a bit for each value of `repeated` that it takes */
  uint8_t cost;
} rl_mapper;

typedef struct rl_line {
  uint8_t opcode, dtype;
  union __attribute__((packed)) {
    uint16_t fields[7];
    struct __attribute__((packed)) {
      uint16_t unused[3];
      int64_t bits;
    };
  };
  uint8_t size, arity, varies, uses;
  uint8_t action;                                /* how it is run */
  uint8_t without_rows, without_columns, unlike; /* sets of its operands */
  int32_t partner;                               /* a loop's reduce, and that one's loop */
  int64_t home;                                  /* where in a worker's memory its elements go */
  const rl_mapper *mapper;
  rl_map *map;
  rl_run_up *run_up;
  int32_t combiner;
} rl_line;

typedef enum rl_activation { RL_NO_ACTIVATION, RL_SILU_FIRST, RL_HARD_SWISH_FIRST } rl_activation;

/* The lines of an epilogue that is at most encode(clamp(activate(sum * scale + bias) + residual)),
 * whose residual is loaded or decoded. Each may be absent. */
typedef struct rl_plain {
  int32_t is_plain;
  int32_t after_bias; /* if not 0, the lines before this only scale and add the bias */
  int32_t scale, bias, residual, decode, low, high, encode;
  rl_activation activation;
} rl_plain;

struct rl_routine {
  rl_line *lines;
  int32_t count;
  int32_t steady;       /* the lines before this depend on nothing but sizes */
  int32_t first_column; /* and those before this, on no column */
  int32_t direct;       /* the line that may write straight to the destination, or -1 */
  int32_t outer_count, size_count, buffer_count;
  int32_t reads_sum, keeps_rows_whole;
  int64_t spare, carry, bytes; /* in a worker's memory */
  rl_plain plain;
};

/* A routine with its arguments. */
typedef struct rl_bound {
  const rl_routine *routine;
  const rl_value *buffers, *sizes;
} rl_bound;

typedef struct rl_area {
  int64_t first_row, rows, first_column, columns;
} rl_area;

struct rl_worker {
  _Alignas(128) rl_call *call;
  int64_t fuel; /* the work that it may do before it looks up. Only the caller's runs out */
  char *memory, *scratch;
  rl_view *views;
  rl_bound bound;
  rl_area area;
  int32_t live;     /* the directions in which the area has several elements */
  int32_t has_bias; /* whether the sums come with the bias added */
  int64_t widest;   /* the most terms that a reduction takes at a time */
  rl_view sums;     /* a template's, for its epilogue */
  int64_t outer[RL_MOST_LOOPS];
  void (*task)(rl_worker *worker, const void *job, int64_t first, int64_t stop);
  const void *job;
  int64_t units, tasks;
};

/* Templates. A kernel's `plan` fills in the first part of a job, for its `run` to follow. */

/* Floats, or bytes that stand for them. The grid is the last two operands of `encode` or `decode`.
 */
typedef struct rl_rows {
  char *data;
  int64_t stride, size; /* of a row and of an element, in bytes. Both are 0 if there are none */
  float grid[2];
} rl_rows;

/* A plain epilogue, whose places have been checked. Unless it is whole, it is only a scale
 * and a bias, whose results replace their sums for the routine to go on from. */
typedef struct rl_epilogue {
  const int32_t *totals; /* null unless sums are integers, too large by `zero_point` times these */
  const int32_t *negatives; /* and by these, if there are any */
  const float *scales, *bias;
  rl_rows residual, target;
  int32_t is_whole, zero_point, has_limits;
  rl_activation activation;
  float limits[2];
} rl_epilogue;

typedef struct rl_job {
  int64_t units, scratch_bytes, plan[20];
  int64_t threads;
  int64_t is_long; /* whether a unit is so much work that it must ask rl_goes_on as it goes */
  rl_worker *worker;
  char *scratch;
  rl_epilogue plain;
  /* What the kernel does of that. Unless it does all, results are staged, and go to rl_finish. */
  int64_t is_staged, has_scales, has_bias, has_residual, encodes, target_step, residual_step;
  float *target;
  const float *scales, *bias, *residual;
  float limits[2];
} rl_job;

typedef struct rl_axis {
  int64_t count, size, step, taps, stride, dilation, padding;
} rl_axis;

struct rl_tile_work;

/* The register tiles of one kind of weight. */
typedef void rl_tiles(const struct rl_tile_work *work, int64_t rows, int64_t vectors);

struct rl_half_work;

/* One chunk of a product in float16 arithmetic. */
typedef void rl_half_tiles(const struct rl_half_work *work);

/* Copies so many steps of a panel to the form that unpacked tiles read, and gives `to`. */
typedef const void *rl_unpack(const void *panel, const void *scales, int64_t steps, void *to);

/* Also a depthwise convolution, whose columns are its channels. */
typedef struct rl_product {
  rl_job job;
  const void *left, *right, *extra, *padding;
  float *patches;
  rl_axis axes[RL_MOST_AXES];
  const int64_t *tap_offsets; /* null, or for each tap, the bytes from the window's corner */
  int64_t is_windowed, left_size, rows, taps, depth, columns;
  rl_tiles *tiles, *unpacked_tiles;
  rl_half_tiles *half_tiles;
  rl_unpack *unpack; /* this and the rest are for those kinds of weight that have them */
  int64_t may_unpack, is_half, bits;
} rl_product;

typedef struct rl_attention {
  rl_job job;
  const float *query, *key_scales, *value_scales;
  const char *key, *value;
  float *partials;
  int64_t key_step, value_step, element_size; /* in bytes */
  int64_t query_step, queries, keys, depth, features;
  int64_t first_batch, group; /* of batches that share these keys and values */
  int64_t query_batch_step, target_batch_step;
  int64_t lead;     /* how far past a query the keys lie that it may see */
  float factors[2]; /* the scale, and the result of a query that sees no key */
} rl_attention;

typedef struct rl_built_in {
  void (*plan)(void *step);
  void (*run)(const void *step, int64_t first_unit, int64_t stop_unit);
} rl_built_in;

typedef struct rl_transform {
  int64_t lanes;
  void (*prepare)(const rl_fourier *plan);
  void (*run)(const rl_fourier *plan, int64_t task, int64_t group);
} rl_transform;

typedef struct rl_float_kernels {
  const rl_mapper *mappers; /* the hot ones */
  rl_map *map;
  /* Says whether it could: it needs at least a vector each way. */
  int (*transpose)(const float *from, int64_t from_step, float *to, int64_t to_step, int64_t rows,
                   int64_t columns);
  rl_fold_rows *fold;
  void (*finish)(const rl_epilogue *epilogue, const rl_area *area, float *sums, int64_t step);
  rl_tiles *tiles[2]; /* for weights in float32, then float16 */
  rl_built_in product, byte_product, block_product, streamed_product;
  rl_built_in sparse, winograd, spread_patches,
      half_product; /* null on a level that does without */
  rl_built_in by_row, join, by_block, depthwise[RL_DEPTHWISE_KINDS];
  int64_t round_bytes;               /* of a band's lines, that the cache holds with ease */
  const rl_transform *transforms[2]; /* in float32, then float64 */
} rl_float_kernels;

typedef struct rl_integer_tiles {
  rl_tiles *tiles, *unpacked_tiles;
  rl_unpack *unpack; /* null on a level that does without */
} rl_integer_tiles;

typedef struct rl_integer_kernels {
  rl_integer_tiles bytes, blocks[3]; /* of 4 bits, of 8, and of 8 that are bounded */
  rl_half_tiles *half_tiles;         /* null but with Arm's dot products */
  rl_tiles *whole_byte_tiles;        /* null where those of `bytes` take any weights */
  rl_tiles *quad_tiles; /* null on a level that does without. Their weights must pass this test */
  int (*has_small_quads)(const int32_t *words, int64_t pairs, int16_t most);
  rl_built_in winograd; /* null on a level that does without */
  int64_t (*winograd_cost)(const rl_product *product);
  int64_t dot_shift;
  void (*quantize)(const float *from, int64_t blocks, int is_bounded, int32_t *to);
} rl_integer_kernels;

struct rl_level {
  const char *name;
  const rl_float_kernels *floats;
  const rl_integer_kernels *integers;
};

/* What built-in kernels call. */

int rl_goes_on(const rl_job *job);

void rl_finish(const rl_job *job, rl_area area, float *staged, int64_t step);

/* Turns a key's row of products into scores. Says whether the call goes on. */
int rl_rescore(const rl_job *job, int64_t batch, rl_area area, float *scores, int64_t step);

void rl_point_at_windows(const rl_product *product, int64_t top, int64_t bottom, int64_t first_tap,
                         int64_t taps, int64_t skipped, const void *padding, const void **rows,
                         int64_t height);

/* For each tap, `height` places in `rows`, which point `skipped` bytes into a row of the left. */
RL_INLINE void rl_point_at_rows(const rl_product *product, int64_t top, int64_t bottom,
                                int64_t first_tap, int64_t taps, int64_t skipped,
                                const void *padding, const void **rows, int64_t height) {
  if (product->is_windowed) {
    rl_point_at_windows(product, top, bottom, first_tap, taps, skipped, padding, rows, height);
    return;
  }
  const int64_t step = product->axes[RL_MOST_AXES - 1].step * product->left_size;
  const char *row = (const char *)product->left + top * step + skipped;
#pragma clang loop vectorize(disable) unroll(disable)
  for (int64_t n = 0; n < bottom - top; n++, row += step) rows[n] = row;
}
