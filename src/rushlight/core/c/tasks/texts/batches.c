/* Takes rows through `forward`. Only those of one length share a batch, so none is padded for its
 * neighbour's sake, and a text's answer does not depend on the others. */

enum {
  LARGEST_BATCH = 32,
  MOST_BATCHED_TOKENS = 1024 /* more are no faster, and take more memory */
};

typedef enum token_input { TOKEN_IDS, TOKEN_MASK, TOKEN_TYPES, TOKEN_INPUTS } token_input;

typedef struct text_batch {
  text_reader *reader;
  job part;
  text_row **rows;
  int64_t count, later; /* the rows in it, and those that follow them */
  int64_t shape[2];     /* repeats fill it up to the least that the model takes */
  const rushlight_tensor *outputs;
} text_batch;

static int64_t padded_length(const text_reader *own, const text_row *row) {
  return rl_max(row->tokens.count, own->lengths.low);
}

static int is_shorter_row(const void *reader, const void *a, const void *b) {
  return padded_length(reader, *(text_row *const *)a) <
         padded_length(reader, *(text_row *const *)b);
}

static rushlight_tensor padded_tokens(text_batch *own, token_input kind, int32_t dtype) {
  const text_recipe *const recipe = &own->reader->recipe;
  const rushlight_tensor all = new_tensor(&own->part, dtype, own->shape, 2);
  const int64_t length = own->shape[1];
  for (int64_t n = 0; all.data && n < own->shape[0] * length; n++) {
    const text_layout *const row = &own->rows[n / length % own->count]->tokens;
    const int64_t place = n % length - (recipe->pads_left ? length - row->count : 0);
    const int is_token = is_below(place, row->count);
    const layout_part token =
        is_token ? (layout_part){row->at[place].id, recipe->has_types ? row->at[place].type : 0}
                 : (layout_part){(int32_t)rl_max(recipe->pad_id, 0), recipe->pad_type};
    set_element(&all, n, kind == TOKEN_IDS ? token.id : kind == TOKEN_MASK ? is_token : token.type);
  }
  return all;
}

/* What each input of `forward` is for, and a bit for each kind that it takes. A module of the
 * user's own may have other names for them, in the usual order. */
static int find_roles(const text_reader *own, token_input roles[TOKEN_INPUTS]) {
  static const char NAMES[] = "input_ids\0attention_mask\0token_type_ids";
  const rushlight_method *const forward = own->forward;
  if (forward->input_count > TOKEN_INPUTS) return refuse_method(own->owner, forward->name);
  int taken = 0, settled = 0;
  for (int any_name = 0; any_name < 2; any_name++)
    for (int n = 0; n < forward->input_count; n++)
      for (int kind = 0; kind < TOKEN_INPUTS; kind++) {
        if (settled >> n & 1 || taken >> kind & 1) continue;
        if (!any_name && strcmp(forward->inputs[n].name, nth_text(NAMES, kind)) != 0) continue;
        roles[n] = (token_input)kind;
        settled |= 1 << n;
        taken |= 1 << kind;
      }
  return taken;
}

/* Fills in the arguments of `forward`, and gives the kinds that it takes. */
static int make_arguments(text_batch *own, rushlight_tensor arguments[TOKEN_INPUTS]) {
  const text_reader *const reader = own->reader;
  token_input roles[TOKEN_INPUTS] = {0};
  const int taken = find_roles(reader, roles);
  for (int n = 0; taken && n < reader->forward->input_count; n++)
    arguments[n] = padded_tokens(own, roles[n], reader->forward->inputs[n].dtype);
  int needs_types = 0;
  for (int64_t n = 0; n < own->count; n++)
    EACH (token, own->rows[n]->tokens) needs_types |= token->type;
  if (needs_types && reader->recipe.has_types && !(taken >> TOKEN_TYPES & 1))
    refuse_unfit(reader->call,
                 "These texts need token_type_ids, which this file does not take. Compile the "
                 "model with its default inputs.");
  return taken;
}

