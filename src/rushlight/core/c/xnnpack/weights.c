/* Copies a file's weights into the orders and types that XNNPACK takes. */

/* Where copies come from, and where they go until their chain is freed. */
typedef struct xnn_memory {
  const rl_file *file;
  outcome *outcome;
  chain **chain;
} xnn_memory;

/* XNNPACK may read a little beyond it. Null if the load or the run has failed. */
static void *padded_words(xnn_memory from, int64_t count) {
  const int64_t bytes = count * (int64_t)sizeof(float);
  char *const memory =
      add_to_chain(from.chain, &from.file->allocator, bytes + RL_OVER_READ_BYTES, 0, from.outcome);
  if (!memory) return NULL;
  rl_expect_use(memory, (size_t)bytes);
  memset(memory + bytes, 0, RL_OVER_READ_BYTES);
  return memory;
}

/* Takes a weight as (outputs, inputs, window), and gives words in that order or with inputs last.
 */
static uint32_t *unpack_weight(xnn_memory memory, const rl_weight *weight, int has_inputs_last) {
  const rushlight_tensor *const own = &weight->tensor;
  const int64_t count = bytes_in(own) / size_of(own->dtype);
  const int64_t outputs = own->rank < 2 ? 1 : own->shape[0], row = count / outputs;
  const int64_t inputs = own->rank < 2 ? count : own->shape[1], window = row / inputs;
  const int64_t from_step = weight->groups ? RL_PANEL : window;
  const int64_t to_step = has_inputs_last ? 1 : window;
  uint32_t *const words = padded_words(memory, count);
  for (int64_t output = 0; words && output < outputs; output++) {
    int64_t start = output * row;
    if (weight->groups) {
      const int64_t in_group = outputs / weight->groups, place = output % in_group;
      const int64_t panel = output / in_group * ((in_group - 1) / RL_PANEL + 1) + place / RL_PANEL;
      start = panel * RL_PANEL * row + place % RL_PANEL;
    }
    for (int64_t point = 0; point < window; point++) {
      int64_t from = start + (weight->groups ? point * inputs * RL_PANEL : point);
      uint32_t *to = words + output * row + (has_inputs_last ? point * inputs : point);
      const void *const data = own->data;
      if (own->dtype == RL_FLOAT16)
        for (int64_t left = inputs; left--; from += from_step, to += to_step)
          *to = widen_half(((const uint16_t *)data)[from]);
      else
        for (int64_t left = inputs; left--; from += from_step, to += to_step)
          *to = ((const uint32_t *)data)[from];
    }
  }
  forget_pages(&memory.file->source, weight->buffer.data, weight->buffer.bytes);
  return words;
}

static uint32_t *permute_words(xnn_memory memory, uint32_t *words, const int64_t *shape,
                               rl_indices order) {
  slot from = {.tensor = {words, shape, order.count, RL_FLOAT32}};
  from.bytes = bytes_in(&from.tensor);
  uint32_t *const to = padded_words(memory, from.bytes / (int64_t)sizeof *to);
  if (to) copy_out(&from, (char *)to, &(rl_spec){.order = {order.at, order.count}});
  return to;
}

/* `filter` is null, or says what to do with four dimensions: their second goes last. */
static uint32_t *copy_weight(xnn_memory memory, const xnn_value *value, const int64_t *filter) {
  int64_t second_last[] = {0, 2, 3, 1};
  const rushlight_tensor *const stored = &value->weight->tensor;
  const int is_direct =
      !value->axes.count && (!filter || (stored->rank > 1 && stored->shape[0] == filter[0] &&
                                         stored->shape[1] == filter[1]));
  if (is_direct) return unpack_weight(memory, value->weight, filter != NULL);
  chain *drafts = NULL;
  const xnn_memory briefly = {memory.file, memory.outcome, &drafts};
  uint32_t *words = unpack_weight(briefly, value->weight, 0);
  if (value->axes.count)
    words = permute_words(filter ? briefly : memory, words, stored->shape, value->axes);
  if (filter) words = permute_words(memory, words, filter, (rl_indices){second_last, 4});
  free_chain(drafts, memory.file->allocator);
  return words;
}

/* From PyTorch's order to (outputs, height, width, inputs of a group), which `shape` becomes. */
static void *copy_filter(xnn_memory memory, const xnn_node *node, const xnn_value *value,
                         xnn_shape *shape) {
  const int64_t *const sizes = value->shape.sizes, window = sizes[2] * sizes[3];
  if (node->kind == RL_XNN_TRANSPOSED_CONVOLUTION) {
    const int64_t inputs = sizes[0] / node->groups;
    *shape = (xnn_shape){4, {sizes[1] * node->groups, sizes[2], sizes[3], inputs}};
    return copy_weight(memory, value, (int64_t[]){node->groups, inputs, sizes[1], window});
  }
  *shape = (xnn_shape){4, {sizes[0], sizes[2], sizes[3], sizes[1]}};
  const int is_words = node->inputs.count == XNN_MOST_INPUTS;
  const int64_t words = is_words ? (sizes[1] + 3) / 4 : sizes[1];
  uint32_t *const copy = copy_weight(memory, value, (int64_t[]){sizes[0], words, window, 1});
  for (int64_t n = 0; copy && is_words && n < sizes[0] * window; n++)
    memmove((char *)copy + n * sizes[1], copy + n * words, (size_t)sizes[1]);
  return copy;
}
