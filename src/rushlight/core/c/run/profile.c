/* What a run tells of itself: the tiers that it used, and for a profiler, its kernels. */

/* For an object's call, which is counted apart. A region's goes through note_tier. */
static void mark_tier(rushlight_model *model, rl_tier tier) { model->tiers_used |= 1 << tier; }

/* For a delegate, if the context has an observer. `start` is on the clock of rl_nanoseconds. */
static void rl_report_timing(rl_context *context, rushlight_timing timing) {
  workplace *const place = context->host;
  place->has_timings = 1;
  timing.start -= place->model->profiled_since;
  place->model->profiler.report(&timing);
}

/* For a region that has told nothing of its kernels. */
SELDOM static void report_whole(workplace *place, int64_t start) {
  const rl_handle *const handle = place->region->handle;
  const int64_t nanoseconds = rl_nanoseconds() - start;
  int64_t bytes = 0;
  for (int64_t n = 0; n < count_tensors(&handle->signature); n++)
    if (!spec_at(&handle->signature, n)->is_placed) bytes += place->tensors[n]->bytes;
  rl_report_timing(&place->context,
                   (rushlight_timing){spell_kernel(handle).text, handle->backend->text, start,
                                      nanoseconds, 0, bytes});
}
