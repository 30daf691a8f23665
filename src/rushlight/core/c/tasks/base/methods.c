/* A method's ports, as a task needs them. */

/* The model itself, or the encoder of one that has a decoder. Null on failure. */
static const rushlight_method *forward_of(const job *own) {
  const rushlight_method *method = find_method(own, NULL);
  if (!method) method = rushlight_method_at(own->session->model, 0);
  if (method && method->input_count) return method;
  refuse_method(own, NULL);
  return NULL;
}

/* The sizes that the first input may have on an axis. The least is at least 1. */
static rushlight_bounds axis_range(const job *own, const rushlight_method *method, int32_t axis) {
  const rushlight_bounds *const found =
      method ? rushlight_input_bounds(own->session->model, method->name, 0, axis) : NULL;
  if (found && found->high >= rl_max(found->low, 1))
    return (rushlight_bounds){NULL, rl_max(found->low, 1), found->high};
  refuse_method(own, method ? method->name : NULL);
  return (rushlight_bounds){NULL, 1, 1};
}

/* Its number among the outputs: by name if there is one and the method gives a dict, and otherwise
 * by position. ABSENT on failure. */
static int32_t find_output(const job *own, const rushlight_method *method, const char *name,
                           int32_t position) {
  if (!is_well(own)) return ABSENT;
  const int is_named = name && rl_gives_dict(own->session->model, method);
  phrase known = {0};
  for (int32_t n = 0; n < method->output_count; n++) {
    if (is_named ? strcmp(method->outputs[n].name, name) == 0 : n == position) return n;
    append(&known, "%s%s", n ? ", " : "", method->outputs[n].name);
  }
  is_named ? refuse_option(own, "The model gives no %s, only %s.", name, known.text)
           : refuse_method(own, method->name);
  return ABSENT;
}

/* A view with one axis fewer. Its data is null on failure. */
static rushlight_tensor row_of(const job *own, const rushlight_tensor *rows, int64_t n) {
  if (!is_well(own) || !rows->rank || !is_below(n, rows->shape[0])) {
    refuse_method(own, NULL);
    return (rushlight_tensor){0};
  }
  rushlight_tensor row = {NULL, rows->shape + 1, rows->rank - 1, rows->dtype};
  if (rows->data) row.data = (char *)rows->data + n * count_bytes(&row);
  return row;
}

/* For ids and masks, whose dtype is the port's to choose. */
static void set_element(const rushlight_tensor *own, int64_t n, int64_t number) {
  const size_t size = RL_SIZE_OF[own->dtype];
  const double real = (double)number;
  int64_t bits = own->dtype == RUSHLIGHT_BOOL ? number != 0 : number;
  if (is_float(own->dtype)) bits = bits_of_float((float)number);
  if (own->dtype == RUSHLIGHT_FLOAT16) bits = narrow_float((uint32_t)bits);
  const void *const from = own->dtype == RUSHLIGHT_FLOAT64 ? (const void *)&real : &bits;
  if (own->data && size <= sizeof bits) memcpy((char *)own->data + (size_t)n * size, from, size);
}

/* The method's first output, until the next run. It has no data and no axes on failure. */
static rushlight_tensor run_for_tensor(job *own, const char *name, const rushlight_tensor *inputs,
                                       int32_t input_count) {
  const rushlight_tensor *const outputs = run_method(own, name, inputs, input_count);
  if (outputs && find_method(own, name)->output_count) return outputs[0];
  refuse_method(own, name);
  return (rushlight_tensor){0};
}

/* Makes an output an item of a result. */
static void put_copy(values *to, const char *name, const rushlight_tensor *output) {
  const rushlight_tensor copy = copy_tensor(to->owner, output);
  put_tensor(to, name, &copy);
}
