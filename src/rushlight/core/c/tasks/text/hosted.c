/* For a file whose tokenizer has no tables, the host answers. See tasks/binding/hosted.py. */

static void describe_by_host(job *own, token_tables *to) {
  const value *const about = ask_host(own, "describe_tokenizer", &(values){own});
  for (int is_pair = 0; is_pair < 2; is_pair++) {
    to->layouts[is_pair].owner = own;
    EACH_ITEM (part, field(about, is_pair ? "pair" : "single"))
      PUSH(&to->layouts[is_pair], (int32_t)part->items[0].integer, (int32_t)part->items[1].integer);
  }
  to->settings = (uint32_t)field(about, "settings")->integer;
  to->showings.count = (uint32_t)field(about, "count")->integer;
}

static int encode_by_host(rl_span text, const byte_ranges *plain, text_tokens *to) {
  job part = part_of(to->owner);
  values arguments = {&part}, edges = {&part};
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

static int decode_by_host(const int32_t *ids, int64_t count, int shows_special, string *to) {
  job part = part_of(to->owner);
  values arguments = {&part};
  put_ids(&arguments, NULL, ids, count);
  put_truth(&arguments, NULL, shows_special);
  add_span(to, text_of(ask_host(&part, "decode", &arguments)));
  end_part(&part);
  return is_well(&part);
}

static int add_host_text(const char *question, int32_t id, string *to) {
  const values arguments = {to->owner, &(value){RUSHLIGHT_INTEGER, .integer = id}, 1};
  return add_span(to, text_of(ask_host(to->owner, question, &arguments)));
}

static const value *ask_host_of_names(const job *asker, const char *question, const rl_span *names,
                                      int64_t count) {
  job part = part_of(asker);
  values arguments = {&part};
  for (int64_t n = 0; n < count; n++) put_text(&arguments, NULL, names[n]);
  const value *const answer = ask_host(&part, question, &arguments);
  end_part(&part);
  return answer;
}
