/* Guesses at the next tokens, from what followed the same ones earlier in the sequence. */

enum { LONGEST_MATCH = 6 };

typedef struct match {
  int64_t length; /* of the run that both end with */
  int64_t next;   /* the place of the token that followed the earlier */
} match;

/* Every guess is marked, whether or not it was tried. So a text that repeats little costs nothing.
 */
typedef struct guesser {
  float chances[LONGEST_MATCH + 1]; /* that a match of each length goes on */
  match last;
  int64_t last_length;
} guesser;

static guesser new_guesser(void) { return (guesser){{0, 0.15f, 0.35f, 0.5f, 0.6f, 0.7f, 0.8f}}; }

/* The longest, and of those the latest. */
static match find_match(const int32_t *sequence, int64_t length) {
  match best = {0};
  for (int64_t next = length - 1; next > 0 && best.length < LONGEST_MATCH; next--) {
    int64_t same = 0;
    while (same < rl_min(next, LONGEST_MATCH) &&
           sequence[next - 1 - same] == sequence[length - 1 - same])
      same++;
    if (same > best.length) best = (match){same, next};
  }
  return best;
}

/* Call it for each token. Writes the guesses that are likely enough to pay, and gives their count.
 */
static int64_t guess_tokens(guesser *own, const int32_t *sequence, int64_t length, int32_t *guesses,
                            int64_t most) {
  /* A further row of `verify` costs about a third of a call of `decode`. */
  const float WORTHWHILE = 0.45f, LEARNING_RATE = 0.125f;
  if (own->last.length && own->last_length == length - 1) {
    float *const chance = &own->chances[own->last.length];
    *chance +=
        LEARNING_RATE * ((float)(sequence[own->last.next] == sequence[length - 1]) - *chance);
  }
  const match found = own->last = find_match(sequence, length);
  own->last_length = length;
  int64_t count = 0;
  for (float chance = 1; found.length && count < most; count++) {
    chance *= own->chances[rl_min(found.length + count, LONGEST_MATCH)];
    if (chance < WORTHWHILE) break;
    const int64_t place = found.next + count;
    guesses[count] = place < length ? sequence[place] : guesses[place - length];
  }
  return count;
}
