/* generating CASE FILE TEXT OPTIONS: generates through rushlight.h alone, and prints the text. */

static heap own_heap;
static rushlight_model *model;
static rushlight_request request = RUSHLIGHT_REQUEST;

typedef struct reply {
  rushlight_status status;
  char text[1024], conversation[4096];
  int64_t dropped;
} reply;

static reply generate(void) {
  rushlight_generation *own;
  reply made = {rushlight_generate(model, &request, &own)};
  EXPECT(!own == !!made.status);
  const char *text = "";
  size_t length = 0, bytes;
  while (!made.status && !(made.status = rushlight_next_piece(own, &text, &bytes)) && text) {
    EXPECT(bytes && !text[bytes] && length + bytes < sizeof made.text);
    memcpy(made.text + length, text, bytes);
    length += bytes;
  }
  if (!made.status) {
    const rushlight_report *const report = rushlight_report_of(own);
    EXPECT(report->finish_reason && report->text_bytes == length);
    EXPECT(!memcmp(report->text, made.text, length));
    read_all(report->tokens, report->token_count * 4);
    read_all(report->prompt_tokens, report->prompt_token_count * 4);
    made.dropped = report->dropped_messages;
  }
  if (!made.status && request.system && !(made.status = rushlight_conversation(own, &text)))
    EXPECT(snprintf(made.conversation, sizeof made.conversation, "%s", text) < 4096);
  EXPECT(!made.status || *rushlight_last_error(model));
  rushlight_end_generation(own);
  return made;
}

static reply fail_each_allocation(void) {
  for (int64_t n = 1;; n += 1 + n / 64) {
    own_heap.refused = own_heap.requests + n;
    const reply made = generate();
    if (own_heap.requests < own_heap.refused) return made;
    EXPECT(made.status == RUSHLIGHT_OUT_OF_MEMORY);
  }
}

static reply cancel_between_pieces(void) {
  rushlight_generation *own;
  const char *piece;
  EXPECT(!rushlight_generate(model, &request, &own) && !rushlight_next_piece(own, &piece, NULL));
  rushlight_cancel(model);
  const reply other = generate();
  EXPECT(rushlight_next_piece(own, &piece, NULL) == RUSHLIGHT_CANCELLED && !piece);
  do EXPECT(!rushlight_next_piece(own, &piece, NULL));
  while (piece);
  EXPECT(!strcmp(rushlight_report_of(own)->text, other.text));
  rushlight_end_generation(own);
  return other;
}

static reply chat_in_flat_memory(void) {
  reply last = {0};
  int64_t dropped = 0, early_peak = 0;
  for (int turn = 0; turn < 200; turn++) {
    const reply made = generate();
    EXPECT(!made.status && strstr(made.conversation, request.system));
    last = made;
    request.messages = last.conversation;
    dropped += last.dropped;
    if (turn < 50) early_peak = rl_max(early_peak, own_heap.bytes);
    EXPECT(own_heap.bytes <= early_peak + early_peak / 10);
  }
  request.messages = NULL;
  EXPECT(dropped > 350);
  return last;
}

int main(int count, char **words) {
  EXPECT(count == 5);
  rushlight_options options = options_of_app(&own_heap);
  options.allow_native = RUSHLIGHT_FORBID_NATIVE;
  options.threads = 1;
  EXPECT(!rushlight_create(words[2], &options, &model));
  request.text = words[3];
  request.options = words[4];
  request.system = strstr(words[4], "raw") ? NULL : "Obey.";
  const reply made = !strcmp(words[1], "faults")   ? fail_each_allocation()
                     : !strcmp(words[1], "cancel") ? cancel_between_pieces()
                     : !strcmp(words[1], "chat")   ? chat_in_flat_memory()
                                                   : generate();
  (void)fputs(made.status ? rushlight_last_error(model) : made.text, stdout);
  rushlight_destroy(model);
  EXPECT(!own_heap.blocks);
  return 0;
}
