/* Holds each load and store of a step to that step's own buffers.
 *
 * The address sanitizer's instrumentation calls these functions, in place of its own runtime. */

#define UNCHECKED __attribute__((no_sanitize("kernel-address"), noinline))

__attribute__((visibility("hidden"))) extern const char __ehdr_start[], _end[];

static struct {
  uintptr_t start, bytes;
} allowed[1024];
static int allowed_count, always_allowed;
static uintptr_t stack_top;
static void *escape[5];

static UNCHECKED void allow(const void *start, int64_t bytes) {
  allowed[allowed_count].start = (uintptr_t)start;
  allowed[allowed_count++].bytes = bytes < 0 ? 0 : bytes;
}

/* The library's own constants, and the tables through which the host gives it memory. */
static UNCHECKED void begin_call(rl_context *context, void *frame, int parameters, int inputs, int outputs,
                                 int sizes, int blocks) {
  stack_top = (uintptr_t)frame;
  context->pool = 0;
  allowed_count = 0;
  allow(__ehdr_start, _end - __ehdr_start);
  allow(context, sizeof *context);
  allow(context->parameters, parameters * sizeof(void *));
  allow(context->inputs, inputs * sizeof(void *));
  allow(context->outputs, outputs * sizeof(void *));
  allow(context->sizes, sizes * sizeof(int64_t));
  allow(context->blocks, blocks * sizeof(rl_block));
  always_allowed = allowed_count;
}

static UNCHECKED void begin_step(void) { allowed_count = always_allowed; }

/* NaN in every float type, so that reading what was never written shows in the result. */
static UNCHECKED void poison(void *start, int64_t bytes) {
  for (int64_t n = 0; n < bytes; n++) ((volatile uint8_t *)start)[n] = 0xff;
}

static UNCHECKED void check(uintptr_t place, uintptr_t bytes) {
  if (!bytes || (place >= (uintptr_t)__builtin_frame_address(0) && place + bytes <= stack_top)) return;
  for (int n = allowed_count; n--;)
    if (bytes <= allowed[n].bytes && place - allowed[n].start <= allowed[n].bytes - bytes) return;
  __builtin_longjmp(escape, 1);
}

#define SIZED(bytes)                                                                   \
  UNCHECKED void __asan_load##bytes##_noabort(uintptr_t place) { check(place, bytes); } \
  UNCHECKED void __asan_store##bytes##_noabort(uintptr_t place) { check(place, bytes); }
SIZED(1) SIZED(2) SIZED(4) SIZED(8) SIZED(16)

UNCHECKED void __asan_loadN_noabort(uintptr_t place, uintptr_t bytes) { check(place, bytes); }
UNCHECKED void __asan_storeN_noabort(uintptr_t place, uintptr_t bytes) { check(place, bytes); }
UNCHECKED void __asan_handle_no_return(void) {}

UNCHECKED void *__asan_memmove(void *to, const void *from, uintptr_t bytes) {
  check((uintptr_t)from, bytes), check((uintptr_t)to, bytes);
  return __builtin_memmove(to, from, bytes);
}

UNCHECKED void *__asan_memcpy(void *to, const void *from, uintptr_t bytes) { return __asan_memmove(to, from, bytes); }

UNCHECKED void *__asan_memset(void *to, int byte, uintptr_t bytes) {
  check((uintptr_t)to, bytes);
  return __builtin_memset(to, byte, bytes);
}
