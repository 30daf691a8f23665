/* Which of the caller's own labels fit a photograph. */

/* As Python's `format` has it: one "{}" or any number of "{0}", and doubled braces for themselves.
 */
static void add_hypothesis(string *to, const value *pattern, rl_span label) {
  int64_t plain = 0, numbered = 0, strays = 0;
  for (rl_span rest = text_of(pattern); rest.bytes;) {
    const int is_plain = starts_with(rest, span_of("{}"));
    const int is_numbered = starts_with(rest, span_of("{0}"));
    const int is_brace = *rest.data == '{' || *rest.data == '}';
    const int is_doubled = is_brace && rest.bytes > 1 && rest.data[1] == *rest.data;
    const int64_t length = is_numbered ? 3 : is_plain || is_doubled ? 2 : 1;
    add_span(to, is_plain || is_numbered ? label : (rl_span){rest.data, 1});
    plain += is_plain, numbered += is_numbered, strays += is_brace && length == 1;
    rest = (rl_span){rest.data + length, rest.bytes - length};
  }
  if (strays || plain != !numbered)
    refuse_option(to->owner, "`hypothesis_template` needs one {} for the label, unlike %s.",
                  spell_value(pattern).text);
}

static token_ids tokens_of_hypothesis(job *own, rl_span text) {
  token_ids ids = {own};
  text_tokens found = {own};
  const tokenizer *const reader = tokenizer_of(own);
  if (!reader || !encode_text(reader, text, NULL, &found)) return ids;
  const text_layout *const layout = layout_of(reader, 0);
  for (const layout_part *part = layout->at; part < layout->at + layout->count; part++) {
    if (part->id != FIRST_TEXT) PUSH(&ids, part->id);
    for (int64_t n = 0; part->id == FIRST_TEXT && n < found.count; n++) PUSH(&ids, found.at[n].id);
  }
  return ids;
}

/* A batch of one vector, or null. A model with a `pad_id` was trained on texts of one length. */
static const rushlight_tensor *embed_label(prediction *own, const value *label) {
  job *const scratch = &own->scratch;
  const int64_t most = read_count(&own->settings, "most_tokens", 0, 1, INT32_MAX);
  const int64_t pad = read_count(&own->settings, "pad_id", ABSENT, 0, INT32_MAX);
  string text = {scratch};
  add_hypothesis(&text, field(own->options.map, "hypothesis_template"), text_of(label));
  const token_ids ids = tokens_of_hypothesis(scratch, span_in(&text));
  if (ids.count > most) {
    int shown = (int)rl_min(text.count, 40);
    while (shown && is_within_character(text.at[shown])) shown--;
    refuse_option(scratch, "\"%.*s\" has %jd tokens, and this model reads %jd. Shorten the label.",
                  shown, text.at, ids.count, most);
  }
  const int64_t shape[] = {1, pad == ABSENT ? ids.count : most};
  const rushlight_tensor inputs[] = {new_tensor(scratch, RUSHLIGHT_INT64, shape, 2),
                                     new_tensor(scratch, RUSHLIGHT_INT64, shape, 2)};
  for (int64_t n = 0; n < shape[1] && is_well(scratch); n++) {
    set_element(&inputs[0], n, n < ids.count ? ids.at[n] : pad);
    set_element(&inputs[1], n, n < ids.count);
  }
  return finish_sight(&(sight){scratch}, "embed_text", inputs, 2, 1);
}

/* The last call's, since the same labels most likely come with the next photograph too. */
typedef struct embedded_labels {
  memo memo;
  rl_span options; /* as JSON */
  rushlight_tensor rows;
} embedded_labels;

/* Null on failure. */
static embedded_labels *embed_labels(prediction *own, const value *labels) {
  job part = part_of(own->owner);
  const int64_t bytes = (int64_t)rushlight_write_json(own->options.map, NULL, 0);
  char *const json = NEW(&part, char, bytes + 1);
  if (json) rushlight_write_json(own->options.map, json, (size_t)bytes + 1);
  embedded_labels *const last = (embedded_labels *)take_memo(own->owner->session);
  if (json && last && are_equal(last->options, (rl_span){json, bytes})) {
    end_part(&part);
    return last;
  }
  forget_memo(own->owner->session, (memo *)last);

  rushlight_tensor rows = {0};
  for (int32_t n = 0; n < labels->count; n++, end_part(&own->scratch)) {
    const rushlight_tensor *const row = embed_label(own, &labels->items[n]);
    if (!row) break;
    const int64_t width = count_elements(row);
    if (!n) rows = new_tensor(&part, RUSHLIGHT_FLOAT32, (int64_t[]){labels->count, width}, 2);
    if (!rows.data || (width != rows.shape[1] && !refuse_method(&part, "embed_text"))) break;
    copy_floats((float *)rows.data + n * width, row, 0, width);
  }
  embedded_labels *const made = NEW(&part, embedded_labels, 1);
  if (made) *made = (embedded_labels){{part.memory}, {json, bytes}, rows};
  if (!made) end_part(&part);
  return made;
}

static void classify_by_labels(prediction *own) {
  const value labels = read_texts(&own->options, "candidate_labels");
  if (!labels.count || field(own->options.map, "candidate_labels")->kind != RUSHLIGHT_LIST)
    refuse_field(&own->options, "candidate_labels", "a list of texts");
  embedded_labels *const texts = embed_labels(own, &labels);
  /* A label that cannot be read would spoil every photograph alike. */
  outcome *const result = own->owner->outcome;
  if (result->status == RUSHLIGHT_BAD_INPUT) result->status = RUSHLIGHT_BAD_ARGUMENT;
  if (!texts) return;
  EACH_INPUT(input, own) {
    const sight seen = look_at(own, input);
    const rushlight_tensor inputs[] = {pick(&seen, "image_embeds", 0), texts->rows};
    const rushlight_tensor *const finished = finish_sight(&seen, "finish", inputs, 2, 1);
    if (!finished) break;
    const reals scores = reals_of(seen.scratch, finished);
    put_ranked(&own->results, &labels, &scores, INT64_MAX);
  }
  leave_memo(own->owner->session, &texts->memo);
}
