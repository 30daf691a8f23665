/* FlatBuffers. Every read goes through `number_at`, and gives 0 once the load has failed. */

typedef struct table {
  int64_t at; /* 0 if it is absent */
} table;

typedef struct vector {
  int64_t at, count;
} vector;

static int undecodable(loading *load) { return damaged(load, "its program cannot be decoded"); }

static uint64_t little_endian(const void *data, size_t bytes) {
  uint64_t number = 0;
  memcpy(&number, data, bytes);
  return number;
}
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "weights are used as they are stored");

static int64_t number_at(loading *load, int64_t at, int32_t bytes) {
  if (!is_well(load) || !is_between(at, 0, load->encoded.bytes - bytes)) return undecodable(load);
  return (int64_t)little_endian(load->encoded.data + at, (size_t)bytes);
}

static int64_t follow(loading *load, int64_t at) { return at + number_at(load, at, 4); }

/* Where it lies, or 0 if it is absent. */
static int64_t field_at(loading *load, table own, int32_t field) {
  if (!own.at) return undecodable(load);
  const int64_t fields = own.at - (int32_t)number_at(load, own.at, 4), entry = 4 + 2 * field;
  const int64_t offset =
      entry < number_at(load, fields, 2) ? number_at(load, fields + entry, 2) : 0;
  return offset ? own.at + offset : 0;
}

static int64_t field_or(loading *load, table own, int32_t field, int32_t bytes, int64_t otherwise) {
  const int64_t at = field_at(load, own, field);
  return at ? number_at(load, at, bytes) : otherwise;
}

static int64_t uint_of(loading *load, table own, int32_t field) {
  return field_or(load, own, field, 4, 0);
}

static int32_t byte_of(loading *load, table own, int32_t field) {
  return (int32_t)field_or(load, own, field, 1, 0);
}

static table table_of(loading *load, table own, int32_t field) {
  const int64_t at = field_at(load, own, field);
  return (table){at ? follow(load, at) : 0};
}

static vector vector_of(loading *load, table own, int32_t field, int32_t item_bytes) {
  const int64_t at = table_of(load, own, field).at, count = at ? number_at(load, at, 4) : 0;
  if (at + 4 + count * item_bytes > load->encoded.bytes)
    damaged(load, "a vector is longer than the program");
  return spend(load, count * item_bytes) ? (vector){at + 4, count} : (vector){0};
}

static int64_t uint_in(loading *load, vector own, int64_t index) {
  return number_at(load, own.at + 4 * index, 4);
}

static table table_in(loading *load, vector own, int64_t index) {
  return (table){follow(load, own.at + 4 * index)};
}

static rl_span bytes_of_field(loading *load, table own, int32_t field) {
  const vector bytes = vector_of(load, own, field, 1);
  return (rl_span){load->encoded.data + bytes.at, bytes.count};
}

/* Fills a list by calling read(load, table, &item) on each of a vector of tables. */
#define READ_TABLES(load, list, own, field, read)                                 \
  do {                                                                            \
    const vector tables = vector_of(load, own, field, 4);                         \
    NEW_LIST(load, list, tables.count);                                           \
    EACH (item, list) read(load, table_in(load, tables, item - (list).at), item); \
  } while (0)
