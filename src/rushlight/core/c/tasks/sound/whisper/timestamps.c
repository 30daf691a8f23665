/* Where timestamps may stand among a window's tokens, and how they cut it into segments. */

/* Whatever part of the range lies among the scores. */
static void ban_between(excerpt scores, int64_t start, int64_t stop) {
  for (int64_t n = rl_max(start, 0); n < rl_min(stop, scores.count); n++) scores.at[n] = -INFINITY;
}

/* Bans what may not follow the tokens: each segment is a time, words, and a later time. */
static void constrain_times(const markers *own, excerpt scores, const int32_t *tokens,
                            int64_t count) {
  const int64_t zero = rl_min(own->first_timestamp, scores.count);
  ban_between(scores, own->no_timestamps, own->no_timestamps + 1);
  if (!count) {
    ban_between(scores, 0, zero);
    ban_between(scores, zero + own->latest_start + 1, scores.count);
    return;
  }
  int64_t latest = zero - 1;
  for (int64_t n = 0; n < count; n++)
    if (tokens[n] >= zero) latest = tokens[n];
  if (tokens[count - 1] < zero) { /* amid a segment */
    ban_between(scores, zero, latest + 1);
  } else if (count > 1 && tokens[count - 2] < zero) { /* after one */
    ban_between(scores, 0, rl_min(own->end, zero));
    ban_between(scores, zero, latest);
  } else { /* at the start of one */
    ban_between(scores, zero, scores.count);
  }
  /* A boundary's probability is spread over neighbouring times, so they compete as one. */
  const excerpt moments = {scores.at + zero, scores.count - zero};
  const float best = largest_of(moments.at, moments.count);
  if (best > -INFINITY &&
      best + log_of_sum(moments.at, moments.count, best) > largest_of(scores.at, zero))
    ban_between(scores, 0, zero);
}

typedef struct segment {
  int64_t first, count; /* of the transcript's tokens */
  int64_t start, stop;  /* in frames */
} segment;
typedef LIST(segment) segments;

typedef struct transcript {
  const markers *markers;
  int64_t stride; /* the frames in one of the encoder's positions */
  int64_t frame;  /* where the next window begins */
  token_ids prompt, tokens;
  segments segments;
} transcript;

/* Within its window, or below 0 if it is no timestamp. */
static int64_t frame_of(const transcript *own, int32_t token) {
  return (int64_t)(token - own->markers->first_timestamp) * own->stride;
}

static void add_segment(transcript *own, const int32_t *tokens, int64_t count, int64_t start,
                        int64_t stop) {
  const segment made = {own->tokens.count, count, own->frame + rl_max(start, 0), own->frame + stop};
  if (EXTEND(&own->tokens, tokens, count)) EXTEND(&own->segments, &made, 1);
}

/* Two timestamps in a row part two segments. One that was begun and not finished is heard again. */
static void add_window(transcript *own, const int32_t *tokens, int64_t count, int64_t frames) {
  const int32_t zero = own->markers->first_timestamp;
  int64_t begun = 0, latest = 0, finished = 0;
  for (int64_t n = 0; n < count; n++) {
    if (tokens[n] < zero) continue;
    if (n && tokens[n - 1] >= zero && own->markers->no_timestamps != ABSENT) {
      finished = latest;
      add_segment(own, tokens + begun, n - begun, frame_of(own, tokens[begun]), finished);
      begun = n;
    }
    latest = frame_of(own, tokens[n]);
  }
  if (!begun) {
    add_segment(own, tokens, count, 0, latest ? latest : frames);
  } else if (tokens[count - 2] < zero && tokens[count - 1] >= zero) {
    add_segment(own, tokens + begun, count - begun, frame_of(own, tokens[begun]), latest);
  } else {
    PUSH(&own->tokens, tokens[begun]); /* by which chunks.c tells the two endings apart */
    if (finished) frames = finished;
  }
  own->frame += frames;
}
