/* rushlight_generate and its kin: from a caller's prompt and options to a generation. */

static const char GENERATION_OPTIONS[] =
    "max_tokens, temperature, top_k, top_p, "
    "repetition_penalty, num_beams, seed, stop, raw, speculate";

static int require_known_options(const fields *options) {
  EACH_KEY (key, options->map) {
    values named = {options->owner};
    put_value(&named, "An option", key);
    const value map = {RUSHLIGHT_MAP, (int32_t)named.count, .items = named.at};
    read_choice(&(fields){options->owner, &map}, "An option", 0, GENERATION_OPTIONS);
  }
  return is_well(options->owner);
}

static int take_options(const fields *options, recipe *to, int has_schema) {
  const double temperature =
      read_number(options, "temperature", ABSENT, 0, DBL_MAX, "of 0 or more");
  const int64_t beams = read_count(options, "num_beams", has_schema ? 1 : ABSENT, 1, MOST_BEAMS);
  const int asks_to_draw = has_field(options, "top_k") || has_field(options, "top_p");
  to->top_k = rl_min(read_count(options, "top_k", to->top_k, 0, INT64_MAX), INT32_MAX);
  to->top_p = read_number(options, "top_p", to->top_p, DBL_MIN, 1, "above 0 and at most 1");
  to->repetition_penalty = read_number(options, "repetition_penalty", to->repetition_penalty,
                                       DBL_MIN, DBL_MAX, "above 0");
  return choose_manner(options->owner, to, temperature, asks_to_draw, beams);
}

/* A special token has no text in the output, so its name stands for its id. */
static void take_stop(generation *own, const value *stop, values *texts) {
  job *const owner = own->owner;
  int32_t token = ABSENT;
  if (stop->kind == RUSHLIGHT_INTEGER) {
    if (!require_token(owner, stop->integer, vocabulary_of(owner))) return;
    token = (int32_t)stop->integer;
  } else if (!text_of(stop).bytes) {
    refuse_option(owner, "A stop must be a token id or a non-empty string, not %s.",
                  spell_value(stop).text);
  } else if (tokenizer_of(owner)) {
    string text = {owner};
    token = token_named(owner, tokenizer_of(owner), text_of(stop));
    if (token != ABSENT) decode_tokens(tokenizer_of(owner), &token, 1, 0, &text);
    if (text.count) token = ABSENT;
  }
  token == ABSENT ? put_value(texts, NULL, stop) : (void)PUSH(&own->recipe.stop_tokens, token);
}

static void take_stops(generation *own, const value *given) {
  values texts = {own->owner}, list = {own->owner};
  EACH_ITEM (stop, own->recipe.stop_strings) put_value(&texts, NULL, stop);
  EACH_ITEM (stop, given) take_stop(own, stop, &texts);
  if (given->kind != RUSHLIGHT_LIST && given->kind != RUSHLIGHT_NONE) take_stop(own, given, &texts);
  put_list(&list, NULL, &texts);
  own->speller.stops = last_of(&list);
}

/* Only the end of the value may end the text. */
static void take_schema(generation *own, const char *json, const value *stops) {
  job *const owner = own->owner;
  const int has_stops =
      stops->kind == RUSHLIGHT_LIST ? stops->count : stops->kind != RUSHLIGHT_NONE;
  if (has_stops || own->recipe.num_beams > 1)
    refuse_option(owner, "A schema takes no %s. Leave out one of them.",
                  has_stops ? "stop, which could cut its value short" : "num_beams above 1");
  const value *const given = read_json(owner, span_of(json), "The schema");
  const int64_t vocabulary = vocabulary_of(owner);
  if (is_well(owner)) own->schema = read_schema(owner, given, vocabulary, &own->recipe.end_tokens);
  if (is_well(owner)) own->state = first_state(own->schema);
  own->speller.stops = own->recipe.forced_eos_token_id = &NOTHING;
}

static void take_messages(generation *own, const rushlight_request *request, rl_span text) {
  job *const owner = own->owner;
  values *const messages = &own->chat.messages;
  const value *const earlier =
      request->messages ? read_json(owner, span_of(request->messages), "`messages`") : &NOTHING;
  int is_sound = !request->messages || earlier->kind == RUSHLIGHT_LIST;
  if (request->system && require_utf8(owner, span_of(request->system), "The system message"))
    put_message(messages, "system", span_of(request->system));
  EACH_ITEM (message, earlier) {
    const int is_replaced =
        request->system && message == earlier->items && has_role(message, "system");
    is_sound &= is_message(message);
    if (!is_replaced) put_value(messages, NULL, message);
  }
  if (text.data) put_message(messages, "user", text);
  if (!is_sound)
    refuse_input(owner,
                 "A prompt must be a string, a list of token ids, or a list of messages "
                 "such as {\"role\": \"user\", \"content\": \"Hello\"}.");
  EACH (message, *messages) {
    if (!has_role(message, "system") && !has_role(message, "developer")) break;
    own->chat.opening++;
  }
}

