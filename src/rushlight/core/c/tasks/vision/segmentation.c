/* The regions of a photograph, each with a label and a mask. */

/* A map gives each pixel a number: that of its label, or of the query that owns it. */
static int is_map(const job *own, const rushlight_tensor *map) {
  return map && (map->dtype == RUSHLIGHT_INT32 || refuse_method(own, "finish"));
}

/* Its mask is where the map has this number. `score` may be null. */
static void put_region(values *to, const double *score, const value *label,
                       const rushlight_tensor *map, int64_t number) {
  const rushlight_tensor mask = new_tensor(to->owner, RUSHLIGHT_UINT8, map->shape, map->rank);
  for (int64_t n = mask.data ? count_elements(map) : 0; n--;)
    ((uint8_t *)mask.data)[n] = ((const int32_t *)map->data)[n] == number ? WHITE : 0;
  values region = {to->owner};
  score ? put_real(&region, "score", *score) : put_none(&region, "score");
  put_value(&region, "label", label);
  put_tensor(&region, "mask", &mask);
  put_map(to, NULL, &region);
}

static void put_regions_by_label(prediction *own, const rushlight_tensor *map) {
  const value *const labels = read_list(&own->settings, "labels");
  char *const is_present = NEW(&own->scratch, char, labels->count);
  if (!is_present || !is_map(own->owner, map)) return;
  for (int64_t n = count_elements(map); n--;) {
    const int32_t label = ((const int32_t *)map->data)[n];
    if (label_at(own->owner, labels, label) == &NOTHING) return;
    is_present[label] = 1;
  }
  values regions = {own->owner};
  for (int32_t label = 0; label < labels->count; label++)
    if (is_present[label]) put_region(&regions, NULL, &labels->items[label], map, label);
  put_list(&own->results, NULL, &regions);
}

/* The model scores each label at each place. */
static void segment_image(prediction *own) {
  choice_option(own, "subtask");
  EACH_INPUT(input, own) {
    sight seen = look_at(own, input);
    const rushlight_tensor inputs[] = {pick(&seen, "logits", 0), int_tensor(&seen.height),
                                       int_tensor(&seen.width)};
    put_regions_by_label(own, finish_sight(&seen, "finish", inputs, 3, 1));
  }
}

enum { OWNERS, OWNERS_SCORES, OWNERS_LABELS, ARE_KEPT, SEGMENT_PARTS };

static void put_regions_by_owner(prediction *own, const rushlight_tensor *found) {
  if (!is_map(own->owner, found)) return;
  const value *const labels = read_list(&own->settings, "labels");
  const int64_t count = count_elements(&found[ARE_KEPT]);
  for (int part = OWNERS_SCORES; part < ARE_KEPT; part++)
    if (count_elements(&found[part]) != count) refuse_method(own->owner, "finish");
  values regions = {own->owner};
  for (int64_t n = 0; n < count && is_well(own->owner); n++) {
    if (element_of(&found[ARE_KEPT], n) == 0) continue;
    const double score = rint(element_of(&found[OWNERS_SCORES], n) * 1e6) / 1e6;
    const int64_t label = whole_element(own->owner, &found[OWNERS_LABELS], n);
    put_region(&regions, &score, label_at(own->owner, labels, label), &found[OWNERS], n);
  }
  put_list(&own->results, NULL, &regions);
}

/* Each model can do only some. */
static int asks_for_semantic(const prediction *own) {
  const value *const given = field(own->options.map, "subtask");
  const value *const known = read_list(&own->settings, "subtasks");
  phrase wanted = {"one of "};
  EACH_ITEM (subtask, known) {
    if (is_text(given, text_of(subtask).data)) return is_text(given, "semantic");
    append(&wanted, "%s%s", subtask == known->items ? "" : ", ", text_of(subtask).data);
  }
  return given->kind != RUSHLIGHT_NONE && refuse_field(&own->options, "subtask", wanted.text);
}

/* Each of the model's queries has scores for the labels, and a mask. */
static void segment_by_queries(prediction *own) {
  static const int64_t THRESHOLDS = 3;
  const int is_semantic = asks_for_semantic(own);
  float thresholds[] = {share_option(own, "threshold"), share_option(own, "mask_threshold"),
                        share_option(own, "overlap_mask_area_threshold")};
  const value *const names = read_list(&own->settings, "outputs");
  EACH_INPUT(input, own) {
    sight seen = look_at(own, input);
    rushlight_tensor inputs[] = {[2] = int_tensor(&seen.height),
                                 int_tensor(&seen.width),
                                 {thresholds, &THRESHOLDS, 1, RUSHLIGHT_FLOAT32}};
    for (int n = 0; n < 2; n++)
      inputs[n] = pick(&seen, text_of(label_at(own->owner, names, n)).data, n);
    if (is_semantic)
      put_regions_by_label(own, finish_sight(&seen, "finish_semantic", inputs, 4, 1));
    else
      put_regions_by_owner(own, finish_sight(&seen, "finish", inputs, 5, SEGMENT_PARTS));
  }
}
