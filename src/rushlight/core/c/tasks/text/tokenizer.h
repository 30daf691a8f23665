/* A file's tokenizer: its own tables, or else the host's copy of the original. */

typedef struct tokenizer tokenizer;

typedef struct byte_range {
  int64_t start, stop;
} byte_range;
typedef LIST(byte_range) byte_ranges;

typedef struct text_token {
  int32_t id, word;
  int32_t start, stop;    /* the bytes that it was made from */
  int32_t start_if_first; /* at the head of a window, where it may keep a space */
} text_token;
typedef LIST(text_token) text_tokens;

/* What a model expects round one text, or a pair: each part is a token or a whole text. */
enum { FIRST_TEXT = -1, SECOND_TEXT = -2 };
typedef struct layout_part {
  int32_t id, type;
} layout_part;
typedef LIST(layout_part) text_layout;

static int has_tokenizer(const job *own);
/* Null on failure, which says why the file takes no text. */
static const tokenizer *tokenizer_of(const job *own);

/* Adds the text's own tokens, with none round them. No control token is found within `plain`, whose
 * ranges are in order, and which may be null. */
static int encode_text(const tokenizer *own, rl_span text, const byte_ranges *plain,
                       text_tokens *to);
static const text_layout *layout_of(const tokenizer *own, int is_pair);

/* Adds their text, which is UTF-8: bytes that make no character become U+FFFD. Special tokens have
 * no text unless they are asked for, or the model's replies are parsed by them and they are not
 * hidden. */
enum { HIDES_SPECIAL = -1 };
static int decode_tokens(const tokenizer *own, const int32_t *ids, int64_t count, int shows_special,
                         string *to);
/* Adds the text that tokens of these names make, though the vocabulary may lack them. */
static int join_names(const tokenizer *own, const rl_span *names, int64_t count, string *to);
/* Whether finished text should go through `drop_loose_spaces`. */
static int cleans_spaces(const tokenizer *own);

/* No id from this on has any text. */
static int32_t token_count(const tokenizer *own);
/* Adds the bytes that a token adds in the middle of a text, which may be part of a character.
 * A special token has none. */
static int add_token_bytes(const tokenizer *own, int32_t id, string *to);
/* Adds its name in the vocabulary, such as "##ing". */
static int add_token_name(const tokenizer *own, int32_t id, string *to);
/* Or ABSENT. */
static int32_t token_named(const job *asker, const tokenizer *own, rl_span name);