static void refuse_harmful_padding(const text_batch *own, int takes_mask) {
  const text_reader *const reader = own->reader;
  if (takes_mask && reader->recipe.pad_id != ABSENT) return;
  for (int64_t n = 0; n < own->count && is_well(reader->owner); n++) {
    if (own->rows[n]->tokens.count == own->shape[1]) continue;
    reader->call->at = own->rows[n]->input;
    refuse_unfit(
        reader->call,
        "These sentences must be padded to %jd tokens, but %s. Compile it with its "
        "default inputs, which take any length.",
        reader->lengths.low,
        takes_mask ? "padding changes this model's answers" : "the model takes no attention mask");
  }
}

/* It is empty, and all the rows follow it in their own order. */
static text_batch before_rows(text_reader *reader) {
  text_batch made = {reader, part_of(reader->owner)};
  made.rows = NEW(reader->owner, text_row *, reader->rows.count);
  for (; made.rows && made.later < reader->rows.count; made.later++)
    made.rows[made.later] = &reader->rows.at[made.later];
  return made;
}

/* Gives 0 after the last batch, or on failure, and has then freed the batch's memory. */
static int run_next_batch(text_batch *own) {
  const text_reader *const reader = own->reader;
  end_part(&own->part);
  if (!own->later || !is_well(reader->owner)) return 0;
  if (!own->count) SORT(&own->part, own->rows, own->later, is_shorter_row, reader);
  own->rows += own->count;
  const rushlight_bounds sizes = axis_range(reader->owner, reader->forward, 0);
  const int64_t length = padded_length(reader, own->rows[0]);
  const int64_t best = rl_min(rl_min(MOST_BATCHED_TOKENS / length, LARGEST_BATCH), sizes.high);
  const int64_t most = rl_min(rl_max(best, sizes.low), own->later);
  for (own->count = 1; own->count < most; own->count++)
    if (padded_length(reader, own->rows[own->count]) != length) break;
  own->later -= own->count;
  own->shape[0] = rl_max(own->count, sizes.low);
  own->shape[1] = length;
  rushlight_tensor arguments[TOKEN_INPUTS] = {0};
  refuse_harmful_padding(own, make_arguments(own, arguments) >> TOKEN_MASK & 1);
  own->outputs =
      run_method(&own->part, reader->forward->name, arguments, reader->forward->input_count);
  if (!own->outputs) end_part(&own->part);
  return own->outputs != NULL;
}
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares `batch` */
#define EACH_BATCH(batch, of) for (text_batch batch = before_rows(of); run_next_batch(&batch);)

/* One that has a row for each of the batch's. Its data is null on failure. */
static rushlight_tensor batch_output(const text_batch *own, const char *name, int32_t position) {
  const int32_t n = find_output(&own->part, own->reader->forward, name, position);
  if (n != ABSENT && own->outputs[n].rank && own->outputs[n].shape[0] == own->shape[0])
    return own->outputs[n];
  refuse_method(&own->part, NULL);
  return (rushlight_tensor){0};
}

/* Of an output that has something for each token, what it has for those of row n. */
static rushlight_tensor without_padding(text_batch *own, const rushlight_tensor *output,
                                        int64_t n) {
  const rushlight_tensor row = row_of(&own->part, output, n);
  const int64_t count = own->rows[n]->tokens.count;
  if (!row.rank || row.shape[0] < count) refuse_method(&own->part, NULL);
  int64_t *const shape = copy_of(&own->part, row.shape, row.rank * (int64_t)sizeof *shape);
  if (!shape) return (rushlight_tensor){0};
  const int64_t first = own->reader->recipe.pads_left ? shape[0] - count : 0;
  shape[0] = count;
  return (rushlight_tensor){row_of(&own->part, &row, first).data, shape, row.rank, row.dtype};
}
