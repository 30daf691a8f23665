/* A job is one call of a task. Its first failure is kept, and from then on every allocation gives
 * null and every list stays as it is. Its memory is freed all at once. */

enum { ABSENT = -1 };

typedef rushlight_value value;
typedef struct rl_job job;

/* It grows in the memory of the job that it was made with: `token_ids ids = {own};`. */
/* NOLINTBEGIN(bugprone-macro-parentheses): it declares `at` */
#define LIST(type)       \
  struct {               \
    job *owner;          \
    type *at;            \
    int64_t count, room; \
  }
/* NOLINTEND(bugprone-macro-parentheses) */

typedef LIST(char) string;
typedef LIST(int32_t) token_ids;
typedef LIST(value) values;

struct rl_job {
  rl_session *session;
  void *context; /* for the session's services */
  const allocator *allocator;
  outcome *outcome;
  values *warnings;
  chain *memory;
  char *spare;
  int64_t spare_bytes;
};

static int is_well(const job *own) { return !own->outcome->status; }

/* Each gives 0. The caller's options are at fault, or one input, or the file. */
#define refuse_option(own, ...) fail((own)->outcome, RUSHLIGHT_BAD_ARGUMENT, __VA_ARGS__)
#define refuse_input(own, ...) fail((own)->outcome, RUSHLIGHT_BAD_INPUT, __VA_ARGS__)
SELDOM static int refuse_asset(const job *own, const char *name, const char *cause) {
  return fail(own->outcome, RUSHLIGHT_DAMAGED_WEIGHTS,
              "The file's %s is damaged (%s). Compile the model again.", name, cause);
}

/* Part of a job, whose memory `end_part` frees sooner. They fail together. */
static job part_of(const job *whole) {
  return (job){whole->session, whole->context, whole->allocator, whole->outcome, whole->warnings};
}

/* It may then be used again. */
static void end_part(job *part) {
  free_chain(part->memory, *part->allocator);
  *part = part_of(part);
}

/* Zeros, aligned for any number. */
static void *new_array(job *own, int64_t count, size_t size) {
  enum { UNIT = 16, BLOCK = GAP_BYTES ? 0 : 8192 }; /* a sanitiser must see each array's end */
  const int64_t exact = times(count, (int64_t)size), bytes = (exact + UNIT) / UNIT * UNIT;
  if (!is_well(own)) return NULL;
  if (exact < 0 || bytes > BLOCK / 4)
    return add_to_chain(&own->memory, own->allocator, exact, 1, own->outcome);
  if (bytes > own->spare_bytes) {
    own->spare = add_to_chain(&own->memory, own->allocator, BLOCK, 1, own->outcome);
    if (!(own->spare_bytes = own->spare ? BLOCK : 0)) return NULL;
  }
  own->spare_bytes -= bytes;
  return own->spare + own->spare_bytes;
}
#define NEW(own, type, count) ((type *)new_array(own, count, sizeof(type)))

/* A zero follows the copy. */
static void *copy_of(job *own, const void *data, int64_t bytes) {
  void *const copy = new_array(own, bytes < 0 ? bytes : bytes + 1, 1);
  return copy && bytes ? memcpy(copy, data, (size_t)bytes) : copy;
}

/* Lengthens a list, and gives the first of its new items, which are copies or else zeros. One
 * more zero item follows them, so that a string is also C's. */
static void *extend_list(void *any_list, size_t size, const void *items, int64_t count) {
  string *const list = any_list;
  if (!is_well(list->owner)) return NULL;
  if (!is_below(count, list->room - list->count)) {
    const int is_sane = is_between(count, 0, RL_MOST_BYTES);
    const int64_t room = is_sane ? rl_max(list->count + count + 1, 2 * list->room) : -1;
    char *const moved = new_array(list->owner, room, size);
    if (!moved) return NULL;
    if (list->count) memcpy(moved, list->at, (size_t)list->count * size);
    list->at = moved;
    list->room = room;
  }
  char *const first = list->at + (size_t)list->count * size;
  const size_t copied = items ? (size_t)count * size : 0;
  if (copied) memmove(first, items, copied);
  memset(first + copied, 0, (size_t)(count + 1) * size - copied);
  list->count += count;
  return first;
}

#define EXTEND(list, items, count) \
  ((__typeof__((list)->at))extend_list(list, sizeof *(list)->at, items, count))
/* Takes an initialiser: `PUSH(&ids, 7)`, `PUSH(&spans, text, 3)`. */
#define PUSH(list, ...) EXTEND(list, &((__typeof__(*(list)->at)){__VA_ARGS__}), 1)

/* Stable, and never worse than n log n, which qsort does not promise. `precedes` is strict. */
typedef int (*ordering)(const void *context, const void *a, const void *b);
static int sort_array(const job *own, void *array, int64_t count, size_t size, ordering precedes,
                      const void *context) {
  if (count < 2) return is_well(own);
  job part = part_of(own);
  char *from = array, *to = new_array(&part, count, size);
  for (int64_t run = 1; to && run < count; run *= 2) {
    char *next = to;
    for (int64_t start = 0; start < count; start += 2 * run) {
      const char *const middle = from + (size_t)rl_min(start + run, count) * size;
      const char *const end = from + (size_t)rl_min(start + 2 * run, count) * size;
      for (const char *a = from + (size_t)start * size, *b = middle; a < middle || b < end;) {
        const char **const taken = a == middle || (b < end && precedes(context, b, a)) ? &b : &a;
        memcpy(next, *taken, size);
        next += size;
        *taken += size;
      }
    }
    next = from;
    from = to;
    to = next;
  }
  if (from != array) memcpy(array, from, (size_t)count * size);
  end_part(&part);
  return is_well(own);
}
#define SORT(own, array, count, precedes, context) \
  sort_array(own, array, count, sizeof *(array), precedes, context)
