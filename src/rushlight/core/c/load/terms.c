/* The pool that holds every literal, name and size of a file. */

/* Sets of kinds, for what a field may hold. */
enum {
  TEXTS = 1 << RL_TERM_TEXT,
  FLOATS = 1 << RL_TERM_FLOAT,
  TUPLES = 1 << RL_TERM_TUPLE,
  INTEGERS = 1 << RL_TERM_SIGNED | 1 << RL_TERM_UNSIGNED,
  SIZES = INTEGERS | TEXTS | 1 << RL_TERM_FORMULA,
  LITERALS = INTEGERS | TEXTS | FLOATS | TUPLES | 1 << RL_TERM_NOTHING | 1 << RL_TERM_BOOL |
      1 << RL_TERM_COMPLEX,
  CONSTANTS = LITERALS | 1 << RL_TERM_WEIGHT | 1 << RL_TERM_ROUTINE,
};

typedef struct term_pool {
  vector operands;
  rl_span text;
  char *next_text;
  rl_term **next_part;
  rl_term **buckets;
  uint64_t bucket_count, salt;
} term_pool;

static int is_among(const rl_term *term, int32_t kinds) { return kinds >> term->kind & 1; }

static const char *spell_kinds(int32_t kinds) {
  switch (kinds) {
    case TEXTS: return "text";
    case FLOATS: return "a float";
    case TUPLES: return "a tuple";
    case SIZES: return "a size";
    case LITERALS: return "a literal";
    default: return "a constant";
  }
}

static rl_term *term_at(loading *load, int64_t index, int32_t kinds) {
  const rl_terms terms = load->terms;
  if (!is_below(index, terms.count) || !is_among(terms.at[index], kinds))
    damaged(load, "term %jd is not %s", index, spell_kinds(kinds));
  if (!is_well(load)) return &load->no_term;
  rl_term *const term = terms.at[index];
  if (kinds == SIZES && !term->cell && !is_among(term, INTEGERS))
    term->cell = ++load->program->cell_count;
  return term;
}

static rl_term *term_of(loading *load, table own, int32_t field, int32_t kinds) {
  return term_at(load, uint_of(load, own, field), kinds);
}

/* A name that is given a cell, as a size is. */
static rl_term *symbol_at(loading *load, int64_t index) {
  term_at(load, index, TEXTS);
  return term_at(load, index, SIZES);
}

static rl_terms terms_of(loading *load, table own, int32_t field, int32_t kinds) {
  const vector indices = vector_of(load, own, field, 4);
  rl_terms terms;
  NEW_LIST(load, terms, indices.count);
  EACH (term, terms) *term = term_at(load, uint_in(load, indices, term - terms.at), kinds);
  return terms;
}

/* Surrogates are allowed, as Python's strings may hold them. */
static int is_utf8(const uint8_t *text, int64_t bytes) {
  static const uint32_t least_with_more[] = {0, 0x80, 0x800, 0x10000};
  for (const uint8_t *const end = text + bytes; text < end;) {
    uint32_t point = *text++;
    if (point < 0x80) continue;
    const int more = (point >= 0xc0) + (point >= 0xe0) + (point >= 0xf0);
    if (!more || point >= 0xf8 || more > end - text) return 0;
    point &= 0x3fu >> more;
    for (int n = 0; n < more; n++, text++) {
      if (*text >> 6 != 2) return 0;
      point = point << 6 | (*text & 0x3f);
    }
    if (point < least_with_more[more] || point > 0x10ffff) return 0;
  }
  return 1;
}

static int is_spelled(const rl_term *term, const char *text) {
  return (size_t)term->count == strlen(text) && !strcmp(term->text, text);
}

static int has_bytes(int64_t kind) { return kind == RL_TERM_TEXT || kind == RL_TERM_ROUTINE; }
static int has_parts(int64_t kind) { return kind >= RL_TERM_COMPLEX && kind != RL_TERM_ROUTINE; }

static void read_bytes(loading *load, term_pool *pool, rl_term *term) {
  if (!is_between(term->value, 0, pool->text.bytes - term->count)) {
    damaged(load, "a string lies outside the program's text");
    return;
  }
  term->text = memcpy(pool->next_text, pool->text.data + term->value, (size_t)term->count);
  pool->next_text += term->count + 1;
  if (term->kind == RL_TERM_TEXT && !is_utf8((const uint8_t *)term->text, term->count))
    undecodable(load);
}

static int32_t kinds_of_part(const rl_term *term, int32_t position) {
  if (term->kind == RL_TERM_FORMULA) return position ? SIZES : TEXTS;
  return term->kind == RL_TERM_TUPLE ? LITERALS : FLOATS;
}

static int is_of_known_form(rl_term *term) {
  if (term->kind != RL_TERM_FORMULA)
    return term->kind == RL_TERM_TUPLE || (term->kind == RL_TERM_COMPLEX && term->count == 2);
  for (; term->count > 1 && term->operation < RL_SIZE_OPERATION_COUNT; term->operation++)
    if (is_spelled(term->parts[0], RL_SIZE_SIGNS[term->operation])) return 1;
  return 0;
}

