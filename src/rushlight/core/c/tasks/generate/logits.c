/* Calls of the methods that take tokens and give logits. */

/* How many tokens `decode` scores. 0 on failure. */
static int64_t vocabulary_of(const job *own) {
  const rushlight_method *const decode = find_method(own, "decode");
  const rushlight_port *const logits = decode && decode->output_count ? decode->outputs : NULL;
  const int64_t count = logits && logits->rank ? logits->shape[logits->rank - 1] : 0;
  return is_between(count, 1, INT32_MAX) ? count : refuse_method(own, "decode");
}

/* `numbers` are the ints that follow the tokens. It must give `logit_count` numbers, for `to`. */
static int run_on_tokens(const job *own, const char *method, const int32_t *tokens, int64_t count,
                         int64_t *numbers, int32_t number_count, float *to, int64_t logit_count) {
  job part = part_of(own);
  rushlight_tensor inputs[3] = {new_tensor(&part, RUSHLIGHT_INT64, &count, 1)};
  for (int64_t n = 0; inputs->data && n < count; n++) ((int64_t *)inputs->data)[n] = tokens[n];
  for (int32_t n = 0; n < number_count; n++) inputs[1 + n] = int_tensor(&numbers[n]);
  const rushlight_tensor *const logits = run_method(&part, method, inputs, 1 + number_count);
  if (logits && find_method(own, method)->output_count && count_elements(logits) == logit_count)
    copy_floats(to, logits, 0, logit_count);
  else
    refuse_method(own, method);
  end_part(&part);
  return is_well(own);
}
