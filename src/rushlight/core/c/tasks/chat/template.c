/* template.h, answered by the host. */

static int has_chat(const job *own) {
  return has_asset(own, "chat.json") || has_asset(own, NO_CHAT.asset) ||
         has_asset(own, NO_TEXT.asset);
}

static int render_chat(job *own, const value *messages, string *text, byte_ranges *plain) {
  (void)plain;
  if (!allows(own, NO_CHAT) || !allows(own, NO_TEXT)) return 0;
  if (!has_host(own))
    return refuse_input(own,
                        "This file's chat template has no table, so it takes messages only "
                        "from Python. Compile the model again.");
  values arguments = {own};
  put_value(&arguments, NULL, messages);
  return add_span(text, text_of(ask_host(own, "render", &arguments)));
}
