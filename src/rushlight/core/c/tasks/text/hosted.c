/* tokenizer.h, answered by the host. See tasks/binding/hosted.py. */

struct tokenizer {
  int cleans_spaces;
  text_layout layouts[2];
};

static int has_tokenizer(const job *own) { return has_asset(own, "tokenizer.json"); }

static void *make_tokenizer(job *own) {
  if (!allows(own, NO_TEXT)) return NULL;
  if (!has_tokenizer(own))
    refuse_input(own,
                 "This file has no tokenizer, so it takes token ids and no text. Save a "
                 "tokenizer beside the model, and compile it again.");
  if (!has_host(own))
    refuse_input(own,
                 "This file's tokenizer has no tables, so it takes text only from Python. "
                 "Compile the model again.");
  const value *const about = ask_host(own, "describe_tokenizer", &(values){own});
  tokenizer *const made = NEW(own, tokenizer, 1);
  if (!made) return NULL;
  made->cleans_spaces = (int)field(about, "cleans_spaces")->integer;
  for (int is_pair = 0; is_pair < 2; is_pair++) {
    text_layout *const layout = &made->layouts[is_pair];
    layout->owner = own;
    EACH_ITEM (part, field(about, is_pair ? "pair" : "single"))
      PUSH(layout, (int32_t)part->items[0].integer, (int32_t)part->items[1].integer);
  }
  return made;
}

static const tokenizer *tokenizer_of(const job *own) { return keep(own, make_tokenizer); }
static int cleans_spaces(const tokenizer *own) { return own->cleans_spaces; }
static const text_layout *layout_of(const tokenizer *own, int is_pair) {
  return &own->layouts[is_pair];
}

static int encode_text(const tokenizer *own, rl_span text, const byte_ranges *plain,
                       text_tokens *to) {
  (void)own;
  job part = part_of(to->owner);
  values arguments = {&part}, edges = {&part};
  require_utf8(&part, text, "The text");
  put_text(&arguments, NULL, text);
  for (int64_t n = 0; plain && n < plain->count; n++) {
    put_integer(&edges, NULL, plain->at[n].start);
    put_integer(&edges, NULL, plain->at[n].stop);
  }
  put_list(&arguments, NULL, &edges);
  const value *const rows = ask_host(&part, "encode", &arguments);
  if (rows->kind == RUSHLIGHT_TENSOR) EXTEND(to, rows->tensor.data, rows->tensor.shape[0]);
  end_part(&part);
  return is_well(&part);
}

static int add_answer(const char *question, const int32_t *ids, int64_t count, int truth,
                      string *to) {
  job part = part_of(to->owner);
  values arguments = {&part};
  put_ids(&arguments, NULL, ids, count);
  put_truth(&arguments, NULL, truth);
  add_span(to, text_of(ask_host(&part, question, &arguments)));
  end_part(&part);
  return is_well(&part);
}

static int decode_tokens(const tokenizer *own, const int32_t *ids, int64_t count, int shows_special,
                         string *to) {
  (void)own;
  return add_answer("decode", ids, count, shows_special, to);
}

static int add_token_bytes(const tokenizer *own, int32_t id, string *to) {
  (void)own;
  return add_answer("token_bytes", &id, 1, 0, to);
}

static int add_token_name(const tokenizer *own, int32_t id, string *to) {
  (void)own;
  return add_answer("token_name", &id, 1, 0, to);
}

static int32_t token_named(const job *asker, const tokenizer *own, rl_span name) {
  (void)own;
  job part = part_of(asker);
  values arguments = {&part};
  put_text(&arguments, NULL, name);
  const value *const id = ask_host(&part, "token_named", &arguments);
  end_part(&part);
  return id->kind == RUSHLIGHT_INTEGER ? (int32_t)id->integer : ABSENT;
}
