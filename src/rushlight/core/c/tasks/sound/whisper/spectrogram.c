/* Whisper's features, a window at a time. Each depends on the loudest level of the whole recording,
 * so that is found first. A long recording is then read again, which keeps memory flat. */

typedef struct framing {
  int64_t rate, hop, width, bands;
  int64_t window, positions; /* the frames that the encoder hears, and the states that it gives */
} framing;

static framing read_framing(const fields *settings) {
  enum { MOST = 1 << 16 };
  const fields own = read_map(settings, "framing");
  const int64_t window = need_count(&own, "window", 1, MOST);
  return (framing){need_count(&own, "rate", RL_LOWEST_RATE, RL_HIGHEST_RATE),
                   need_count(&own, "hop", 1, MOST),
                   need_count(&own, "width", 1, MOST),
                   need_count(&own, "bands", 1, MOST),
                   window,
                   need_count(&own, "positions", 1, window)};
}

typedef struct spectrogram {
  float_stream levels; /* a row of bands for each whole hop, centred on the hop's first sample */
  const framing *framing;
  const rushlight_input *input;
  float_stream *samples;
  int64_t next; /* sample to measure from */
  int64_t frames;
  float peak;
} spectrogram;

/* Silence fills a recording out to one window, and it is then mirrored about either end. */
static int measure_window(float_stream *levels) {
  spectrogram *const own = (spectrogram *)levels;
  const framing *const sizes = own->framing;
  const int64_t step = sizes->window * sizes->hop, margin = sizes->width / 2;
  const int64_t start = own->next, first = rl_max(start - margin, 0);
  own->next += step;
  const excerpt heard = read_stream(own->samples, first, own->next + margin);
  const int64_t end = rl_max(first + heard.count, step), span = step - sizes->hop + sizes->width;
  const int64_t frames = rl_min(end - start, step) / sizes->hop;
  if (frames <= 0) return 0;
  job part = part_of(levels->held.owner);
  const rushlight_tensor samples = new_tensor(&part, RUSHLIGHT_FLOAT32, &span, 1);
  for (int64_t n = 0; samples.data && n < span; n++) {
    const int64_t place = start - margin + n;
    const int64_t mirrored = place < 0 ? -place : place < end ? place : 2 * (end - 1) - place;
    if (is_below(mirrored - first, heard.count))
      ((float *)samples.data)[n] = heard.at[mirrored - first];
  }
  return feed_from_method(levels, frames * sizes->bands, &part, "measure", &samples, 1);
}

static void begin_measuring(spectrogram *own, job *part) {
  own->levels = (float_stream){{part}, measure_window};
  own->samples = open_recording(part, own->input, own->framing->rate, 0);
  own->next = 0;
}

/* `part` is for it alone. */
static spectrogram open_spectrogram(job *part, const framing *sizes, const rushlight_input *input) {
  enum { MOST_LEVELS_HELD = 1 << 20 };
  const int64_t step = sizes->window * sizes->bands;
  const int can_rewind = !input->read || input->rewind;
  spectrogram own = {.framing = sizes, .input = input, .peak = -INFINITY};
  mend_state(part); /* after an interrupted step, no method would run */
  begin_measuring(&own, part);
  for (int64_t seen = 0, fresh = step; fresh == step; seen += fresh) {
    const int64_t first = can_rewind && seen > MOST_LEVELS_HELD ? seen : 0;
    const excerpt held = read_stream(&own.levels, first, seen + step);
    fresh = first + held.count - seen;
    if (fresh <= 0) break;
    own.peak = fmaxf(own.peak, largest_of(held.at + (seen - first), fresh));
    own.frames += fresh / sizes->bands;
  }
  if (own.levels.start && is_well(part)) {
    end_part(part);
    if (input->read) hear_status(part, input->rewind(input->context));
    begin_measuring(&own, part);
  }
  return own;
}

/* The encoder's input for the window that starts at this frame. Past the end it is zero. */
static rushlight_tensor features_at(job *owner, spectrogram *own, int64_t frame) {
  const int64_t window = own->framing->window, bands = own->framing->bands;
  int64_t left = own->frames - frame;
  const excerpt levels = read_stream(&own->levels, frame * bands, (frame + window) * bands);
  if (levels.count != rl_min(left, window) * bands)
    refuse_input(owner, NAME " changed while it was read. Give the same samples after a rewind.",
                 name_of_recording(own->input));
  const rushlight_tensor inputs[] = {in_rows(owner, levels, window, bands),
                                     {&own->peak, NULL, 0, RUSHLIGHT_FLOAT32},
                                     int_tensor(&left)};
  const rushlight_tensor *const features = run_for_output(owner, "scale", inputs, 3);
  return features ? copy_tensor(owner, features) : (rushlight_tensor){0};
}
