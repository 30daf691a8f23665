/* What only Python asks: to check a task, to time a model, and to save its own outputs. */

/* For each input, its ids and its types. */
static void tokenize_texts(prediction *own) {
  text_reader reader = open_reader(own);
  add_each_input(&reader, NULL);
  for (int64_t n = 0; n < reader.rows.count; n++) {
    const text_layout *const tokens = &reader.rows.at[n].tokens;
    const int64_t shape[] = {tokens->count, 2};
    put_copy(&own->results, NULL, &(rushlight_tensor){tokens->at, shape, 2, RUSHLIGHT_INT32});
  }
}

/* The arguments of `forward`, for all the inputs as one batch. */
static void batch_texts(prediction *own) {
  text_reader reader = open_reader(own);
  add_each_input(&reader, NULL);
  text_batch all = before_rows(&reader);
  if (!(all.count = all.later)) return;
  all.shape[0] = rl_max(all.count, axis_range(own->owner, reader.forward, 0).low);
  for (int64_t n = 0; n < all.count; n++)
    all.shape[1] = rl_max(all.shape[1], padded_length(&reader, all.rows[n]));
  rushlight_tensor arguments[TOKEN_INPUTS] = {0};
  make_arguments(&all, arguments);
  for (int32_t n = 0; n < reader.forward->input_count && is_well(own->owner); n++)
    put_copy(&own->results, NULL, &arguments[n]);
  end_part(&all.part);
}

/* For each input, its mask, and then its row of each output, or null for one that has no rows. */
static void run_texts(prediction *own) {
  text_reader reader = open_reader(own);
  add_each_input(&reader, NULL);
  EACH_BATCH(batch, &reader) {
    const rushlight_tensor mask = padded_tokens(&batch, TOKEN_MASK, RUSHLIGHT_INT64);
    for (int64_t n = 0; n < batch.count; n++) {
      values parts = {own->owner};
      for (int32_t k = -1; k < reader.forward->output_count; k++) {
        const rushlight_tensor *const rows = k < 0 ? &mask : &batch.outputs[k];
        if (rows->rank && rows->shape[0] == batch.shape[0])
          put_copy(&parts, NULL, (rushlight_tensor[]){row_of(own->owner, rows, n)});
        else
          put_none(&parts, NULL);
      }
      put_list(&batch.rows[n]->result, NULL, &parts);
    }
  }
  put_results(&reader);
}
