/* An allocator for NumPy, which counts a call's arrays against a budget, and zeroes them.
 *
 * runtime/metering.py lays out the same structs. Both sides hold Python's lock to use a meter. */

#include <stdlib.h>
#include <string.h>

/* It serves one call after another. An array that outlasts its own call no longer counts. */
typedef struct rl_meter {
  rl_budget *budget; /* null between calls */
  int64_t call, taken;
  int64_t refused; /* the total that the last refusal would have made */
} rl_meter;

typedef struct label {
  _Alignas(16) int64_t call;
  int64_t bytes;
} label;

RL_HOST_API void *rl_meter_malloc(rl_meter *meter, size_t size) {
  rl_budget *const budget = meter->budget;
  const int64_t bytes = size < INT64_MAX / 2 ? (int64_t)size : INT64_MAX / 2;
  if (budget && !rl_budget_take(budget, bytes)) {
    meter->refused = __atomic_load_n(&budget->used, __ATOMIC_RELAXED) + bytes;
    return NULL;
  }
  label *const made = calloc(1, sizeof(label) + (size_t)bytes);
  if (!made && budget) rl_budget_take(budget, -bytes);
  if (!made) return NULL;
  *made = (label){budget ? meter->call : -1, bytes};
  if (budget) meter->taken += bytes;
  return made + 1;
}

RL_HOST_API void *rl_meter_calloc(rl_meter *meter, size_t count, size_t size) {
  size_t bytes;
  return __builtin_mul_overflow(count, size, &bytes) ? NULL : rl_meter_malloc(meter, bytes);
}

RL_HOST_API void rl_meter_free(rl_meter *meter, void *memory, size_t size) {
  (void)size; /* NumPy's is only a guess */
  if (!memory) return;
  label *const own = (label *)memory - 1;
  if (meter->budget && own->call == meter->call) {
    rl_budget_take(meter->budget, -own->bytes);
    meter->taken -= own->bytes;
  }
  free(own);
}

RL_HOST_API void *rl_meter_realloc(rl_meter *meter, void *memory, size_t size) {
  void *const moved = rl_meter_malloc(meter, size);
  if (!moved || !memory) return moved;
  const size_t before = (size_t)((label *)memory)[-1].bytes;
  memcpy(moved, memory, before < size ? before : size);
  rl_meter_free(meter, memory, before);
  return moved;
}
