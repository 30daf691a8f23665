/* template.h, answered by the file's table, or else by the host's Jinja. */

static int has_chat(const job *own) {
  return has_asset(own, "chat.json") || has_asset(own, NO_CHAT.asset) ||
         has_asset(own, NO_TEXT.asset);
}

static int refuse_chat(const job *own, const phrase *excuse) {
  return refuse_input(own, "%s, or generate from Python, which runs the template itself.",
                      excuse->text);
}

static int render_chat(job *own, const value *messages, string *text, byte_ranges *plain) {
  if (!allows(own, NO_CHAT) || !allows(own, NO_TEXT)) return 0;
  phrase excuse = {0};
  if (render_by_table(own, messages, text, plain, &excuse)) return 1;
  if (!has_host(own)) return refuse_chat(own, &excuse);
  values arguments = {own};
  put_value(&arguments, NULL, messages);
  const value *const answer = ask_host(own, "render", &arguments);
  const value *const ranges = field(answer, "plain");
  text->count = plain->count = 0;
  EACH_ITEM (range, ranges) PUSH(plain, range->items[0].integer, range->items[1].integer);
  return add_span(text, text_of(field(answer, "text")));
}

const rushlight_value *rl_render_by_table(rl_job *own, const rushlight_value *messages) {
  string text = {own};
  byte_ranges plain = {own};
  phrase excuse = {0};
  values edges = {own}, both = {own}, answer = {own};
  if (!render_by_table(own, messages, &text, &plain, &excuse)) refuse_chat(own, &excuse);
  for (int64_t n = 0; n < plain.count; n++) {
    put_integer(&edges, NULL, plain.at[n].start);
    put_integer(&edges, NULL, plain.at[n].stop);
  }
  put_text(&both, NULL, span_in(&text));
  put_list(&both, NULL, &edges);
  put_list(&answer, NULL, &both);
  return last_of(&answer);
}
