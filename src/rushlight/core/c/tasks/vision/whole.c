/* The tasks that answer for a photograph as a whole: its labels, its vector and its depth. */

static void classify_image(prediction *own) {
  const int64_t most = read_count(&own->options, "top_k", 1, 1, INT64_MAX);
  const value *const labels = read_list(&own->settings, "labels");
  EACH_INPUT(input, own) {
    const sight seen = look_at(own, input);
    const rushlight_tensor logits = pick(&seen, "logits", 0);
    const rushlight_tensor *const finished = finish_sight(&seen, "finish", &logits, 1, 1);
    if (!finished) return;
    const reals scores = reals_of(seen.scratch, finished);
    put_ranked(&own->results, labels, &scores, most);
  }
}

static void embed_image(prediction *own) {
  const int pools = read_truth(&own->options, "pool", 1);
  const int finishes = pools && read_truth(&own->settings, "has_pooling", 0);
  const rl_span pooled = read_text(&own->settings, "pooled");
  const int is_pooled = pools && !finishes && pooled.bytes;
  const char *const name = is_pooled ? pooled.data : read_text(&own->settings, "states").data;
  EACH_INPUT(input, own) {
    const sight seen = look_at(own, input);
    const rushlight_tensor picked = pick(&seen, name, is_pooled);
    const rushlight_tensor *const rows =
        finishes ? finish_sight(&seen, "finish", &picked, 1, 1) : &picked;
    if (!rows) return;
    rushlight_tensor row = row_of(seen.scratch, rows, 0);
    const int64_t length = count_elements(&row);
    if (is_pooled) row.shape = &length, row.rank = 1;
    put_copy(&own->results, NULL, &row);
  }
}

static void estimate_depth(prediction *own) {
  EACH_INPUT(input, own) {
    sight seen = look_at(own, input);
    const rushlight_tensor inputs[] = {pick(&seen, "predicted_depth", 0), int_tensor(&seen.height),
                                       int_tensor(&seen.width)};
    const rushlight_tensor *const maps = finish_sight(&seen, "finish", inputs, 3, 2);
    if (!maps) return;
    values result = {own->owner};
    put_copy(&result, "predicted_depth", &maps[0]);
    put_copy(&result, "depth", &maps[1]);
    put_map(&own->results, NULL, &result);
  }
}
