/* Gathers what a rushlight_profiler hears, in a row for each kernel. Times are in milliseconds. */

typedef struct row {
  char *kernel, *backend;
  double *times, median; /* by run, and negative for one that did not use it */
  double flops, bytes;   /* these and `calls` are of the first run that did */
  int first_run, calls;
} row;

typedef struct event {
  size_t row;
  int run;
  double start, duration, flops, bytes;
} event;

typedef struct profile {
  row *rows;
  event *events;
  size_t row_count, event_count;
  int runs, run;
  double origin, last_heard;
} profile;

static profile heard;

/* For an array that grows by one item at a time. */
static void *with_room(void *items, size_t count, size_t bytes) {
  return count & (count - 1) ? items : need(realloc(items, (2 * count + 1) * bytes));
}

static char *copy_of(const char *text, size_t length) {
  return memcpy(zeroed(length, 1), text, length);
}

/* Runs repeat themselves, so the search begins at the last event's row. */
static row *row_for(const char *kernel, const char *backend) {
  const size_t last = heard.event_count ? heard.events[heard.event_count - 1].row : 0;
  for (size_t n = 0; n < heard.row_count; n++) {
    row *const own = &heard.rows[(last + n) % heard.row_count];
    if (!strcmp(own->kernel, kernel) && !strcmp(own->backend, backend)) return own;
  }
  heard.rows = with_room(heard.rows, heard.row_count, sizeof(row));
  row *const own = &heard.rows[heard.row_count++];
  *own = (row){copy_of(kernel, strlen(kernel)), copy_of(backend, strlen(backend)),
               zeroed(heard.runs, sizeof(double)), .first_run = heard.run};
  for (int run = 0; run < heard.runs; run++) own->times[run] = -1;
  return own;
}

static void note_event(const char *kernel, const char *backend, event happened) {
  row *const own = row_for(kernel, backend);
  own->times[heard.run] = fmax(own->times[heard.run], 0) + happened.duration;
  if (own->first_run == heard.run) {
    own->calls++;
    own->flops += happened.flops;
    own->bytes += happened.bytes;
  }
  happened.row = (size_t)(own - heard.rows);
  happened.run = heard.run;
  heard.events = with_room(heard.events, heard.event_count, sizeof(event));
  heard.events[heard.event_count++] = happened;
}

static void hear_end(const char *label, int64_t flops, int64_t bytes) {
  const double duration = milliseconds() - heard.last_heard;
  if (label) {
    const size_t length = strcspn(label, " ");
    char *const backend = copy_of(label, length);
    note_event(label + length + (label[length] == ' '), backend,
               (event){0, 0, heard.last_heard, duration, (double)flops, (double)bytes});
    free(backend);
  }
  heard.last_heard = milliseconds();
}

static void hear_timing(const rushlight_timing *own) {
  note_event(own->kernel, own->backend,
             (event){0, 0, heard.origin + (double)own->start / 1e6, (double)own->nanoseconds / 1e6,
                     (double)own->flops, (double)own->bytes});
}

static void begin_profile(int runs) {
  heard = (profile){.runs = runs, .origin = milliseconds()};
  rushlight_profile(model, &(rushlight_profiler){hear_end, hear_timing});
}

static void end_profile(void) {
  rushlight_profile(model, NULL);
  for (size_t n = 0; n < heard.row_count; n++) {
    row *const own = &heard.rows[n];
    int count = 0;
    for (int run = 0; run < heard.runs; run++)
      if (own->times[run] >= 0) own->times[count++] = own->times[run];
    sort_times(own->times, count);
    own->median = (own->times[(count - 1) / 2] + own->times[count / 2]) / 2;
  }
}

static void forget_profile(void) {
  for (size_t n = 0; n < heard.row_count; n++)
    free(heard.rows[n].kernel), free(heard.rows[n].backend), free(heard.rows[n].times);
  free(heard.rows), free(heard.events);
  heard = (profile){0};
}
