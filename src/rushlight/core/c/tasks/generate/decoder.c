/* Scores with the decoder of a model that has an encoder, and remembers what each beam's cache
 * holds. If anything else runs the model in between, it starts again. */

typedef struct decoder {
  scorer scorer;
  job *owner;
  rushlight_tensor states;
  int64_t revision, beams;
  token_ids *rows; /* what each beam's cache holds */
} decoder;

static void *make_flag(job *own) { return NEW(own, int, 1); }

/* Whether a step was interrupted. It is the session's. */
static int *torn_flag(const job *own) { return keep(own, make_flag); }

/* Call it before the encoder runs. */
static int mend_state(const job *own) {
  int *const is_torn = torn_flag(own);
  if (is_torn && *is_torn && reset_model(own)) *is_torn = 0;
  return is_well(own);
}

static int64_t room_for_beams(const job *own) {
  const int64_t most = axis_range(own, find_method(own, "decode"), 0).high;
  return most == INT64_MAX ? 1 : rl_min(most, MOST_BEAMS);
}

/* The most tokens that an encoder and its decoder both take. */
static int64_t longest_source(const job *own) {
  return rl_min(axis_range(own, forward_of(own), 1).high,
                axis_range(own, find_method(own, "attend"), 1).high);
}

static int is_row(const token_ids *row, const int32_t *tokens, int64_t count) {
  return row->count == count && shared_length(row->at, tokens, count) == count;
}

/* Copies only what the two do not have in common. */
static void fork_row(job *part, decoder *own, int64_t source, int64_t target) {
  token_ids *const from = &own->rows[source], *const to = &own->rows[target];
  int64_t start = shared_length(from->at, to->at, rl_min(from->count, to->count));
  if (start == from->count) return;
  const int64_t one = 1;
  const rushlight_tensor inputs[] = {{&source, &one, 1, RUSHLIGHT_INT64},
                                     {&target, &one, 1, RUSHLIGHT_INT64},
                                     int_tensor(&start),
                                     int_tensor(&from->count)};
  if (!run_method(part, "fork", inputs, 4)) return;
  own->revision++;
  to->count = start;
  EXTEND(to, from->at + start, from->count - start);
}

/* Which sequence goes on in each row. One child of a beam stays where that lies, and each other
 * takes the row of a beam that has none. */
static const int64_t *seat_beams(job *part, decoder *own, const int32_t *const *sequences,
                                 int64_t count, int64_t past) {
  int64_t *const seats = NEW(part, int64_t, count);
  LIST(int64_t) homeless = {part};
  if (!seats) return NULL;
  for (int64_t row = 0; row < count; row++) seats[row] = ABSENT;
  for (int64_t n = 0; n < count; n++) {
    int64_t row = 0;
    while (row < count && (seats[row] != ABSENT || !is_row(&own->rows[row], sequences[n], past)))
      row++;
    if (row < count)
      seats[row] = n;
    else
      PUSH(&homeless, n);
  }
  int64_t vacant = 0;
  EACH (number, homeless) {
    while (seats[vacant] != ABSENT) vacant++;
    seats[vacant] = *number;
    for (int64_t source = 0; source < own->beams; source++)
      if (is_row(&own->rows[source], sequences[*number], past)) fork_row(part, own, source, vacant);
  }
  return is_well(part) ? seats : NULL;
}

static void decode_beams(job *part, decoder *own, const int32_t *const *sequences, int64_t count,
                         int64_t length, float *to) {
  const int64_t *const seats = seat_beams(part, own, sequences, count, length - 1);
  const int64_t width = own->scorer.vocabulary;
  int32_t *const tokens = NEW(part, int32_t, count);
  /* The source's length is no input if it is always the same, as Whisper's is. */
  const int32_t number_count = find_method(part, "decode")->input_count > 2 ? 2 : 1;
  int64_t known = length - 1;
  for (int64_t row = 0; tokens && row < count; row++)
    known = shared_length(own->rows[row].at, sequences[seats[row]],
                          rl_min(known, own->rows[row].count));
  for (int64_t position = known; position < length && is_well(part); position++) {
    for (int64_t row = 0; row < count; row++) {
      own->rows[row].count = position;
      PUSH(&own->rows[row], tokens[row] = sequences[seats[row]][position]);
    }
    int64_t numbers[] = {position, own->states.shape[1]};
    own->revision +=
        run_on_tokens(part, "decode", tokens, count, numbers, number_count, to, count * width);
  }
  /* Each row of logits goes to its sequence's place, by swaps along the cycles of the seats. */
  int64_t *const places = copy_of(part, seats, count * (int64_t)sizeof *seats);
  for (int64_t row = 0; places && row < count; row++)
    for (int64_t place; (place = places[row]) != row; places[place] = place) {
      swap_scores(to + row * width, to + place * width, width);
      places[row] = places[place];
    }
}

