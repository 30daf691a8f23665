/* What the cases share. Each runs in a process of its own, among test_header.py's files. */

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

/* The system, through the linker's --wrap: it can be made to fail, and counts what is held. */

static _Atomic int64_t system_calls, descriptors, mappings, threads, system_blocks, read_bytes;
static int64_t failing_call; /* from 1 */

#define FALLIBLE(type, name, parameters, arguments, failure, tally) \
  type __real_##name parameters;                                    \
  type __wrap_##name parameters {                                   \
    if (++system_calls == failing_call) return (failure);           \
    type result = __real_##name arguments;                          \
    (tally);                                                        \
    return result;                                                  \
  }

#define RELEASING(name, parameters, arguments, held) \
  void __real_##name parameters;                     \
  void __wrap_##name parameters {                    \
    (held)--;                                        \
    __real_##name arguments;                         \
  }

/* clang-format off */
FALLIBLE(void *, rl_system_allocate, (size_t bytes, int zero), (bytes, zero), NULL, system_blocks++)
FALLIBLE(int, rl_open_file, (const char *path), (path), -1, descriptors += result >= 0)
FALLIBLE(int, rl_take_lease, (int file), (file), -1, descriptors += result >= 0)
FALLIBLE(int, rl_stamp_file, (int file, rl_stamp *stamp), (file, stamp), -1, (void)0)
FALLIBLE(int64_t, rl_read_file, (int file, void *to, int64_t bytes, int64_t at),
         (file, to, rl_min(bytes, 1 << 22), at), -1, read_bytes += result)
FALLIBLE(void *, rl_map_file, (int file, int64_t at, size_t bytes), (file, at, bytes), NULL, mappings++)
FALLIBLE(void *, rl_map_zeros, (size_t bytes), (bytes), NULL, mappings++)
FALLIBLE(int, rl_protect, (void *pages, size_t bytes, int w, int x), (pages, bytes, w, x), -1, (void)0)
FALLIBLE(int, rl_start_thread, (rl_thread *thread, void *(*serve)(void *), void *argument),
         (thread, serve, argument), 0, threads++)
RELEASING(rl_system_release, (void *memory), (memory), system_blocks)
RELEASING(rl_close_file, (int file), (file), descriptors)
RELEASING(rl_end_lease, (int lease), (lease), descriptors)
RELEASING(rl_unmap, (void *memory, size_t bytes), (memory, bytes), mappings)
RELEASING(rl_join_thread, (rl_thread *thread), (thread), threads)
/* clang-format on */

static heap own_heap;
static char error[RUSHLIGHT_ERROR_BYTES];

static void expect_nothing_held(void) {
  EXPECT(!own_heap.blocks && !system_blocks && !open_shifts);
  EXPECT(!descriptors && !mappings && !threads);
}

/* Models */

static rushlight_options usual_options(void) {
  rushlight_options options = options_of_app(&own_heap);
  options.error = error;
  return options;
}

static rushlight_model *load_with(const char *path, rushlight_options options) {
  rushlight_model *model;
  if (rushlight_create(path, &options, &model)) give_up(error, path);
  return model;
}

static rushlight_model *load(const char *path) { return load_with(path, usual_options()); }

static int has(const char *text, const char *part) { return text && strstr(text, part); }
static int is_text(const char *text, const char *wanted) { return text && !strcmp(text, wanted); }

static int refuses_file(const char *path, rushlight_options options, rushlight_status status,
                        const char *words) {
  rushlight_model *model = (rushlight_model *)error;
  return rushlight_create(path, &options, &model) == status && !model && has(error, words);
}

static int says(const rushlight_model *model, const char *words) {
  return has(rushlight_last_error(model), words);
}

static rushlight_model *clone_of(rushlight_model *model) {
  rushlight_model *clone;
  EXPECT(!rushlight_clone(model, &clone));
  return clone;
}

/* Tensors */

#define SHAPE(...) (const int64_t[]){__VA_ARGS__}, COUNT_OF(((const int64_t[]){__VA_ARGS__}))
#define FLOATS(data, ...) ((rushlight_tensor){data, SHAPE(__VA_ARGS__), RUSHLIGHT_FLOAT32})
#define NUMBER(value) ((rushlight_tensor){&(int64_t){value}, NULL, 0, RUSHLIGHT_INT64})
#define HOLDS(tensor, ...) \
  holds_floats(tensor, (const float[]){__VA_ARGS__}, COUNT_OF(((const float[]){__VA_ARGS__})))

static int holds_floats(rushlight_tensor tensor, const float *wanted, int32_t count) {
  int is_same = tensor.dtype == RUSHLIGHT_FLOAT32 && bytes_in(&tensor) == count * INT64_C(4);
  for (int32_t n = 0; is_same && n < count; n++) is_same = ((float *)tensor.data)[n] == wanted[n];
  return is_same;
}

static rushlight_status try_run(rushlight_model *model, const char *method, rushlight_tensor input,
                                rushlight_tensor *output) {
  return rushlight_run(model, method, &input, 1, output, 1);
}

static rushlight_tensor run(rushlight_model *model, const char *method, rushlight_tensor input) {
  rushlight_tensor output;
  if (try_run(model, method, input, &output)) give_up(rushlight_last_error(model), __func__);
  return output;
}

static float ones[] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};

static int scales(rushlight_model *model) {
  return HOLDS(run(model, NULL, FLOATS(ones, 2, 4)), 1, 2, 3, 4, 1, 2, 3, 4);
}

/* Adds a row of ones to the toolbox's state, and gives the total. */
static float add_one(rushlight_model *model) {
  return *(float *)run(model, "add", FLOATS(ones, 1, 4)).data;
}

/* Enough work to be shared among threads. */
static rushlight_status try_square(rushlight_model *model) {
  enum { SIDE = 128, AREA = SIDE * SIDE };
  float *const matrix = aligned_memory(AREA * sizeof(float));
  rushlight_tensor square;
  for (int32_t n = 0; n < AREA; n++) matrix[n] = 2;
  const rushlight_status status = try_run(model, "square", FLOATS(matrix, SIDE, SIDE), &square);
  for (int32_t n = 0; !status && n < AREA; n++) EXPECT(((float *)square.data)[n] == 4 * SIDE);
  free(matrix);
  return status;
}

/* Files */

typedef struct contents {
  char *data;
  size_t bytes;
} contents;

/* It lies `lead` bytes into new memory. */
static contents read_file(const char *path, size_t lead) {
  struct stat status;
  const int file = open(path, O_RDONLY);
  EXPECT(file >= 0 && !fstat(file, &status));
  const contents own = {(char *)aligned_memory(lead + (size_t)status.st_size) + lead,
                        (size_t)status.st_size};
  EXPECT(read(file, own.data, own.bytes) == status.st_size && !close(file));
  return own;
}

/* Gives a new file, open, in which another's bytes lie at this offset. */
static int embed(const char *path, int64_t offset, const char *name) {
  const contents own = read_file(path, 0);
  const int file = open(name, O_RDWR | O_CREAT | O_TRUNC, 0600);
  EXPECT(file >= 0 && pwrite(file, own.data, own.bytes, offset) == (ssize_t)own.bytes);
  free(own.data);
  return file;
}

static int64_t length_of(const char *path) {
  struct stat status;
  EXPECT(!stat(path, &status));
  return status.st_size;
}
