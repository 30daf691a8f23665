/* Groups a transcript's tokens as transformers' pipeline does, by their timestamps alone. */

/* The last has no stop if the sound ends amid it. Where a time goes back, a window has begun. */
static segments chunks_of(const transcript *own, int64_t window) {
  segments chunks = {own->tokens.owner};
  const int32_t *const tokens = own->tokens.at, zero = own->markers->first_timestamp;
  int64_t first = 0, start = ABSENT, origin = 0, last = 0, before_last = 0;
  int has_words = 0;
  for (int64_t n = 0; n < own->tokens.count; n++) {
    has_words |= is_spoken(own->markers, tokens[n]);
    const int64_t frame = frame_of(own, tokens[n]);
    if (frame < 0) continue;
    if (frame < last && n >= 2 && rl_min(tokens[n - 2], tokens[n - 1]) < zero) {
      origin += window;
    } else if (frame < last) {
      origin += last = before_last;
    }
    before_last = last;
    last = frame;
    if (start == ABSENT || start == origin + frame) {
      start = origin + frame;
    } else {
      PUSH(&chunks, first, n - first, start, origin + frame);
      first = n;
      start = ABSENT;
      has_words = 0;
    }
  }
  if (has_words) PUSH(&chunks, first, own->tokens.count - first, start, ABSENT);
  return chunks;
}