static int score_with_decoder(scorer *model, const int32_t *const *sequences, int64_t count,
                              int64_t length, float *to) {
  decoder *const own = (decoder *)model;
  job part = part_of(own->owner);
  int *const is_torn = torn_flag(&part);
  if (count > own->beams) refuse_method(&part, "decode");
  while (mend_state(&part)) {
    const int64_t revision = revision_of(&part);
    *is_torn = 1;
    if (revision != own->revision) {
      for (int64_t row = 0; row < own->beams; row++) own->rows[row].count = 0;
      own->revision = revision + 1;
      run_method(&part, "attend", &own->states, 1);
    }
    decode_beams(&part, own, sequences, count, length, to);
    *is_torn = !is_well(&part);
    if (revision_of(&part) == own->revision) break;
  }
  if (!is_well(&part)) own->revision = ABSENT;
  end_part(&part);
  return is_well(&part);
}

/* It copies the first `length` of the encoder's states for its first input. Null on failure. */
static scorer *open_decoder(job *own, const rushlight_tensor *states, int64_t length) {
  if (states->rank != 3 || !states->shape[0] || !is_between(length, 1, states->shape[1]))
    refuse_method(own, "forward");
  if (!is_well(own)) return NULL;
  const rushlight_tensor first = {states->data, (int64_t[]){1, length, states->shape[2]}, 3,
                                  states->dtype};
  decoder made = {{score_with_decoder, vocabulary_of(own)},
                  own,
                  copy_tensor(own, &first),
                  ABSENT,
                  room_for_beams(own)};
  made.rows = NEW(own, token_ids, made.beams);
  for (int64_t row = 0; made.rows && row < made.beams; row++) made.rows[row].owner = own;
  return copy_of(own, &made, sizeof made);
}

/* Runs the encoder on a text's tokens. A file of fixed sizes gets copies of the row, and masked
 * padding on the right. */
static scorer *read_source(job *own, const token_ids *source) {
  job part = part_of(own);
  const rushlight_method *const forward = forward_of(own);
  const int64_t shape[] = {axis_range(own, forward_of(own), 0).low,
                           rl_max(axis_range(own, forward_of(own), 1).low, source->count)};
  LIST(rushlight_tensor) inputs = {&part};
  for (int32_t n = 0; is_well(own) && n < forward->input_count; n++) {
    const rushlight_port *const port = &forward->inputs[n];
    const int is_ids = !strcmp(port->name, "input_ids");
    const int is_filled = is_ids || !strcmp(port->name, "attention_mask");
    const rushlight_tensor input = new_tensor(&part, port->dtype, shape, 2);
    for (int64_t row = 0; input.data && is_filled && row < shape[0]; row++)
      for (int64_t place = 0; place < source->count; place++)
        set_element(&input, row * shape[1] + place, is_ids ? source->at[place] : 1);
    EXTEND(&inputs, &input, 1);
  }
  const int32_t states = find_output(own, forward, "last_hidden_state", 0);
  const rushlight_tensor *const outputs =
      mend_state(own) ? run_method(&part, forward->name, inputs.at, (int32_t)inputs.count) : NULL;
  scorer *const made = outputs ? open_decoder(own, &outputs[states], source->count) : NULL;
  end_part(&part);
  return made;
}

/* So that nothing is refused once the encoder has run. */
static int require_room(const job *own, const recipe *settings, int64_t count) {
  if (count > longest_source(own))
    refuse_input(own,
                 "The text has %jd tokens, but this file reads at most %jd. Divide it, or have "
                 "`predict` cut it with `truncation` (--truncation). If the model has positions "
                 "for more, compile it with a longer --context.",
                 count, longest_source(own));
  if (settings->num_beams > room_for_beams(own))
    refuse_option(own,
                  "This file has room for %jd beams, not %jd. For more, set num_beams in the "
                  "model's generation_config.json, and compile it again.",
                  room_for_beams(own), settings->num_beams);
  const int64_t shortest = axis_range(own, forward_of(own), 1).low;
  if (!is_well(own) || count >= shortest) return is_well(own);
  const rushlight_method *const forward = forward_of(own);
  for (int32_t n = 0; n < forward->input_count; n++)
    if (!strcmp(forward->inputs[n].name, "attention_mask")) return 1;
  return refuse_input(own,
                      "This text must be padded to %jd tokens, but the file takes no attention "
                      "mask. Compile the model with its default inputs, which take any length.",
                      shortest);
}
