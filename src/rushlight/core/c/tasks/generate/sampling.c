/* Chooses the next token from its scores. Each filter sees what the last one left, in transformers'
 * order. A seed's draws depend on the order in which they leave the candidates. */

enum { TOP_H_CANDIDATES = 100 };

static double total_of(const candidates *own) {
  double total = 0;
  EACH (each, *own) total += each->weight;
  return total;
}

static double surprise_of(double probability) { return -log(fmax(probability, DBL_MIN)); }

static double entropy_of(const candidates *own) {
  const double total = total_of(own);
  double entropy = 0;
  EACH (each, *own) entropy += each->weight / total * surprise_of(each->weight / total);
  return entropy;
}

/* The heaviest always stays. */
static void keep_from(candidates *own, double floor) {
  double heaviest = 0;
  EACH (each, *own) heaviest = fmax(heaviest, each->weight);
  int64_t kept = 0;
  EACH (each, *own)
    if (each->weight >= fmin(floor, heaviest)) own->at[kept++] = *each;
  own->count = kept;
}

/* The likeliest, for as long as they hold no more than a share of the entropy. */
static void keep_within_entropy(candidates *own, double share) {
  const double total = total_of(own), most = share * entropy_of(own);
  double entropy = 0;
  EACH (each, *own) {
    entropy += each->weight / total * surprise_of(each->weight / total);
    if (entropy > most) own->count = rl_max(each - own->at, 1);
  }
}

/* The fewest that make up a share of the total. */
static void keep_nucleus(candidates *own, double share) {
  const double total = total_of(own);
  /* Those below this floor cannot add up to the rest, and sorting them would be most of the work.
   */
  keep_from(own, (1 - share) * total / (double)own->count);
  sort_candidates(own);
  double sum = 0;
  EACH (each, *own)
    if ((sum += each->weight) >= share * total) own->count = each - own->at + 1;
}

/* Those whose surprise is nearest to the entropy, up to a share of the probability. */
static void keep_typical(candidates *own, double share) {
  const double total = total_of(own), entropy = entropy_of(own);
  candidates nearness = {own->owner};
  EACH (each, *own)
    PUSH(&nearness, each - own->at, -fabs(surprise_of(each->weight / total) - entropy));
  sort_candidates(&nearness);
  double sum = 0, floor = -INFINITY;
  EACH (each, nearness) {
    candidate *const ranked = &own->at[each->place];
    if (sum < share) floor = each->weight;
    sum += ranked->weight / total;
    if (each->weight < floor) ranked->weight = ABSENT;
  }
  keep_from(own, 0);
}

/* The tokens that may be drawn, with weights in proportion to their probabilities. The best score
 * must be finite. */
static candidates weigh_tokens(job *own, const recipe *settings, const float *scores,
                               int64_t count) {
  const int has_top_h = settings->top_h != ABSENT;
  const int64_t top_k = settings->top_k, first_cut = has_top_h ? TOP_H_CANDIDATES : top_k;
  const double best = largest_of(scores, count);
  candidates kept = first_cut ? best_candidates(own, scores, count, first_cut) : (candidates){own};
  if (!has_top_h) {
    const double floor = kept.count ? kept.at[kept.count - 1].weight : -INFINITY;
    kept = candidates_above(own, scores, count, (float)floor);
  }
  EACH (each, kept) each->weight = exp((each->weight - best) / settings->temperature);
  if (has_top_h) keep_within_entropy(&kept, settings->top_h);
  if (has_top_h && is_between(top_k, 1, kept.count)) keep_from(&kept, kept.at[top_k - 1].weight);
  if (settings->top_p < 1) keep_nucleus(&kept, settings->top_p);
  if (settings->min_p > 0) keep_from(&kept, settings->min_p); /* the best weighs 1 */
  if (settings->typical_p < 1) keep_typical(&kept, settings->typical_p);
  const double epsilon = settings->epsilon_cutoff, eta = settings->eta_cutoff;
  if (0 < epsilon && epsilon < 1) keep_from(&kept, epsilon * total_of(&kept));
  if (0 < eta && eta < 1)
    keep_from(&kept, fmin(eta, sqrt(eta) * exp(-entropy_of(&kept))) * total_of(&kept));
  return kept;
}

/* How many of the best scores a choice can depend on, or 0 for all. */
static int64_t count_contenders(const recipe *settings) {
  if (settings->temperature == 0) return 1;
  return settings->top_h != ABSENT ? TOP_H_CANDIDATES : settings->top_k;
}

/* `chance` may be null at a temperature of 0. ABSENT on failure. */
static int32_t choose_token(const job *own, const recipe *settings, draws *chance,
                            const float *scores, int64_t count) {
  const float best = largest_of(scores, count);
  if (!isfinite(best))
    fail(own->outcome, RUSHLIGHT_FAILED_CHECK,
         "The model gave a logit of %s, so no token can be chosen. If it is quantised, compile it "
         "with wider weights.",
         isnan(best) ? "nan"
         : best < 0  ? "-inf"
                     : "inf");
  if (!is_well(own)) return ABSENT;
  int64_t token = next_above(scores, count, 0, best);
  if (settings->temperature == 0) return (int32_t)token;
  job part = part_of(own);
  const candidates kept = weigh_tokens(&part, settings, scores, count);
  const double point = is_well(own) ? draw(chance) * total_of(&kept) : 0;
  double sum = 0;
  EACH (each, kept) {
    if (sum <= point && each->weight > 0) token = each->place;
    sum += each->weight;
  }
  end_part(&part);
  return is_well(own) ? (int32_t)token : ABSENT;
}

void rl_weigh_tokens(rl_job *own, const rushlight_value *settings, const float *scores,
                     int64_t count, double *weights) {
  const recipe read = read_recipe(&(fields){own, settings});
  const candidates kept = weigh_tokens(own, &read, scores, count);
  EACH (each, kept) weights[each->place] = each->weight;
}
