/* The labels that best fit a recording. */

static void classify_sound(prediction *own) {
  const listening ears = read_listening(&own->settings);
  const value *const labels = read_list(&own->settings, "labels");
  const int64_t most = read_count(&own->options, "top_k", labels->count, 1, INT64_MAX);
  const rl_span function = choice_option(own, "function_to_apply") == ABSENT
                               ? read_text(&own->settings, "function")
                               : read_text(&own->options, "function_to_apply");
  EACH_INPUT(input, own) {
    job *const part = &own->scratch;
    const rushlight_tensor logits = logits_of(part, &ears, input, hear_whole(part, &ears, input));
    const rushlight_tensor *const outputs = run_method(part, "finish", &logits, 1);
    const int32_t place = find_output(part, find_method(part, "finish"), function.data, 0);
    if (place == ABSENT) return;
    const reals scores = reals_of(part, &outputs[place]);
    put_ranked(&own->results, labels, &scores, most);
  }
}
