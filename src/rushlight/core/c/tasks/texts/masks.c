/* The likeliest tokens for each mask in a text. The file's `head` scores the vocabulary. */

typedef struct guessing {
  text_reader reader;
  int32_t mask_id, pad_id;
  int64_t most;
  token_ids targets; /* in order, or none if any token will do */
} guessing;

static int32_t token_for(const text_reader *own, const value *word) {
  const int32_t named = token_named(own->owner, own->tokenizer, text_of(word));
  if (named != ABSENT) return named;
  const token_run tokens = encode_texts(own->owner, (rl_span[]){text_of(word)}, 1).runs[0];
  if (!tokens.count)
    return refuse_option(own->owner, "The target '%.80s' has no tokens. Give a word.", word->text);
  string name = {own->owner};
  if (tokens.count > 1 && add_token_name(own->tokenizer, tokens.at->id, &name))
    warn(own->owner,
         "The target '%s' is not one token of this model's, so only its first, '%s', is scored.",
         word->text, span_in(&name).data);
  return tokens.at->id;
}

static int is_lower_id(const void *context, const void *a, const void *b) {
  (void)context;
  return *(const int32_t *)a < *(const int32_t *)b;
}

static token_ids read_targets(const text_reader *own) {
  const fields *const options = &own->call->options;
  const value words = read_texts(options, "targets");
  token_ids all = {own->owner}, distinct = {own->owner};
  if (has_field(options, "targets") && !words.count)
    refuse_field(options, "targets", "one or more words");
  EACH_ITEM (word, &words)
    if (is_well(own->owner)) PUSH(&all, token_for(own, word));
  SORT(own->owner, all.at, all.count, is_lower_id, NULL);
  for (int64_t n = 0; n < all.count; n++)
    if (!n || all.at[n] != all.at[n - 1]) PUSH(&distinct, all.at[n]);
  return distinct;
}

static void put_spelled(const guessing *own, values *to, const char *name, const token_ids *ids,
                        int shows_special) {
  string text = {ids->owner};
  decode_tokens(own->reader.tokenizer, ids->at, ids->count, shows_special ? 1 : HIDES_SPECIAL,
                &text);
  if (cleans_spaces(own->reader.tokenizer)) drop_loose_spaces(&text, 0);
  put_text(to, name, span_in(&text));
}

/* Puts the list of guesses for the mask at this place. Any others show in the sequence. */
static void put_guesses(const guessing *own, values *to, const text_row *row, int32_t place,
                        const rushlight_tensor *logits, int has_others) {
  job part = part_of(to->owner), each = part_of(to->owner);
  reals scores = reals_of(&part, logits);
  softmax(scores.at, scores.count);
  for (int64_t n = 0; n < own->targets.count; n++) {
    if (!is_below(own->targets.at[n], scores.count))
      refuse_option(&part, "The model has no score for one of the `targets`. Give other words.");
    if (is_well(&part)) scores.at[n] = scores.at[own->targets.at[n]];
  }
  if (own->targets.count) scores.count = own->targets.count;
  const places best = best_first(&part, &scores, own->most);
  values list = {to->owner};
  for (int64_t n = 0; n < best.count && may_go_on(&part); n++, end_part(&each)) {
    int32_t token = own->targets.count ? own->targets.at[best.at[n]] : best.at[n];
    token_ids filled = {&each};
    for (int64_t k = 0; k < row->tokens.count; k++) {
      const int32_t id = k == place ? token : row->tokens.at[k].id;
      if (id != own->pad_id) PUSH(&filled, id);
    }
    values guess = {to->owner};
    put_real(&guess, "score", scores.at[best.at[n]]);
    put_integer(&guess, "token", token);
    put_spelled(own, &guess, "token_str", &(token_ids){&each, &token, 1}, 1);
    put_spelled(own, &guess, "sequence", &filled, has_others);
    put_map(&list, NULL, &guess);
  }
  put_list(to, NULL, &list);
  end_part(&part);
}

/* Gives 0 if the row has no mask. With several, its result is a list for each. */
static int fill_row(const guessing *own, text_batch *batch, const rushlight_tensor *output,
                    int64_t n) {
  job *const part = &batch->part;
  text_row *const row = batch->rows[n];
  places masks = {part};
  for (int32_t place = 0; place < row->tokens.count; place++)
    if (row->tokens.at[place].id == own->mask_id) PUSH(&masks, place);
  if (!masks.count) return 0;
  const rushlight_tensor states = without_padding(batch, output, n);
  string chosen = {part};
  for (int64_t k = 0; k < masks.count; k++) {
    const rushlight_tensor state = row_of(part, &states, masks.at[k]);
    EXTEND(&chosen, state.data, count_bytes(&state));
  }
  if (states.rank != 2) return refuse_method(part, NULL);
  const int64_t shape[] = {masks.count, states.shape[1]};
  const rushlight_tensor logits =
      run_for_tensor(part, "head", &(rushlight_tensor){chosen.at, shape, 2, states.dtype}, 1);
  values lists = {own->reader.owner};
  for (int64_t k = 0; k < masks.count; k++) {
    const rushlight_tensor scores = row_of(part, &logits, k);
    put_guesses(own, masks.count > 1 ? &lists : &row->result, row, masks.at[k], &scores,
                masks.count > 1);
  }
  if (masks.count > 1) put_list(&row->result, NULL, &lists);
  return 1;
}

static void fill_masks(prediction *call) {
  guessing own = {open_reader(call)};
  refuse_query(&own.reader);
  own.mask_id = read_token(&call->settings, "mask_id");
  own.pad_id = read_token(&call->settings, "pad_id");
  own.most = read_count(&call->options, "top_k", 1, 1, INT64_MAX);
  own.targets = read_targets(&own.reader);
  const int embeds_the_rest = read_truth(&call->settings, "embeds_the_rest", 0);
  EACH_INPUT(input, call) {
    const encoding whole = encode_input(&own.reader, input);
    int has_mask = 0;
    for (int64_t n = 0; n < whole.runs[0].count; n++)
      has_mask |= whole.runs[0].at[n].id == own.mask_id;
    add_fitted(&own.reader, whole, has_mask ? "Shorten it round its mask." : NULL);
    string mask = {&call->scratch};
    if (!has_mask && !embeds_the_rest && add_token_name(own.reader.tokenizer, own.mask_id, &mask))
      refuse_input(call->owner, "The text has no %s. Put one where a word is to be guessed.",
                   span_in(&mask).data);
  }
  EACH_BATCH(batch, &own.reader) {
    const rushlight_tensor states = states_of(&batch);
    int64_t filled = 0;
    for (int64_t n = 0; n < batch.count; n++) filled += fill_row(&own, &batch, &states, n);
    if (filled < batch.count) embed_batch(&batch, &states);
  }
  put_results(&own.reader);
}
