/* The outside of a file: its header, and the segments that follow the program. */

static int64_t header_field(const loading *load, size_t at, size_t bytes) {
  return (int64_t)little_endian(load->file->header + at, bytes);
}

static int has_mark(const source *own, const rl_mark *mark) {
  return !mark->bytes || (mark->at + mark->bytes <= own->bytes &&
                          !memcmp(own->data + mark->at, mark->text, (size_t)mark->bytes));
}

/* What we have probably been given instead. The last row fits anything. */
static const char *identify(const source *own) {
  if (!own->bytes) return RL_IF_EMPTY;
  const rl_stranger *kind = RL_STRANGERS;
  while (!has_mark(own, &kind->marks[0]) || !has_mark(own, &kind->marks[1])) kind++;
  return kind->advice;
}

static int check_versions(loading *load, int is_intact) {
  const char *const doubt =
      is_intact ? "" : " Its header fails its checksum, so it may be damaged.";
  rl_program *const program = load->program;
  program->format_version = header_field(load, RL_HEADER_FORMAT_VERSION, 4);
  program->versions[RL_COUNTER_ATEN] = header_field(load, RL_HEADER_ATEN_OPERATOR_VERSION, 4);
  program->versions[RL_COUNTER_RUSHLIGHT] = header_field(load, RL_HEADER_OWN_OPERATOR_VERSION, 4);
  if (program->format_version > RL_FORMAT_VERSION)
    return too_new(load, "format", program->format_version, RL_FORMAT_VERSION, doubt);
  for (int counter = 0; counter < RL_COUNTER_KINDS; counter++)
    if (program->versions[counter] > RL_VERSIONS[counter])
      return too_new(load, counter == RL_COUNTER_ATEN ? "ATen operator" : "Rushlight operator",
                     program->versions[counter], RL_VERSIONS[counter], doubt);
  return 1;
}

static int read_header(loading *load) {
  rl_file *const file = load->file;
  const source *const own = &file->source;
  if (!own->bytes ||
      memcmp(own->data, RL_MAGIC, (size_t)rl_min(own->bytes, sizeof RL_MAGIC - 1)) != 0)
    return fail(&load->outcome, RUSHLIGHT_DAMAGED_WEIGHTS, "%s is not a .rush file: %s",
                load->label, identify(own));
  if (own->bytes < RL_HEADER_BYTES) return damaged(load, "it ends inside its header");
  memcpy(file->header, own->data, RL_HEADER_BYTES);
  const int is_intact = header_field(load, RL_HEADER_CHECKSUM, 4) ==
                        rl_checksum(file->header, RL_HEADER_CHECKSUM, NULL);
  if (is_intact && load->host.header &&
      memcmp(load->host.header, file->header, RL_HEADER_BYTES) != 0)
    return fail_plainly(&load->outcome, RUSHLIGHT_WRONG_WEIGHTS);
  if (!check_versions(load, is_intact)) return 0;
  if (!is_intact) return damaged(load, "its header fails its checksum");
  const uint64_t length = (uint64_t)header_field(load, RL_HEADER_FILE_LENGTH, 8);
  return length == (uint64_t)own->bytes ||
         damaged(load, "it is %s, with %jd bytes of %ju",
                 (uint64_t)own->bytes < length ? "truncated" : "too long", own->bytes, length);
}

/* What is copied is copied first, so that no writer can change it once it has been checked. */
static rl_span checked_span(loading *load, int64_t start, int64_t bytes, uint32_t checksum,
                            int is_copied, const char *what) {
  const source *const own = &load->file->source;
  if (start > own->bytes || !is_between(bytes, 0, own->bytes - start)) {
    damaged(load, "%s lies past the end", what);
    return (rl_span){0};
  }
  const char *const data = is_copied ? copy_of(load, own->data + start, bytes) : own->data + start;
  if (data && rl_checksum(data, (size_t)bytes, load->pool) != checksum)
    damaged(load, "%s fails its checksum", what);
  return is_well(load) ? (rl_span){data, bytes} : (rl_span){0};
}

static int read_encoded_program(loading *load) {
  const int64_t bytes = header_field(load, RL_HEADER_PROGRAM_LENGTH, 8);
  const uint32_t checksum = (uint32_t)header_field(load, RL_HEADER_PROGRAM_CHECKSUM, 4);
  load->file->encoded = checked_span(load, RL_HEADER_BYTES, bytes, checksum, 1, "its program");
  load->encoded = load->file->encoded;
  load->allowance = RL_MOST_REPEATS * load->file->encoded.bytes;
  return load->file->encoded.bytes < INT32_MAX / RL_MOST_REPEATS ? is_well(load)
                                                                 : undecodable(load);
}

static int is_zero(const char *data, int64_t bytes) {
  return !bytes || (!data[0] && !memcmp(data, data + 1, (size_t)bytes - 1));
}

/* With the padding, they account for the whole file. */
static int read_segments(loading *load, table root) {
  const source *const own = &load->file->source;
  const vector tables = vector_of(load, root, RL_PROGRAM_SEGMENTS, 4);
  int64_t position = RL_HEADER_BYTES + load->file->encoded.bytes;
  const int64_t base = (position + RL_PAGE_BYTES - 1) / RL_PAGE_BYTES * RL_PAGE_BYTES;
  NEW_LIST(load, load->program->segments, tables.count);
  for (int64_t index = 0; index < tables.count && is_well(load); index++) {
    rl_segment *const segment = &load->program->segments.at[index];
    const table entry = table_in(load, tables, index);
    const int64_t offset = field_or(load, entry, RL_SEGMENT_OFFSET, 8, 0);
    phrase what = {0};
    append(&what, "segment %jd", index);
    segment->kind = (int32_t)field_or(load, entry, RL_SEGMENT_KIND, 2, 0);
    segment->version = (int32_t)field_or(load, entry, RL_SEGMENT_VERSION, 2, 0);
    segment->checksum = (uint32_t)uint_of(load, entry, RL_SEGMENT_CHECKSUM);
    if (!is_between(offset, 0, RL_MOST_BYTES) || base + offset < position || offset % RL_PAGE_BYTES)
      return damaged(load, "%s is out of place", what.text);
    segment->start = base + offset;
    segment->contents =
        checked_span(load, segment->start, field_or(load, entry, RL_SEGMENT_LENGTH, 8, 0),
                     segment->checksum, segment->kind == RL_HOLDS_LIBRARY, what.text);
    if (is_well(load) && !is_zero(own->data + position, segment->start - position))
      return damaged(load, "the padding before %s is not zero", what.text);
    position = segment->start + segment->contents.bytes;
  }
  return position == own->bytes ? is_well(load)
                                : damaged(load, "it ends with bytes that belong to no segment");
}

static const rl_segment *segment_at(loading *load, int64_t index, int32_t kind) {
  const rl_program *const program = load->program;
  if (!is_below(index, program->segments.count) || program->segments.at[index].kind != kind)
    damaged(load, "segment %jd is missing or of the wrong kind", index);
  else if (program->segments.at[index].version > RL_LAST_SEGMENT_VERSION)
    too_new(load, "segment", program->segments.at[index].version, RL_LAST_SEGMENT_VERSION, "");
  return is_well(load) ? &program->segments.at[index] : NULL;
}
