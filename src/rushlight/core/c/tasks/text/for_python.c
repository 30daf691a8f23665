/* tokenizer.h for Python, which holds the tables to the original through these. */

rl_span rl_encode_text(rl_job *own, rl_span text, const int64_t *plain_edges, int64_t edge_count) {
  byte_ranges plain = {own};
  text_tokens tokens = {own};
  for (int64_t n = 0; n + 1 < edge_count; n += 2) PUSH(&plain, plain_edges[n], plain_edges[n + 1]);
  encode_text(tokenizer_of(own), text, &plain, &tokens);
  return (rl_span){(const char *)tokens.at, tokens.count * (int64_t)sizeof *tokens.at};
}

rl_span rl_text_layout(rl_job *own, int32_t is_pair) {
  const tokenizer *const found = tokenizer_of(own);
  if (!found) return (rl_span){0};
  const text_layout *const layout = layout_of(found, is_pair != 0);
  return (rl_span){(const char *)layout->at, layout->count * (int64_t)sizeof *layout->at};
}

rl_span rl_decode_tokens(rl_job *own, const int32_t *ids, int64_t count, int32_t shows_special) {
  string text = {own};
  decode_tokens(tokenizer_of(own), ids, count, shows_special, &text);
  return span_in(&text);
}

rl_span rl_join_names(rl_job *own, const rl_span *names, int64_t count) {
  string text = {own};
  join_names(tokenizer_of(own), names, count, &text);
  return span_in(&text);
}

rl_span rl_token_bytes(rl_job *own, int32_t id) {
  string text = {own};
  add_token_bytes(tokenizer_of(own), id, &text);
  return span_in(&text);
}

rl_span rl_token_name(rl_job *own, int32_t id) {
  string text = {own};
  add_token_name(tokenizer_of(own), id, &text);
  return span_in(&text);
}

int32_t rl_token_named(rl_job *own, rl_span name) {
  return token_named(own, tokenizer_of(own), name);
}
