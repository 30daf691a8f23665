/* Prints what a model takes and gives. */

enum { SHOWN_ELEMENTS = 6 };

static void print_range(const rushlight_bounds *bounds) {
  if (bounds->low > INT64_MIN) printf("%lld <= ", (long long)bounds->low);
  say(stdout, "%s", bounds->formula);
  if (bounds->high < INT64_MAX) printf(" <= %lld", (long long)bounds->high);
}

static void describe_input(const rushlight_method *method, int32_t index) {
  const rushlight_port *const port = &method->inputs[index];
  say(stdout, "  input %s: %s [", port->name, rushlight_dtype_name(port->dtype));
  for (int axis = 0; axis < port->rank; axis++) {
    const char *const size = rushlight_input_bounds(model, method->name, index, axis)->formula;
    say(stdout, "%s%s", axis ? ", " : "", size);
  }
  printf("]");
  for (int axis = -1; axis < port->rank; axis++) {
    const rushlight_bounds *const bounds = rushlight_input_bounds(model, method->name, index, axis);
    if (!bounds || (axis >= 0 && port->shape[axis] >= 0)) continue;
    printf(", ");
    print_range(bounds);
  }
  puts(port->is_mutated ? ", which it changes" : "");
}

static void print_shape(const int64_t *shape, int rank) {
  printf("[");
  for (int axis = 0; axis < rank; axis++) {
    if (axis) printf(", ");
    if (shape[axis] < 0) printf("?");
    if (shape[axis] >= 0) printf("%lld", (long long)shape[axis]);
  }
  printf("]");
}

static void print_output(const rushlight_port *port, const int64_t *shape) {
  say(stdout, "output %s: %s ", port->name, rushlight_dtype_name(port->dtype));
  print_shape(shape, port->rank);
}

static void describe_methods(void) {
  for (int32_t index = 0; index < rushlight_method_count(model); index++) {
    const rushlight_method *const method = rushlight_method_at(model, index);
    say(stdout, "\n%s runs %s\n", method->name, rushlight_backend(model, method->name));
    for (int32_t n = 0; n < method->input_count; n++) describe_input(method, n);
    for (int32_t n = 0; n < method->output_count; n++) {
      printf("  ");
      print_output(&method->outputs[n], method->outputs[n].shape);
      puts("");
    }
  }
}

static void show_output(const rushlight_port *port, const rushlight_tensor *tensor) {
  const element_type type = type_of(port);
  const size_t count = element_count(tensor);
  print_output(port, tensor->shape);
  for (size_t n = 0; n < count && n < SHOWN_ELEMENTS; n++) {
    printf(n ? " " : " = ");
    print_number(load_number((const char *)tensor->data + n * type.bytes, type, 0), type);
  }
  puts(count > SHOWN_ELEMENTS ? " ..." : "");
}
