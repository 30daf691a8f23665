/* One text's passage through a tokenizer's steps. Each step gives its pieces to the next as it
 * finds them, so most work is on one word, which is in the cache. */

enum { MOST_TEXT_BYTES = 1 << 28, MOST_PIECE_BYTES = 1 << 30 };

/* Each byte has an origin: twice the place of the character that it came from, plus IS_PLAIN. */
enum { IS_PLAIN = 1 };
typedef struct text_piece {
  rl_span text;
  const uint32_t *origins;
} text_piece;

/* Memory that one piece after another uses. */
typedef struct workspace {
  void *at;
  int64_t bytes;
} workspace;

typedef struct text_draft {
  char *bytes;
  uint32_t *origins;
  int64_t count, room;
} text_draft;

typedef struct text_stage {
  const text_step *step; /* null in the last, which takes the results */
  text_draft draft;
  workspace dead_ends, spare[2];
  int has_run;
} text_stage;

typedef struct text_passage {
  job memory;
  const token_tables *tables;
  int64_t fuel; /* the work that is left, in bytes, so that no tables make it grow faster */
  /* For encoding. */
  rl_span source;
  text_tokens *tokens;
  int64_t first_token;
  int32_t word;
  workspace spare[4];
  /* For decoding. */
  string *text;
  int is_last, keeps_bytes;
} text_passage;

static void run_stage(text_passage *own, text_stage *stage, text_piece piece);

static int spend_fuel(text_passage *own, int64_t bytes) {
  if ((own->fuel -= bytes) >= 0) return is_well(&own->memory);
  return refuse_input(&own->memory, "This text takes the file's tokenizer too much work.");
}

/* What it held is lost. Null on failure. */
static void *borrow(text_passage *own, workspace *space, int64_t count, size_t size) {
  const int64_t bytes = (count + 1) * (int64_t)size;
  if (bytes > space->bytes) {
    space->bytes = rl_max(bytes, 2 * space->bytes);
    space->at = new_array(&own->memory, space->bytes, 1);
  }
  return is_well(&own->memory) ? space->at : NULL;
}
#define BORROW(own, space, type, count) ((type *)borrow(own, space, count, sizeof(type)))

static text_piece piece_between(text_piece piece, int64_t from, int64_t to) {
  return (text_piece){span_between(piece.text, from, to), piece.origins + from};
}

static text_piece piece_in(const text_draft *draft) {
  return (text_piece){{draft->bytes, draft->count}, draft->origins};
}

static int has_plain_text(text_piece piece) {
  for (int64_t n = 0; n < piece.text.bytes; n++)
    if (piece.origins[n] & IS_PLAIN) return 1;
  return 0;
}

static int widen_draft(text_passage *own, text_draft *draft, int64_t more) {
  if (draft->count + more < draft->room) return 1;
  if (draft->count + more > MOST_PIECE_BYTES) return spend_fuel(own, own->fuel + 1);
  const int64_t room = rl_max(draft->count + more + more / 4 + 64, 2 * draft->room);
  uint32_t *const origins = new_array(&own->memory, room, sizeof *origins + 1);
  if (!origins) return 0;
  char *const bytes = (char *)(origins + room);
  if (draft->count) {
    memcpy(origins, draft->origins, (size_t)draft->count * sizeof *origins);
    memcpy(bytes, draft->bytes, (size_t)draft->count);
  }
  *draft = (text_draft){bytes, origins, draft->count, room};
  return 1;
}

/* Empties it. Its result will be about as long as the piece. */
static text_draft *begin_draft(text_passage *own, text_stage *stage, text_piece piece) {
  stage->draft.count = 0;
  widen_draft(own, &stage->draft, piece.text.bytes);
  return &stage->draft;
}

/* The bytes have these origins, or if those are null, all have that one. */
static void add_to_draft(text_passage *own, text_draft *to, rl_span text, const uint32_t *origins,
                         uint32_t origin) {
  if (!spend_fuel(own, text.bytes) || !widen_draft(own, to, text.bytes)) return;
  char *const bytes = to->bytes + to->count;
  uint32_t *const copies = to->origins + to->count;
  for (int64_t n = 0; n < text.bytes; n++) {
    bytes[n] = text.data[n];
    copies[n] = origins ? origins[n] : origin;
  }
  to->count += text.bytes;
}

static void copy_piece(text_passage *own, text_draft *to, text_piece piece) {
  add_to_draft(own, to, piece.text, piece.origins, 0);
}
