/* What a file says about generating from it. tasks/generation/recipe.py gives the meanings. */

enum { MOST_BEAMS = 1024 };
typedef enum stopping { STOPS_IF_HOPELESS, STOPS_EARLY, STOPS_LATE } stopping;

/* A number that is not set is ABSENT. */
typedef struct recipe {
  int64_t context, rewind, start_token, source_vocabulary;
  token_ids end_tokens;
  token_ids stop_tokens; /* the caller's, which no setting bans or favours as it does those */
  rl_span prefix;

  double temperature, drawing_temperature;
  int64_t top_k;
  double top_p, top_h, min_p, typical_p, epsilon_cutoff, eta_cutoff;

  double repetition_penalty, encoder_repetition_penalty;
  int64_t no_repeat_ngram_size, encoder_no_repeat_ngram_size, forced_bos_token_id;
  const value *sequence_bias, *bad_words_ids, *suppress_tokens, *begin_suppress_tokens;
  const value *forced_eos_token_id, *exponential_decay_length_penalty;
  int remove_invalid_values, renormalize_logits;

  int64_t num_beams;
  double length_penalty;
  stopping early_stopping;

  int64_t min_length, min_new_tokens, max_length, max_new_tokens;
  double max_time; /* or infinity */
  const value *stop_strings;
} recipe;

static recipe read_recipe(const fields *given) {
#define COUNT(name, otherwise, least) .name = read_count(given, #name, otherwise, least, INT32_MAX)
#define LENGTH(name) .name = rl_min(read_count(given, #name, ABSENT, 0, INT64_MAX), INT32_MAX)
#define REAL(name, otherwise) .name = read_real(given, #name, otherwise)
#define SOME(name) .name = read_list(given, #name)
  recipe own = {
      COUNT(context, 1, 1),
      COUNT(rewind, ABSENT, 0),
      COUNT(start_token, ABSENT, 0),
      COUNT(source_vocabulary, ABSENT, 1),
      .end_tokens = {given->owner},
      .stop_tokens = {given->owner},
      .prefix = read_text(given, "prefix"),
      REAL(temperature, 0),
      REAL(drawing_temperature, 1),
      COUNT(top_k, 0, 0),
      REAL(top_p, 1),
      REAL(top_h, ABSENT),
      REAL(min_p, 0),
      REAL(typical_p, 1),
      REAL(epsilon_cutoff, 0),
      REAL(eta_cutoff, 0),
      REAL(repetition_penalty, 1),
      REAL(encoder_repetition_penalty, 1),
      COUNT(no_repeat_ngram_size, 0, INT32_MIN),
      COUNT(encoder_no_repeat_ngram_size, 0, INT32_MIN),
      COUNT(forced_bos_token_id, ABSENT, 0),
      SOME(sequence_bias),
      SOME(bad_words_ids),
      SOME(suppress_tokens),
      SOME(begin_suppress_tokens),
      SOME(forced_eos_token_id),
      SOME(exponential_decay_length_penalty),
      .remove_invalid_values = read_truth(given, "remove_invalid_values", 0),
      .renormalize_logits = read_truth(given, "renormalize_logits", 0),
      .num_beams = read_count(given, "num_beams", 1, 1, MOST_BEAMS),
      REAL(length_penalty, 1),
      COUNT(min_length, 0, INT32_MIN),
      LENGTH(min_new_tokens),
      LENGTH(max_length),
      LENGTH(max_new_tokens),
      REAL(max_time, INFINITY),
      SOME(stop_strings),
  };
#undef COUNT
#undef LENGTH
#undef REAL
#undef SOME
  const value *const early = field(given->map, "early_stopping");
  own.early_stopping = is_text(early, "never") ? STOPS_LATE
                       : early->integer        ? STOPS_EARLY
                                               : STOPS_IF_HOPELESS;
  EACH_ITEM (token, read_list(given, "end_tokens")) PUSH(&own.end_tokens, (int32_t)token->integer);
  return own;
}

/* The file's own. Gives 0 if it does not generate. */
static int find_recipe(job *own, recipe *to) {
  const fields given = read_settings(own, "generation.json", RL_RECIPE_VERSION);
  *to = read_recipe(&given);
  if (!allows(own, NO_GENERATION) || !allows(own, NO_TASK)) return 0;
  const char *const reader = to->start_token == ABSENT ? "prefill" : "attend";
  return (given.map != &NOTHING && find_method(own, "decode") && find_method(own, reader)) ||
         refuse_input(own,
                      NAME
                      " was not compiled for generation. Compile a causal language model from "
                      "hf:NAME, with no example inputs or dynamic shapes, or one that "
                      "translates or summarises.",
                      rushlight_name(own->session->model));
}

/* Draws take the place of the model's own beams, and beams that of its own draws. What the caller
 * did not give is ABSENT. */
static int choose_manner(const job *own, recipe *settings, double temperature, int asks_to_draw,
                         int64_t beams) {
  if (temperature == ABSENT) {
    temperature = beams > 1 ? 0 : settings->temperature;
    if (temperature == 0 && asks_to_draw) temperature = settings->drawing_temperature;
  }
  settings->temperature = temperature;
  settings->num_beams = temperature != 0 ? 1 : beams == ABSENT ? settings->num_beams : beams;
  if (temperature < 0) return refuse_asset(own, "generation.json", "a temperature below 0");
  if (beams > 1 && temperature != 0)
    refuse_option(own,
                  "Beams take no draws. Leave out num_beams, or temperature, top_k and top_p.");
  return is_well(own);
}

/* The most tokens that the model's settings allow after so many. */
static int64_t own_limit(const job *own, const recipe *settings, int64_t given) {
  if (settings->max_new_tokens != ABSENT) return settings->max_new_tokens;
  if (settings->max_length == ABSENT) return RL_DEFAULT_MAX_TOKENS;
  if (given < settings->max_length) return settings->max_length - given;
  return refuse_input(own,
                      "The prompt has %jd tokens, and the model's max_length ends a text at %jd. "
                      "Say how many more to make, with --max-tokens or max_tokens.",
                      given, settings->max_length);
}

static int holds_token(const token_ids *own, int64_t token) {
  EACH (each, *own)
    if (*each == token) return 1;
  return 0;
}

static int ends_text(const recipe *settings, int64_t token) {
  return holds_token(&settings->end_tokens, token) || holds_token(&settings->stop_tokens, token);
}

/* How many tokens two sequences begin with alike. */
static int64_t shared_length(const int32_t *a, const int32_t *b, int64_t most) {
  int64_t length = 0;
  while (length < most && a[length] == b[length]) length++;
  return length;
}
