/* Whether a region's call is shared among threads.
 *
 * Handing a cache line to another core takes from 20 to 250 ns, by where the system has put the
 * threads for now, so only a trial can tell whether a brief call gains. While its sizes stay the
 * same, each round of calls times a few in the favoured way, and then a few in the other. */

enum { TRIAL_CALLS = 5, ROUND_CALLS = 512, BRIEF_NANOSECONDS = 1000000 };

typedef struct sharing {
  uint64_t sizes; /* their hash */
  int32_t calls;  /* so far in this round */
  int32_t favours_alone;
  int64_t least[2]; /* of the latest trial's times: shared, and alone */
} sharing;

static int goes_alone(sharing *own, uint64_t sizes) {
  if (sizes != own->sizes) *own = (sharing){.sizes = sizes};
  return own->favours_alone != (own->calls / TRIAL_CALLS == 1);
}

static void learn_from_call(sharing *own, int was_alone, int64_t nanoseconds) {
  const int32_t call = own->calls++;
  int64_t *const least = own->least, *const best = &least[was_alone];
  if (call < 2 * TRIAL_CALLS && (call % TRIAL_CALLS == 0 || nanoseconds < *best))
    *best = nanoseconds;
  if (was_alone && nanoseconds > 2 * least[0]) { /* a lost trial, or data that takes more work */
    own->calls = own->favours_alone ? 0 : 2 * TRIAL_CALLS;
    own->favours_alone = 0;
  } else if (own->calls == TRIAL_CALLS && !was_alone && *best > BRIEF_NANOSECONDS) {
    own->calls = 2 * TRIAL_CALLS;
  } else if (own->calls == 2 * TRIAL_CALLS) {
    /* A shared call varies more, so its best time flatters it. */
    own->favours_alone = least[1] < least[0] + least[0] / 16;
  }
  own->calls %= ROUND_CALLS;
}
