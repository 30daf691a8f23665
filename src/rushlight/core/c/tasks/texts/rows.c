/* From a call's texts to the rows of tokens that `forward` reads. */

typedef struct text_row {
  text_layout tokens;
  int32_t input;
  values result;

  /* Of a row that is a window on a passage. */
  const struct passage *passage;
  token_run part;     /* whose starts and stops count characters */
  int64_t part_start; /* among the tokens */
  reals logits[2];
} text_row;

typedef struct text_reader {
  prediction *call;
  job *owner;
  text_recipe recipe;
  const tokenizer *tokenizer;
  const rushlight_method *forward;
  rushlight_bounds lengths; /* that it takes */
  int64_t limit;            /* to which a text is cut */
  const value *query;
  LIST(text_row) rows;
} text_reader;

/* It can make rows without a model, for the compiler. */
static text_reader open_reader(prediction *call) {
  job *const own = call->owner;
  const text_recipe *const recipe = keep(own, read_text_recipe);
  text_reader made = {call, own, recipe ? *recipe : (text_recipe){0}, tokenizer_of(own)};
  made.forward = own->session->model ? forward_of(own) : NULL;
  made.lengths =
      made.forward ? axis_range(own, made.forward, 1) : (rushlight_bounds){NULL, 1, INT64_MAX};
  made.limit = rl_min(made.lengths.high, made.recipe.max_length);
  made.query = read_kind(&call->options, "query", RUSHLIGHT_TEXT, "a text with some words in it");
  made.rows.owner = own;
  return made;
}

static int has_query(const text_reader *own) { return own->query != &NOTHING; }

static void refuse_blank_query(const text_reader *own) {
  if (has_query(own) && !without_blanks(text_of(own->query)).bytes)
    refuse_field(&own->call->options, "query", "a text with some words in it");
}

/* The input in hand, by its number among all of the caller's. */
static phrase name_text(const text_reader *own) {
  phrase words = {0};
  append(&words, "%s %jd", has_query(own) ? "Pair" : "Sentence",
         own->call->request->place + own->call->at + 1);
  return words;
}

static void warn_of_limit(const text_reader *own, int64_t count, const char *advice) {
  warn_of_cut(own->owner, "%s has %jd tokens, and is cut to %jd, the most that this model takes.%s",
              name_text(own).text, count, own->limit, advice);
}

/* After the query, if there is one. It lasts until the next input. */
static encoding encode_input(const text_reader *own, const rushlight_input *input) {
  if (own->recipe.needs_pairs && !has_query(own))
    refuse_option(own->owner,
                  "This model scores a pair of texts. Give exactly two, or give the first with "
                  "--query to pair it with each input.");
  const rl_span texts[] = {without_mark(text_of(own->query)),
                           without_mark(text_in(own->call, input))};
  return encode_by_recipe(&own->call->scratch, &own->recipe, texts + !has_query(own),
                          1 + has_query(own));
}

/* A text that is too long is cut with a warning, or refused if it has a remedy. */
static void add_fitted(text_reader *own, encoding whole, const char *remedy) {
  const int64_t count = count_tokens(&whole);
  if (!count)
    refuse_input(own->owner, "%s has no tokens. Give it some words.", name_text(own).text);
  if (remedy && count > own->lengths.high)
    refuse_unfit(own->call, "%s has %jd tokens, and this model takes at most %jd. %s",
                 name_text(own).text, count, own->lengths.high, remedy);
  if (!remedy && count > own->limit) {
    warn_of_limit(own, count, "");
    cut_encoding(own->owner, &whole, own->limit, own->recipe.cuts_left);
    if (own->recipe.has_template && own->recipe.keeps_template_end)
      restore_template_end(&own->call->scratch, &own->recipe, 1 + has_query(own), whole.runs[0]);
  }
  PUSH(&own->rows, lay_out(own->owner, &whole, NULL), own->call->at, {own->owner});
}

static void add_each_input(text_reader *own, const char *remedy) {
  EACH_INPUT(input, own->call) add_fitted(own, encode_input(own, input), remedy);
}

/* Where each input has one row. */
static void put_results(const text_reader *own) {
  for (int64_t n = 0; n < own->rows.count; n++)
    put_value(&own->call->results, NULL, last_of(&own->rows.at[n].result));
}
