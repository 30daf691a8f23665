/* The values of formulas. They share their parts, and each part is worked out once. */

enum { IS_UNKNOWN = 1, HAS_MANY_UNKNOWNS = 2, DIVIDES_BY_ZERO = 4, IS_TOO_LARGE = 8 };

typedef struct evaluation {
  int64_t value;
  int32_t flaws;
  const rl_term *unknown; /* a symbol that it lacks */
} evaluation;

typedef struct cell {
  evaluation known;
  uint64_t era;
} cell;

/* A cell counts only if it was filled in the current era of its kind. */
typedef struct scope {
  cell *cells;
  uint64_t era_of_symbols, era_of_formulas;
  int64_t allowance; /* of work, so that no file can make this take long */
} scope;

static const int64_t MOST_FORMULA_WORK = 1 << 26;

static void open_scope(scope *names) { names->era_of_symbols = ++names->era_of_formulas; }

static void set_symbol(scope *names, const rl_term *symbol, int64_t value) {
  names->cells[symbol->cell] = (cell){{.value = value}, names->era_of_symbols};
  names->era_of_formulas++;
}

static void unset_symbol(scope *names, const rl_term *symbol) {
  names->cells[symbol->cell].era = 0;
  names->era_of_formulas++;
}

static void set_symbols(scope *names, const rl_signature *signature, const int64_t *values) {
  open_scope(names);
  EACH (symbol, signature->symbols) set_symbol(names, symbol->name, *values++);
}

/* Python's meaning. It gives the flaws of the result. */
static int32_t calculate(int32_t operation, int64_t a, int64_t b, int64_t *result) {
  switch (operation) {
    case RL_SIZE_ADD: return __builtin_add_overflow(a, b, result) ? IS_TOO_LARGE : 0;
    case RL_SIZE_MUL: return __builtin_mul_overflow(a, b, result) ? IS_TOO_LARGE : 0;
    case RL_SIZE_FLOORDIV:
      *result = rl_floor_divide(a, b);
      return !b ? DIVIDES_BY_ZERO : a == INT64_MIN && b == -1 ? IS_TOO_LARGE : 0;
    case RL_SIZE_MOD:
      *result = b ? a - rl_floor_divide(a, b) * b : 0;
      return b ? 0 : DIVIDES_BY_ZERO;
    case RL_SIZE_MIN: *result = rl_min(a, b); return 0;
    case RL_SIZE_MAX: *result = rl_max(a, b); return 0;
    case RL_SIZE_EQ: *result = a == b; return 0;
    case RL_SIZE_NE: *result = a != b; return 0;
    case RL_SIZE_LT: *result = a < b; return 0;
    case RL_SIZE_LE: *result = a <= b; return 0;
    case RL_SIZE_AND: *result = a & b; return 0;
    default: *result = a | b; return 0;
  }
}

static evaluation evaluate(scope *names, const rl_term *size) {
  if (size->kind == RL_TERM_SIGNED) return (evaluation){.value = size->value};
  if (size->kind == RL_TERM_UNSIGNED) return (evaluation){.flaws = IS_TOO_LARGE};
  cell *const own = &names->cells[size->cell];
  if (size->kind == RL_TERM_TEXT)
    return own->era == names->era_of_symbols ? own->known : (evaluation){0, IS_UNKNOWN, size};
  if (own->era == names->era_of_formulas) return own->known;
  if ((names->allowance -= size->count) < 0) return (evaluation){.flaws = IS_TOO_LARGE};
  evaluation total = evaluate(names, size->parts[1]);
  for (int32_t n = 2; n < size->count; n++) {
    const evaluation next = evaluate(names, size->parts[n]);
    if (!total.unknown) total.unknown = next.unknown;
    if (next.unknown && next.unknown != total.unknown) total.flaws |= HAS_MANY_UNKNOWNS;
    total.flaws |= next.flaws | calculate(size->operation, total.value, next.value, &total.value);
  }
  *own = (cell){total, names->era_of_formulas};
  return total;
}

/* It is -1 if the shape is absurd. Even an empty tensor's strides must not overflow. */
static int64_t bytes_of(const int64_t *shape, int32_t rank, int32_t dtype) {
  int64_t bytes = size_of(dtype);
  int is_empty = 0;
  for (int32_t axis = 0; axis < rank; axis++) {
    if (shape[axis] < 0) return -1;
    is_empty |= shape[axis] == 0;
    bytes = times(bytes, rl_max(shape[axis], 1));
  }
  return is_empty && bytes > 0 ? 0 : bytes;
}

static int64_t bytes_in(const rushlight_tensor *tensor) {
  return bytes_of(tensor->shape, tensor->rank, tensor->dtype);
}

/* Fills in `shape`, with -1 for a size that has no value, and gives the bytes. */
static int64_t measure(scope *names, const rl_spec *spec, int64_t *shape) {
  for (int32_t axis = 0; axis < spec->shape.count; axis++) {
    const evaluation size = evaluate(names, spec->shape.at[axis]);
    shape[axis] = size.flaws ? -1 : size.value;
  }
  return bytes_of(shape, spec->shape.count, spec->dtype);
}

/* The dimension that lies at this depth in memory. */
static int64_t axis_at(const rl_spec *spec, int32_t depth) {
  return spec && spec->order.count ? spec->order.at[depth] : depth;
}
