/* From a classifier's logits to its best labels. */

typedef LIST(double) reals;
typedef LIST(int32_t) places;

/* Empty on failure. */
static reals reals_of(job *own, const rushlight_tensor *tensor) {
  reals all = {own};
  EXTEND(&all, NULL, tensor->data ? count_elements(tensor) : 0);
  for (int64_t n = 0; n < all.count; n++) all.at[n] = element_of(tensor, n);
  return all;
}

static void softmax(double *scores, int64_t count) {
  double largest = -INFINITY, total = 0;
  for (int64_t n = 0; n < count; n++) largest = scores[n] > largest ? scores[n] : largest;
  for (int64_t n = 0; n < count; n++) total += scores[n] = exp(scores[n] - largest);
  for (int64_t n = 0; n < count; n++) scores[n] /= total;
}

/* NaN comes last. */
static int is_higher(double a, double b) { return a > b || (isnan(b) && !isnan(a)); }

static int scores_higher(const void *scores, const void *a, const void *b) {
  const double *const all = scores;
  return is_higher(all[*(const int32_t *)a], all[*(const int32_t *)b]);
}

/* The places of the highest scores, and of equal ones the first. It holds twice as many as are
 * wanted and then drops half, so most of a vocabulary costs one comparison. */
static places best_first(job *own, const reals *scores, int64_t most) {
  places best = {own};
  most = rl_min(most, scores->count);
  for (int32_t n = 0, worst = ABSENT; n < scores->count && is_well(own); n++) {
    if (worst == ABSENT || scores_higher(scores->at, &n, &worst)) PUSH(&best, n);
    if (best.count < 2 * most && n + 1 < scores->count) continue;
    if (SORT(own, best.at, best.count, scores_higher, scores->at) && (best.count = most))
      worst = best.at[most - 1];
  }
  if (!is_well(own)) best.count = 0;
  return best;
}

static const value *label_at(const job *own, const value *labels, int64_t n) {
  const int is_listed = labels->kind == RUSHLIGHT_LIST && is_below(n, labels->count);
  if (is_listed && labels->items[n].kind == RUSHLIGHT_TEXT) return &labels->items[n];
  refuse_asset(own, "task.json", "it has fewer labels than the model");
  return &NOTHING;
}

/* Puts a list of the best labels, each with its score. */
static void put_ranked(values *to, const value *labels, const reals *scores, int64_t most) {
  job part = part_of(to->owner);
  const places best = best_first(&part, scores, most);
  values list = {to->owner};
  for (int64_t n = 0; n < best.count; n++) {
    values entry = {to->owner};
    put_value(&entry, "label", label_at(&part, labels, best.at[n]));
    put_real(&entry, "score", scores->at[best.at[n]]);
    put_map(&list, NULL, &entry);
  }
  put_list(to, NULL, &list);
  end_part(&part);
}