static void take_prompt(generation *own, const rushlight_request *request, int is_raw) {
  job *const owner = own->owner;
  const int has_messages = request->messages || request->system;
  rl_span text = {request->text, request->text ? (int64_t)request->text_bytes : 0};
  if (text.data && !text.bytes) text = span_of(text.data);
  own->is_reply = 0;
  if (request->tokens && (text.data || has_messages))
    refuse_option(owner, "A prompt of tokens takes no text or messages. Give only one kind.");
  if (!require_utf8(owner, text, "The prompt")) return;
  if (request->tokens) {
    EXTEND(&own->prompt, request->tokens, request->token_count);
  } else if (!has_messages && (is_raw || !has_chat(owner))) {
    const int skips_prefix = is_raw && own->recipe.start_token != ABSENT;
    if (text.data)
      encode_prompt(skips_prefix ? span_of("") : own->recipe.prefix, text, is_raw, &own->prompt);
  } else {
    take_messages(own, request, text);
    if (!has_chat(owner))
      refuse_input(owner,
                   "This model has no chat template, so it takes no messages. Give it text "
                   "to continue.");
    if (is_raw)
      refuse_input(owner, "Messages need the chat template, which `raw` skips. Give it text.");
    if (own->chat.messages.count && encode_chat(&own->chat, 0, &own->prompt))
      own->is_reply = !is_open(&own->chat);
  }
}

rushlight_generation *rl_generate(rl_job *owner, const rushlight_request *given) {
  rushlight_request request = {0};
  recipe settings;
  if (!given || given->bytes < offsetof(rushlight_request, schema) + sizeof given->schema) {
    refuse_option(owner, "The request has no size. Start from RUSHLIGHT_REQUEST.");
    return NULL;
  }
  for (size_t n = sizeof request; n < given->bytes; n++)
    if (((const char *)given)[n])
      fail(owner->outcome, RUSHLIGHT_TOO_NEW,
           "The request sets a field that this library lacks. Upgrade it.");
  memcpy(&request, given, (size_t)rl_min((int64_t)given->bytes, sizeof request));
  if (!find_recipe(owner, &settings)) return NULL;
  const fields options = options_in(owner, request.options);
  const value *const stops = field(options.map, "stop");
  require_known_options(&options);
  take_options(&options, &settings, request.schema != NULL);
  const int64_t max_tokens = read_count(&options, "max_tokens", ABSENT, 0, INT64_MAX);
  generation *const own = new_generation(owner, &settings);
  if (!own) return NULL;
  own->draws = seeded_draws(&options);
  own->speculates = read_truth(&options, "speculate", 1);
  take_prompt(own, &request, read_truth(&options, "raw", 0));
  request.schema ? take_schema(own, request.schema, stops) : take_stops(own, stops);
  return is_well(owner) && start_generation(own, max_tokens) ? own : NULL;
}

const char *rl_next_piece(rl_job *owner, rushlight_generation *own, size_t *bytes) {
  string *const piece = &own->piece;
  const string *const text = &own->speller.text;
  while (own->given == own->speller.settled && !own->report.finish_reason && take_step(own))
    continue;
  piece->count = 0;
  if (!is_well(owner) || own->given == own->speller.settled ||
      !add_span(piece, (rl_span){text->at + own->given, own->speller.settled - own->given}))
    return NULL;
  own->given = own->speller.settled;
  if (bytes) *bytes = (size_t)piece->count;
  return piece->at;
}

rushlight_status rushlight_generate(rushlight_model *model, const rushlight_request *request,
                                    rushlight_generation **made) {
  job *owner;
  if (made) *made = NULL;
  const rushlight_status status = enter_task(model, &owner);
  if (status) return status;
  if (made)
    *made = rl_generate(owner, request);
  else
    fail_plainly(owner->outcome, RUSHLIGHT_BAD_ARGUMENT);
  if (made && *made)
    (*made)->cancellations = atomic_load(&rl_lodger_of(model)->cancellations);
  else
    rl_end_job(owner);
  return rl_leave(model);
}

static rushlight_status enter_generation(rushlight_generation *own, const char **text) {
  if (!own || !text) return RUSHLIGHT_BAD_ARGUMENT;
  *text = NULL;
  return rl_enter(own->owner->session->model, &own->owner->outcome);
}

rushlight_status rushlight_next_piece(rushlight_generation *own, const char **piece,
                                      size_t *bytes) {
  if (bytes) *bytes = 0;
  const rushlight_status status = enter_generation(own, piece);
  if (status) return status;
  rushlight_model *const model = own->owner->session->model;
  const atomic_uint *const cancellations = &rl_lodger_of(model)->cancellations;
  if (own->cancellations == atomic_load(cancellations) || own->report.finish_reason)
    *piece = rl_next_piece(own->owner, own, bytes);
  else
    fail_plainly(own->owner->outcome, RUSHLIGHT_CANCELLED);
  if (own->owner->outcome->status == RUSHLIGHT_CANCELLED)
    own->cancellations = atomic_load(cancellations);
  return rl_leave(model);
}

const rushlight_report *rushlight_report_of(const rushlight_generation *own) {
  return own ? &own->report : NULL;
}

rushlight_status rushlight_conversation(rushlight_generation *own, const char **json) {
  const rushlight_status status = enter_generation(own, json);
  if (status) return status;
  end_part(&own->conversation);
  const rl_span reply = {own->report.text, (int64_t)own->report.text_bytes};
  if (own->chat.messages.count)
    *json = write_conversation(&own->conversation, &own->chat, reply);
  else
    refuse_input(own->owner, "This generation's prompt was not a chat. Give it messages.");
  return rl_leave(own->owner->session->model);
}

void rushlight_end_generation(rushlight_generation *own) {
  if (!own) return;
  end_part(&own->conversation);
  rl_end_job(own->owner);
}
