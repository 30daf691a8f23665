/* One vector for each text. The file's `finish` pools the states of its tokens. */

static void refuse_query(const text_reader *own) {
  if (has_query(own))
    refuse_option(own->owner,
                  "This model embeds each text alone, and scores no pair. Give the query as one of "
                  "the inputs, and compare the embeddings.");
}

/* A copy, which outlasts the next run. */
static rushlight_tensor states_of(text_batch *own) {
  const rushlight_tensor states = batch_output(own, "last_hidden_state", 0);
  if (states.rank < 2) refuse_method(&own->part, NULL);
  return copy_tensor(&own->part, &states);
}

/* For each row that has no result yet. A model may merge tokens as it goes, and one that pools for
 * itself gives one vector for a text, which stands for one token. */
static void embed_batch(text_batch *own, const rushlight_tensor *states) {
  if (!states->data) return;
  const int64_t as_one_token[] = {states->shape[0], 1, states->shape[1]};
  rushlight_tensor inputs[2] = {*states};
  if (states->rank == 2)
    inputs[0] = (rushlight_tensor){states->data, as_one_token, 3, states->dtype};
  if (inputs[0].shape[1] == own->shape[1]) {
    inputs[1] = padded_tokens(own, TOKEN_MASK, RUSHLIGHT_INT64);
  } else {
    inputs[1] = new_tensor(&own->part, RUSHLIGHT_INT64, inputs[0].shape, 2);
    for (int64_t n = count_elements(&inputs[1]); n--;) set_element(&inputs[1], n, 1);
  }
  const rushlight_tensor pooled = run_for_tensor(&own->part, "finish", inputs, 2);
  for (int64_t n = 0; n < own->count; n++) {
    const rushlight_tensor row = row_of(&own->part, &pooled, n);
    if (!own->rows[n]->result.count) put_copy(&own->rows[n]->result, NULL, &row);
  }
}

static void embed_texts(prediction *own) {
  text_reader reader = open_reader(own);
  refuse_query(&reader);
  add_each_input(&reader, NULL);
  EACH_BATCH(batch, &reader) {
    const rushlight_tensor states = states_of(&batch);
    embed_batch(&batch, &states);
  }
  put_results(&reader);
}
