/* The labels of a text, or of a pair of texts, which is also how a reranker scores. */

/* The first three are the choices of `function_to_apply`. */
enum { BY_SOFTMAX, BY_SIGMOID, BY_LOGITS, BY_TANH };

static void score_labels(const reals *logits, int scoring) {
  if (scoring == BY_SOFTMAX) softmax(logits->at, logits->count);
  for (int64_t n = 0; n < logits->count; n++) {
    if (scoring == BY_SIGMOID) logits->at[n] = 1 / (1 + exp(-logits->at[n]));
    if (scoring == BY_TANH) logits->at[n] = tanh(logits->at[n]);
  }
}

/* sentence-transformers cuts a pair that is too long, and the pipeline refuses a text. */
static void classify_texts(prediction *own) {
  text_reader reader = open_reader(own);
  refuse_blank_query(&reader);
  const int64_t most = read_count(&own->options, "top_k", INT64_MAX, 1, INT64_MAX);
  int scoring = choice_option(own, "function_to_apply");
  if (scoring == ABSENT)
    scoring = read_choice(&own->settings, "scoring", BY_SOFTMAX, "softmax, sigmoid, raw, tanh");
  const int cuts = read_truth(&own->options, "truncation", reader.recipe.needs_pairs);
  add_each_input(&reader,
                 cuts ? NULL : "Shorten it, or have it cut with `truncation` (--truncation).");
  EACH_BATCH(batch, &reader) {
    const rushlight_tensor logits = batch_output(&batch, "logits", 0);
    for (int64_t n = 0; n < batch.count; n++) {
      const rushlight_tensor row = row_of(own->owner, &logits, n);
      const reals scores = reals_of(&batch.part, &row);
      if (row.rank != 1) refuse_method(own->owner, NULL);
      score_labels(&scores, scoring);
      put_ranked(&batch.rows[n]->result, field(own->settings.map, "labels"), &scores, most);
    }
  }
  put_results(&reader);
}
