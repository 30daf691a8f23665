/* A libFuzzer target for tokenizers. An input is a `trial`, and then the tables. */

size_t LLVMFuzzerMutate(uint8_t *data, size_t bytes, size_t room);

typedef struct trial {
  uint8_t bytes, repeats, plain_start, plain_stop;
  uint16_t ids[6];
  char text[240];
} trial;

typedef struct found_token {
  int32_t id, word, start, stop, start_if_first;
} found_token;

static int64_t read_tables(void *context, const char *name, void *buffer) {
  const rl_span *const tables = context;
  if (strcmp(name, "tokenizer.tables") != 0) return -1;
  if (buffer) memcpy(buffer, tables->data, (size_t)tables->bytes);
  return tables->bytes;
}

static int32_t never_stop(void *context) {
  (void)context;
  return 0;
}

static int has_failed(rl_job *job) {
  const char *message;
  const rushlight_status status = rl_take_failure(job, &message);
  if (status) read_text(message);
  return status != RUSHLIGHT_OK;
}

static void try_text(rl_job *job, const trial *given, rl_span text) {
  const int64_t plain[] = {given->plain_start, given->plain_stop};
  const rl_span rows = rl_encode_text(job, text, plain, 2);
  if (has_failed(job)) return;
  const found_token *const tokens = (const found_token *)rows.data;
  const int64_t count = rows.bytes / (int64_t)sizeof *tokens;
  int32_t *const ids = malloc((size_t)count * sizeof *ids + 1);
  for (int64_t n = 0; n < count; n++) {
    const found_token token = tokens[n];
    EXPECT(token.id >= 0 && (!n || token.word >= tokens[n - 1].word));
    EXPECT(0 <= token.start_if_first && token.start_if_first <= token.start &&
           token.start <= token.stop && token.stop <= text.bytes);
    ids[n] = token.id;
  }
  const rl_span decoded = rl_decode_tokens(job, ids, count, given->repeats % 2);
  if (!has_failed(job)) read_all(decoded.data, decoded.bytes);
  free(ids);
}

static void try_ids(rl_job *job, const trial *given) {
  int32_t ids[COUNT_OF(given->ids)];
  for (int32_t n = 0; n < COUNT_OF(ids); n++) {
    ids[n] = given->ids[n] - 1;
    const rl_span bytes = rl_token_bytes(job, ids[n]);
    if (!has_failed(job)) read_all(bytes.data, bytes.bytes);
    EXPECT(rl_token_named(job, rl_token_name(job, ids[n])) >= -1);
  }
  const rl_span text = rl_decode_tokens(job, ids, COUNT_OF(ids), 1);
  if (!has_failed(job)) try_text(job, given, text);
}

static void try_tables(rl_job *job, const trial *given) {
  enum { MOST_REPEATS = 8 };
  const size_t bytes = given->bytes % sizeof given->text, times = given->repeats % MOST_REPEATS + 1;
  char *const whole = malloc(bytes * times + 1), *const text = whole + 1;
  for (size_t n = 0; n < times; n++) memcpy(text + n * bytes, given->text, bytes);
  try_text(job, given, (rl_span){text, (int64_t)(bytes * times)});
  /* Joining mends what is not UTF-8, so that a mutated text still gets far. */
  const rl_span names[] = {{text, (int64_t)bytes}, {text, (int64_t)bytes / 4}};
  const rl_span joined = rl_join_names(job, names, COUNT_OF(names));
  if (!has_failed(job)) try_text(job, given, joined);
  try_ids(job, given);
  free(whole);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
  static const rl_services services = {read_tables, .must_stop = never_stop};
  trial given;
  if (bytes < sizeof given) return -1;
  memcpy(&given, data, sizeof given);
  rl_span tables = {(const char *)data + sizeof given, (int64_t)(bytes - sizeof given)};
  rl_session *const session = rl_open_session(NULL, &services);
  rl_job *const job = rl_begin_job(session, &tables);
  rl_text_layout(job, 1);
  if (!has_failed(job)) try_tables(job, &given);
  rl_end_job(job);
  rl_close_session(session);
  return 0;
}

/* Tables whose length changes are nearly always refused, so most changes are made in place. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t bytes, size_t room, unsigned seed) {
  enum { WINDOW = 8 };
  const unsigned way = seed % 16, place = seed / 16;
  if (!way || bytes < sizeof(trial) + WINDOW) return LLVMFuzzerMutate(data, bytes, room);
  if (way < 5)
    LLVMFuzzerMutate(data, sizeof(trial), sizeof(trial));
  else
    LLVMFuzzerMutate(data + place % (bytes - WINDOW + 1), WINDOW, WINDOW);
  return bytes;
}
