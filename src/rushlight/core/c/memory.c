/* All of the core's memory comes from here, by way of the app's allocator and within its cap. */

typedef struct allocator {
  void *(*allocate)(void *context, size_t bytes, int32_t must_be_zero);
  void (*release)(void *context, void *memory);
  void (*relieve)(void *context);
  void *context;
  rl_budget *budget; /* null while nothing counts */
} allocator;

static int64_t used_of(const rl_budget *budget) {
  return __atomic_load_n(&budget->used, __ATOMIC_RELAXED);
}

static int lacks_room(const allocator *from, int64_t bytes) {
  return from->budget && bytes > from->budget->limit - used_of(from->budget);
}

SELDOM static int refuse_memory(const rl_budget *budget, int64_t bytes, outcome *result) {
  return fail(result, RUSHLIGHT_OUT_OF_MEMORY,
              "The model needs at least %s bytes of memory, and may take %s. Use smaller inputs, "
              "or load it with a larger max_memory (--max-memory).",
              with_commas(used_of(budget) + bytes).text, with_commas(budget->limit).text);
}

static int run_out_of_memory(outcome *result) {
  return fail(result, RUSHLIGHT_OUT_OF_MEMORY, "The model ran out of memory. Use smaller inputs.");
}

static void *ask_app(const allocator *from, size_t bytes, int must_be_zero, outcome *result) {
  void *const memory = from->allocate(from->context, bytes, must_be_zero);
  if ((uintptr_t)memory % RL_ALIGNMENT == 0) return memory;
  from->release(from->context, memory);
  fail(result, RUSHLIGHT_BAD_ARGUMENT, "`allocate` must give memory on a 64-byte boundary.");
  return NULL;
}

/* Against the cap, if there is one. */
static int count_memory(const allocator *from, int64_t bytes, outcome *result) {
  if (from->relieve && lacks_room(from, bytes)) from->relieve(from->context);
  return !from->budget || rl_budget_take(from->budget, bytes) ||
         refuse_memory(from->budget, bytes, result);
}

static void *take_memory(const allocator *from, int64_t bytes, int must_be_zero, outcome *result) {
  void *memory = NULL;
  if (is_between(bytes, 1, RL_MOST_BYTES) && (uint64_t)bytes < SIZE_MAX / 2) {
    if (!count_memory(from, bytes, result)) return NULL;
    memory = from->allocate ? ask_app(from, (size_t)bytes, must_be_zero, result)
                            : rl_system_allocate((size_t)bytes, must_be_zero);
    if (!memory && from->budget) rl_budget_take(from->budget, -bytes);
  }
  if (!memory) run_out_of_memory(result);
  return memory;
}

/* `counted` is what the budget was charged for it. */
static void give_back(const allocator *to, void *memory, int64_t counted) {
  if (!memory) return;
  if (to->budget) rl_budget_take(to->budget, -counted);
  to->allocate ? to->release(to->context, memory) : rl_system_release(memory);
}

/* Allocations that are all freed together. */
typedef struct chain {
  _Alignas(RL_ALIGNMENT) struct chain *next;
  int64_t counted;
} chain;

static void *add_to_chain(chain **first, const allocator *from, int64_t bytes, int must_be_zero,
                          outcome *result) {
  if (result->status) return NULL;
  const int64_t total = is_between(bytes, 0, RL_MOST_BYTES) ? bytes + (int64_t)sizeof(chain) : -1;
  chain *const link = take_memory(from, total, must_be_zero, result);
  if (!link) return NULL;
  *link = (chain){*first, from->budget ? total : 0};
  *first = link;
  return link + 1;
}

/* Both arguments may lie in the chain's oldest link. */
static void free_chain(chain *first, allocator to) {
  for (chain *next; first; first = next) {
    next = first->next;
    give_back(&to, first, first->counted);
  }
}
