/* A tokenizer's tables, once they have been read. docs/tokenizers.md says what they mean. */

typedef struct table_column {
  const uint32_t *at;
  uint32_t count;
} table_column;

/* A number for each character: that of the last range to start at or before it. */
typedef struct code_ranges {
  table_column starts, values;
} code_ranges;

/* Its keys are strings, in order. `shorter` is how far back the longest key lies that begins this
 * one, or 0. `firsts` is where those with each first byte start. */
typedef struct lexicon {
  table_column keys, values, shorter, firsts;
} lexicon;

/* A regular expression. Class 0 is the edge of the text, and state 0 the end of the search. */
typedef struct text_pattern {
  table_column entries; /* the first state, by the class of the character before */
  table_column moves;   /* by state and class: twice the next, plus 1 if a match ends before it */
  code_ranges classes;
} text_pattern;

typedef struct text_step {
  uint32_t action, options;
  rl_span text;
  text_pattern pattern;
  code_ranges classes;
  lexicon tokens, replacements, compositions;
} text_step;

typedef struct text_steps {
  const text_step *at;
  uint32_t count;
} text_steps;

typedef struct word_model {
  uint32_t algorithm, longest_word;
  int32_t unknown; /* or ABSENT */
  lexicon vocabulary;
  lexicon parts[4];         /* by the affixes that they have lost: HAS_PREFIX and HAS_SUFFIX */
  table_column byte_tokens; /* each plus 1, or 0 */
  table_column scores;      /* the halves of doubles; the last is an unknown character's */
  table_column merged;      /* by rank */
  table_column rights, ranks, first_merges; /* in order of the left token, and then the right */
} word_model;

typedef struct token_tables {
  uint32_t settings, unnamed;
  const char *pool;
  table_column bounds; /* of the strings in it. The first are the tokens' names */
  table_column showings, traits;
  lexicon named;
  code_ranges characters;
  word_model model;
  text_layout layouts[2];
  text_steps encoding, decoding, spelling;
} token_tables;

static rl_span string_at(const token_tables *own, uint32_t index) {
  const uint32_t *const bounds = own->bounds.at + index;
  return (rl_span){own->pool + bounds[0], bounds[1] - bounds[0]};
}
