/* tokenizer.h, by the file's tables if it has them, and otherwise by the host. */

struct tokenizer {
  int is_hosted;
  token_tables tables; /* if it is hosted, only what `describe_by_host` gives */
};

static int has_tokenizer(const job *own) {
  return has_asset(own, RL_TOKENIZER_TABLES) || has_asset(own, "tokenizer.json");
}

static void *make_tokenizer(job *own) {
  if (allows(own, NO_TEXT) && !has_tokenizer(own))
    refuse_input(own,
                 "This file has no tokenizer, so it takes token ids and no text. Save a "
                 "tokenizer beside the model, and compile it again.");
  tokenizer *const made = NEW(own, tokenizer, 1);
  if (!made) return NULL;
  job part = part_of(own);
  const rl_span stored = read_asset(&part, RL_TOKENIZER_TABLES);
  made->is_hosted = !stored.data;
  if (!made->is_hosted)
    read_token_tables(own, stored, &made->tables);
  else if (has_host(own))
    describe_by_host(own, &made->tables);
  else if (allows(own, NO_TABLES))
    refuse_input(own,
                 "This file's tokenizer has no tables, so it takes text only from Python. "
                 "Add them with `rushlight upgrade`.");
  end_part(&part);
  return made;
}

static const tokenizer *tokenizer_of(const job *own) { return keep(own, make_tokenizer); }

static int cleans_spaces(const tokenizer *own) {
  return (own->tables.settings & RL_SETTING_CLEANS_SPACES) != 0;
}

static const text_layout *layout_of(const tokenizer *own, int is_pair) {
  return &own->tables.layouts[is_pair];
}

static int encode_text(const tokenizer *own, rl_span text, const byte_ranges *plain,
                       text_tokens *to) {
  if (!require_utf8(to->owner, text, "The text")) return 0;
  return own->is_hosted ? encode_by_host(text, plain, to)
                        : encode_by_tables(&own->tables, text, plain, to);
}

static int is_shown(const token_tables *tables, int32_t id, int shows_special) {
  const uint32_t most = shows_special ? RL_SHOWING_ON_REQUEST : RL_SHOWING_ALWAYS;
  return is_below(id, tables->showings.count) && tables->showings.at[id] <= most;
}

static int decode_tokens(const tokenizer *own, const int32_t *ids, int64_t count, int shows_special,
                         string *to) {
  if (!is_well(to->owner)) return 0;
  const token_tables *const tables = &own->tables;
  const int shows = shows_special ? shows_special != HIDES_SPECIAL
                                  : (tables->settings & RL_SETTING_SHOWS_SPECIAL) != 0;
  if (own->is_hosted) return decode_by_host(ids, count, shows, to);
  job part = part_of(to->owner);
  rl_span *const names = NEW(&part, rl_span, count);
  int64_t shown = 0;
  for (int64_t n = 0; names && n < count; n++)
    if (is_shown(tables, ids[n], shows)) names[shown++] = string_at(tables, (uint32_t)ids[n]);
  decode_by_tables(tables, names, shown, 0, to);
  end_part(&part);
  return is_well(&part);
}

static int join_names(const tokenizer *own, const rl_span *names, int64_t count, string *to) {
  if (!is_well(to->owner)) return 0;
  if (!own->is_hosted) return decode_by_tables(&own->tables, names, count, 0, to);
  return add_span(to, text_of(ask_host_of_names(to->owner, "join", names, count)));
}

static int32_t token_count(const tokenizer *own) { return (int32_t)own->tables.showings.count; }

static int add_token_bytes(const tokenizer *own, int32_t id, string *to) {
  if (!is_well(to->owner)) return 0;
  if (own->is_hosted) return add_host_text("token_bytes", id, to);
  if (!is_shown(&own->tables, id, 0)) return 1;
  const rl_span name = string_at(&own->tables, (uint32_t)id);
  return decode_by_tables(&own->tables, &name, 1, 1, to);
}

static int add_token_name(const tokenizer *own, int32_t id, string *to) {
  if (!is_well(to->owner)) return 0;
  if (own->is_hosted) return add_host_text("token_name", id, to);
  if (is_shown(&own->tables, id, 1)) add_mended(to, string_at(&own->tables, (uint32_t)id));
  return is_well(to->owner);
}

static int32_t token_named(const job *asker, const tokenizer *own, rl_span name) {
  if (!is_well(asker)) return ABSENT;
  if (own->is_hosted) {
    const value *const id = ask_host_of_names(asker, "token_named", &name, 1);
    return id->kind == RUSHLIGHT_INTEGER ? (int32_t)id->integer : ABSENT;
  }
  const token_tables *const tables = &own->tables;
  const int32_t id = look_up(tables, &tables->named, name);
  if (id != ABSENT || tables->settings & RL_SETTING_RENUMBERS) return id;
  return look_up(tables, &tables->model.vocabulary, name);
}
