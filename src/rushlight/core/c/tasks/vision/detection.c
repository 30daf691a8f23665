/* The things in a photograph, each with a label, a score and a box. */

enum { SCORES, CLASSES, BOXES, CANDIDATE_PARTS };
enum { CORNER_COUNT = 4 };

/* Rounded toward zero, as the pipeline has it. */
static int64_t whole_element(const job *own, const rushlight_tensor *tensor, int64_t n) {
  const double number = element_of(tensor, n);
  if (fabs(number) < 0x1p63) return (int64_t)number;
  return refuse_input(own, "The model gives a box or a label that is not a finite number.");
}

static void put_thing(values *to, const value *labels, const rushlight_tensor *found, int64_t n) {
  job *const owner = to->owner;
  values thing = {owner}, box = {owner};
  put_real(&thing, "score", element_of(&found[SCORES], n));
  const int64_t label = whole_element(owner, &found[CLASSES], n);
  phrase numbered = {0};
  append(&numbered, "LABEL_%jd", label);
  put_text(
      &thing, "label",
      label < labels->count ? text_of(label_at(owner, labels, label)) : span_of(numbered.text));
  for (int corner = 0; corner < CORNER_COUNT; corner++)
    put_integer(&box, nth_text("xmin\0ymin\0xmax\0ymax", corner),
                whole_element(owner, &found[BOXES], n * CORNER_COUNT + corner));
  put_map(&thing, "box", &box);
  put_map(to, NULL, &thing);
}

/* `find` gives the candidates' scores, the numbers of their labels and their corners, or null. */
static void detect_by(prediction *own,
                      const rushlight_tensor *(*find)(const sight *, rushlight_tensor size)) {
  static const int64_t PAIR = 2;
  const float least = share_option(own, "threshold");
  const value *const labels = read_list(&own->settings, "labels");
  EACH_INPUT(input, own) {
    const sight seen = look_at(own, input);
    float size[] = {(float)seen.height, (float)seen.width};
    const rushlight_tensor *const found =
        find(&seen, (rushlight_tensor){size, &PAIR, 1, RUSHLIGHT_FLOAT32});
    if (!found) return;
    const int64_t count = count_elements(&found[SCORES]);
    if (count_elements(&found[CLASSES]) != count ||
        count_elements(&found[BOXES]) != count * CORNER_COUNT)
      refuse_method(own->owner, "finish");
    values things = {own->owner};
    for (int64_t n = 0; n < count && is_well(own->owner); n++)
      if (element_of(&found[SCORES], n) > least) put_thing(&things, labels, found, n);
    put_list(&own->results, NULL, &things);
  }
}

static const rushlight_tensor *decode_boxes(const sight *seen, rushlight_tensor size) {
  const rushlight_tensor inputs[] = {pick(seen, "logits", 0), pick(seen, "pred_boxes", 1), size};
  return finish_sight(seen, "finish", inputs, 3, CANDIDATE_PARTS);
}

/* The model has chosen its own, in a list with a dict for each image. */
static const rushlight_tensor *enlarge_boxes(const sight *seen, rushlight_tensor size) {
  rushlight_tensor *const found = NEW(seen->scratch, rushlight_tensor, CANDIDATE_PARTS);
  for (int part = 0; found && part < CANDIDATE_PARTS; part++) {
    const char *const name = nth_text(
        "0.scores\0"
        "0.labels\0"
        "0.boxes",
        part);
    int32_t n = 0;
    while (n < seen->forward->output_count && strcmp(seen->forward->outputs[n].name, name) != 0)
      n++;
    const rushlight_tensor output = output_of(seen, NULL, n);
    found[part] = copy_tensor(seen->scratch, &output);
  }
  if (!found || !is_well(seen->scratch)) return NULL;
  if (!count_elements(&found[BOXES])) return found;
  const rushlight_tensor *const boxes =
      finish_sight(seen, "finish", (rushlight_tensor[]){found[BOXES], size}, 2, 1);
  if (boxes) found[BOXES] = *boxes;
  return boxes ? found : NULL;
}

static void detect_objects(prediction *own) { detect_by(own, decode_boxes); }
static void detect_chosen_objects(prediction *own) { detect_by(own, enlarge_boxes); }
