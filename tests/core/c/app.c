/* What an app may give the core: an allocator, two operators and a linked kernel. Each touches all
 * the memory that it is shown, so that a sanitiser sees any that is not there. */

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

static _Noreturn void give_up(const char *rule, const char *function) {
  (void)fprintf(stderr, "In %s, expected %s\n", function, rule);
  abort();
}

#define EXPECT(rule) ((rule) ? (void)0 : give_up(#rule, __func__))
#define COUNT_OF(array) ((int32_t)(sizeof(array) / sizeof *(array)))

static void *aligned_memory(size_t bytes) {
  void *memory = NULL;
  EXPECT(posix_memalign(&memory, RL_ALIGNMENT, bytes) == 0);
  return memory;
}

static void read_all(const void *data, int64_t bytes) {
  static _Thread_local char copy[4096];
  for (int64_t at = 0; at < bytes; at += (int64_t)sizeof copy)
    memcpy(copy, (const char *)data + at, (size_t)rl_min(bytes - at, sizeof copy));
  __asm__ volatile("" : : "r"(copy) : "memory");
}

static void read_text(const char *text) {
  if (text) read_all(text, (int64_t)strlen(text));
}

static int64_t bytes_in(const rushlight_tensor *tensor) {
  int64_t bytes = RL_SIZE_OF[tensor->dtype];
  for (int32_t axis = 0; axis < tensor->rank; axis++) {
    EXPECT(tensor->shape[axis] >= 0);
    bytes = (int64_t)((uint64_t)bytes * (uint64_t)tensor->shape[axis]);
  }
  return bytes;
}

static void read_tensor(const rushlight_tensor *tensor) {
  EXPECT(rushlight_dtype_name(tensor->dtype));
  read_all(tensor->data, bytes_in(tensor));
}

/* The allocator. It gives not a byte to spare. */

typedef struct heap {
  _Atomic int64_t requests, bytes, blocks;
  int64_t refused; /* the number of the request to refuse, from 1 */
} heap;

static void *allocate(void *context, size_t bytes, int32_t must_be_zero) {
  heap *const own = context;
  if (++own->requests == own->refused) return NULL;
  void *const memory = aligned_memory(bytes);
  own->bytes += (int64_t)malloc_usable_size(memory);
  own->blocks++;
  return must_be_zero ? memset(memory, 0, bytes) : memory;
}

static void release(void *context, void *memory) {
  heap *const own = context;
  own->bytes -= (int64_t)malloc_usable_size(memory);
  own->blocks--;
  free(memory);
}

/* tests::echo gives back its first arguments, and complains of any that cannot be a result. */

static void read_values(const rushlight_value *values, int32_t count) {
  for (const rushlight_value *value = values; value < values + count; value++) {
    if (value->kind == RUSHLIGHT_TENSOR) read_tensor(&value->tensor);
    if (value->kind == RUSHLIGHT_TEXT) EXPECT(!value->text[value->count]);
    if (value->kind == RUSHLIGHT_LIST) read_values(value->items, value->count);
  }
}

static const char *echo(void *context, rushlight_call *call) {
  (void)context;
  read_values(call->arguments, call->argument_count);
  for (int32_t n = 0; n < call->result_count && n < call->argument_count; n++) {
    rushlight_value result = call->arguments[n];
    if (rushlight_give(call, &result)) return "it cannot give that back";
  }
  return NULL;
}

/* tests::shift is an opaque parameter. It adds the first float of its state to a tensor. */

static atomic_int open_shifts;

static int32_t run_shift(void *state, const rushlight_tensor *tensors) {
  const rushlight_tensor *const x = &tensors[0], *const y = &tensors[1];
  read_tensor(x);
  read_tensor(y);
  if (x->dtype != RUSHLIGHT_FLOAT32 || y->dtype != x->dtype || bytes_in(y) != bytes_in(x)) return 7;
  for (int64_t n = 0; n < bytes_in(x) / (int64_t)sizeof(float); n++)
    ((float *)y->data)[n] = ((const float *)x->data)[n] + *(const float *)state;
  return 0;
}

static const char *open_shift(void *context, const rushlight_saved *saved,
                              rushlight_object *object) {
  (void)context;
  read_all(saved->json, (int64_t)saved->json_bytes);
  for (int32_t n = 0; n < saved->array_count; n++) read_tensor(&saved->arrays[n]);
  if (!saved->array_count || saved->arrays->dtype != RUSHLIGHT_FLOAT32 || !bytes_in(saved->arrays))
    return "It needs a float.";
  *object = (rushlight_object){run_shift, saved->arrays->data};
  open_shifts++;
  return NULL;
}

static void close_shift(void *context, void *state) {
  (void)context, (void)state;
  open_shifts--;
}

static const rushlight_operator OPERATORS[] = {
    {.name = "tests::echo", .call = echo},
    {.name = "tests::shift",
     .open = open_shift,
     .close = close_shift,
     .input_count = 1,
     .output_count = 1},
    {0},
};

/* The kernel of `scaled` in models.py. Like any, it takes the core's word for every size. */

static int32_t scale_rows(rl_context *context) {
  enum { WIDTH = 4 };
  const int64_t count = context->sizes[0] * WIDTH, bytes = count * (int64_t)sizeof(float);
  if (context->blocks->capacity < bytes && context->reserve(context, 0, bytes))
    return RL_OUT_OF_MEMORY;
  const float *const x = memcpy(context->blocks->data, context->inputs[0], (size_t)bytes);
  const float *const factors = context->parameters[0];
  for (int64_t n = 0; n < count; n++) ((float *)context->outputs[0])[n] = x[n] * factors[n % WIDTH];
  return RL_OK;
}

static const rushlight_registry REGISTRY = {
    (const rushlight_kernel[]){{"toy@1/forward#0", PLAINEST_LEVEL, scale_rows}, {0}},
    (const int64_t *const[]){SCALED_INTERFACE},
};

static rushlight_options options_of_app(heap *own) {
  static const rushlight_registry *const registries[] = {&REGISTRY, NULL};
  rushlight_options options = RUSHLIGHT_OPTIONS;
  options.threads = 1;
  options.registries = registries;
  options.operators = OPERATORS;
  options.allocate = allocate;
  options.release = release;
  options.context = own;
  return options;
}