static int read_parts(loading *load, term_pool *pool, rl_term *term) {
  const int32_t index = load->terms.count;
  const int64_t first = term->value;
  int64_t extent = 1;
  if (first < 0 || (term->count && first > pool->operands.count - term->count))
    return damaged(load, "term %d is made of terms that do not precede it", index);
  term->parts = pool->next_part;
  pool->next_part += term->count;
  for (int32_t n = 0; n < term->count && is_well(load); n++) {
    const int64_t part = uint_in(load, pool->operands, first + n);
    if (part >= index)
      return damaged(load, "term %d is made of terms that do not precede it", index);
    term->parts[n] = term_at(load, part, kinds_of_part(term, n));
    term->depth = (int32_t)rl_max(term->depth, term->parts[n]->depth);
    extent += term->parts[n]->extent;
  }
  if (!is_well(load)) return 0;
  if (++term->depth > RL_MOST_DEPTH || extent > RL_MOST_EXPANDED_TERMS)
    return damaged(load, "term %d is too deeply nested or too large", index);
  term->extent = (int32_t)extent;
  return is_of_known_form(term) ||
         damaged(load, "a term of kind %d is of no known form", term->kind);
}

static rl_span contents_of(const rl_term *term) {
  if (has_bytes(term->kind)) return (rl_span){term->text, term->count};
  if (has_parts(term->kind))
    return (rl_span){(const char *)term->parts, term->count * (int64_t)sizeof(rl_term *)};
  return (rl_span){(const char *)&term->value, sizeof term->value};
}

/* The salt keeps a file from choosing terms that collide. */
static rl_term *first_equal(term_pool *pool, rl_term *term) {
  const rl_span own = contents_of(term);
  uint64_t hash = pool->salt + (uint64_t)term->kind;
  for (int64_t at = 0; at < own.bytes; at += 8) {
    hash = (hash ^ little_endian(own.data + at, (size_t)rl_min(own.bytes - at, 8))) * RL_HASH_STEP;
    hash = (hash ^ hash >> 29) * (pool->salt | 1);
  }
  hash += (uint64_t)own.bytes * RL_HASH_STEP;
  for (uint64_t at = hash ^ hash >> 32;; at++) {
    rl_term **const bucket = &pool->buckets[at % pool->bucket_count];
    if (!*bucket) return *bucket = term;
    const rl_span other = contents_of(*bucket);
    if ((*bucket)->kind == term->kind && other.bytes == own.bytes &&
        !memcmp(other.data, own.data, (size_t)own.bytes))
      return *bucket;
  }
}

static rl_term record_at(loading *load, vector records, int64_t index) {
  const int64_t at = records.at + index * RL_TERM_BYTES;
  const int64_t kind = number_at(load, at + RL_TERM_KIND, 4);
  const int64_t count =
      has_bytes(kind) || has_parts(kind) ? number_at(load, at + RL_TERM_COUNT, 4) : 0;
  int64_t value = number_at(load, at + RL_TERM_VALUE, 8);
  if (kind > RL_TERM_ROUTINE) damaged(load, "a term of kind %jd is of no known form", kind);
  if (count > load->encoded.bytes) undecodable(load);
  if (kind == RL_TERM_NOTHING || kind == RL_TERM_BOOL) value = kind == RL_TERM_BOOL && value;
  const int is_small = kind == RL_TERM_UNSIGNED && value >= 0;
  return (rl_term){is_small ? RL_TERM_SIGNED : (int32_t)kind, (int32_t)count, {value}, .extent = 1};
}

/* `field` numbers the records, which the operands and the text follow. A name that is one of
 * `shared`'s symbols becomes that very term. */
static int read_terms(loading *load, table root, int32_t field, const rl_signature *shared) {
  term_pool *const pool = &(term_pool){0};
  const vector records = vector_of(load, root, field, RL_TERM_BYTES);
  rl_term *const terms = new_array(load, records.count, sizeof *terms);
  int64_t bytes = 0, parts = 0;
  for (int64_t index = 0; index < records.count && is_well(load); index++) {
    terms[index] = record_at(load, records, index);
    *(has_bytes(terms[index].kind) ? &bytes : &parts) += terms[index].count + 1;
  }
  spend(load, bytes + parts);
  pool->operands = vector_of(load, root, field + 1, 4);
  pool->text = bytes_of_field(load, root, field + 2);
  pool->next_text = new_array(load, bytes, 1);
  pool->next_part = new_array(load, parts, sizeof(rl_term *));
  load->terms = (rl_terms){new_array(load, records.count, sizeof(rl_term *))};
  pool->bucket_count = 2 * (uint64_t)(records.count + shared->symbols.count) + 1;
  pool->buckets = new_array(load, (int64_t)pool->bucket_count, sizeof(rl_term *));
  pool->salt = rl_entropy() * RL_HASH_STEP;
  if (!is_well(load)) return 0;
  EACH (symbol, shared->symbols) first_equal(pool, symbol->name);
  for (; load->terms.count < records.count && is_well(load); load->terms.count++) {
    rl_term *const term = &terms[load->terms.count];
    if (has_bytes(term->kind)) read_bytes(load, pool, term);
    if (has_parts(term->kind)) read_parts(load, pool, term);
    if (!is_well(load)) return 0;
    load->terms.at[load->terms.count] = first_equal(pool, term);
  }
  return is_well(load);
}
