/* The fuzzer's inputs. Each is a head, a program and the start of each segment, from which this
 * makes a file with the right padding, lengths and checksums. seeds.py writes the same form. */

enum { KEPT_BYTES = 8192, MOST_SEGMENTS = 8, MOST_SEGMENT_BYTES = 1 << 20 };

typedef struct head {
  uint32_t program_bytes;
  uint32_t choices; /* seeds all that is done with the file */
  uint8_t format_version, aten_version, own_version;
  uint8_t repeats; /* whether a segment goes on with its start again, or with zeros */
  uint32_t damage; /* 0, or what is done to the file once it is sound */
} head;

typedef struct span {
  uint8_t *data;
  int64_t bytes;
} span;

/* Just enough of FlatBuffers. A position of 0 stands for what is absent or out of range. */

static int64_t get(span own, int64_t at, int32_t bytes) {
  uint64_t number = 0;
  if (at > 0 && at <= own.bytes - bytes) memcpy(&number, own.data + at, (size_t)bytes);
  return (int64_t)number;
}

static void put(span own, int64_t at, int32_t bytes, int64_t number) {
  if (at > 0 && at <= own.bytes - bytes) memcpy(own.data + at, &number, (size_t)bytes);
}

static int64_t root_of(span program) {
  uint32_t at = 0;
  if (program.bytes >= (int64_t)sizeof at) memcpy(&at, program.data, sizeof at);
  return at;
}

static int64_t follow(span program, int64_t at) { return at ? at + get(program, at, 4) : 0; }

static int64_t field_at(span program, int64_t table, int32_t field) {
  const int64_t fields = table - (int32_t)get(program, table, 4), entry = 4 + 2 * field;
  const int64_t offset = entry < get(program, fields, 2) ? get(program, fields + entry, 2) : 0;
  return offset ? table + offset : 0;
}

static int64_t vector_at(span program, int64_t table, int32_t field) {
  return follow(program, field_at(program, table, field));
}

static int64_t length_of(span program, int64_t vector) {
  return rl_min(get(program, vector, 4), program.bytes);
}

static int64_t item_at(span program, int64_t vector, int64_t index, int32_t bytes) {
  return index < length_of(program, vector) ? vector + 4 + index * bytes : 0;
}

/* Says whether there is a whole head, and gives the program. */
static int split(span input, head *first, span *program) {
  const int64_t rest = input.bytes - (int64_t)sizeof *first;
  if (rest < 0) return 0;
  memcpy(first, input.data, sizeof *first);
  *program = (span){input.data + sizeof *first, rl_min(first->program_bytes, rest)};
  return 1;
}

static int64_t next_page(int64_t position) { return position + (-position & (RL_PAGE_BYTES - 1)); }

static int64_t segment_at(span program, int64_t index) {
  const int64_t all = vector_at(program, root_of(program), RL_PROGRAM_SEGMENTS);
  return index < MOST_SEGMENTS ? follow(program, item_at(program, all, index, 4)) : 0;
}

static int64_t segment_bytes(span program, int64_t segment) {
  return get(program, field_at(program, segment, RL_SEGMENT_LENGTH), 8) & (MOST_SEGMENT_BYTES - 1);
}

static void fill_segment(span to, span *stored, int repeats) {
  const int64_t kept = rl_min(rl_min(to.bytes, KEPT_BYTES), stored->bytes);
  for (int64_t at = 0; kept && at < (repeats ? to.bytes : kept); at += kept)
    memcpy(to.data + at, stored->data, (size_t)rl_min(kept, to.bytes - at));
  *stored = (span){stored->data + kept, stored->bytes - kept};
}

static int64_t checksum_of(span own) { return rl_checksum(own.data, (size_t)own.bytes, NULL); }

static void write_header(span file, head first, span program) {
  memcpy(file.data, RL_MAGIC, sizeof RL_MAGIC - 1);
  put(file, RL_HEADER_FORMAT_VERSION, 4, first.format_version);
  put(file, RL_HEADER_ATEN_OPERATOR_VERSION, 4, first.aten_version);
  put(file, RL_HEADER_OWN_OPERATOR_VERSION, 4, first.own_version);
  put(file, RL_HEADER_PROGRAM_CHECKSUM, 4, checksum_of(program));
  put(file, RL_HEADER_PROGRAM_LENGTH, 8, program.bytes);
  put(file, RL_HEADER_FILE_LENGTH, 8, file.bytes);
  put(file, RL_HEADER_CHECKSUM, 4, checksum_of((span){file.data, RL_HEADER_CHECKSUM}));
}

/* Changes a byte, which may be the header's with its checksum made good, or cuts the file short. */
static void damage(span *file, uint32_t how) {
  const int64_t at = (how >> 10) % (how & 1 ? RL_HEADER_BYTES : file->bytes);
  file->data[at] ^= (uint8_t)(how >> 2);
  if (how % 4 == 1)
    put(*file, RL_HEADER_CHECKSUM, 4, checksum_of((span){file->data, RL_HEADER_CHECKSUM}));
  if (how % 4 == 2) file->bytes = at;
}

/* The caller frees the file. */
static span make_file(span input, head first, span given) {
  const int64_t base = next_page(RL_HEADER_BYTES + given.bytes);
  int64_t end = RL_HEADER_BYTES + given.bytes;
  for (int64_t n = 0; segment_at(given, n); n++)
    end = next_page(end) + segment_bytes(given, segment_at(given, n));
  span file = {memset(aligned_memory((size_t)end), 0, (size_t)end), end};
  const span program = {memcpy(file.data + RL_HEADER_BYTES, given.data, (size_t)given.bytes),
                        given.bytes};
  span stored = {given.data + given.bytes, input.bytes - (int64_t)sizeof first - given.bytes};
  for (int64_t n = 0, start = base, segment; (segment = segment_at(given, n)); n++) {
    const span contents = {file.data + start, segment_bytes(given, segment)};
    fill_segment(contents, &stored, first.repeats & 1);
    put(program, field_at(given, segment, RL_SEGMENT_OFFSET), 8, start - base);
    put(program, field_at(given, segment, RL_SEGMENT_CHECKSUM), 4, checksum_of(contents));
    start = next_page(start + contents.bytes);
  }
  write_header(file, first, program);
  if (first.damage) damage(&file, first.damage);
  return file;
}

/* Chance, from a seed. */

typedef struct dice {
  uint64_t state;
} dice;

static int64_t below(dice *own, int64_t count) {
  own->state += RL_HASH_STEP;
  const uint64_t mixed = (own->state ^ own->state >> 31) * RL_HASH_STEP;
  return count > 0 ? (int64_t)((mixed >> 24) % (uint64_t)count) : 0;
}

static int one_in(dice *own, int64_t count) { return below(own, count) == 0; }

/* A number that is likely to be a boundary, where this one was sound. */
static int64_t near(dice *own, int64_t sound) {
  static const int32_t powers[] = {8, 15, 16, 20, 24, 31, 32, 46, 48, 62, 63};
  const uint64_t x = (uint64_t)sound, power = (uint64_t)1 << powers[below(own, COUNT_OF(powers))];
  const uint64_t edge = (one_in(own, 3) ? -power : power) - (uint64_t)below(own, 2);
  const uint64_t small = (uint64_t)below(own, 70);
  const uint64_t all[] = {0,  0,      1,      2,     UINT64_MAX, x - 1, x + 1, x / 2,   x * 2,
                          -x, x + 16, x * 17, small, small,      edge,  edge,  x + edge};
  return (int64_t)all[below(own, COUNT_OF(all))];
}
