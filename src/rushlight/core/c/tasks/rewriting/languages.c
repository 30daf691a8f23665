/* From which language a model translates, and into which. */

/* A route has a name such as "en_to_de", and a whole recipe. Either language may be left out. */
static void follow_route(const prediction *own, recipe *to) {
  const value *const source = field(own->options.map, "src_lang");
  const value *const target = field(own->options.map, "tgt_lang");
  if (source->kind == RUSHLIGHT_NONE && target->kind == RUSHLIGHT_NONE) return;
  const fields routes = read_map(&own->settings, "routes");
  phrase known = {0};
  EACH_KEY (name, routes.map) {
    phrase first = {0};
    const char *const seam = strstr(name->text, "_to_"), *const second = seam ? seam + 4 : "";
    append(&first, "%.*s", seam ? (int)(seam - name->text) : (int)name->count, name->text);
    append(&known, "%s%s%s%s", *known.text ? ", " : "", first.text, seam ? " to " : "", second);
    if ((source->kind == RUSHLIGHT_NONE || is_text(source, first.text)) &&
        (target->kind == RUSHLIGHT_NONE || is_text(target, second))) {
      const fields route = read_map(&routes, name->text);
      *to = read_recipe(&route);
      return;
    }
  }
  if (routes.map->count)
    refuse_option(own->owner, "This model translates only %s. Choose one of these.", known.text);
  refuse_option(own->owner,
                "This file's %s offers no choice of languages. Leave out src_lang and tgt_lang, or "
                "compile a model that has several with --task translation.",
                own->name);
}

static int is_language(const fields *languages, int64_t token) {
  EACH_KEY (name, languages->map)
    if (name[1].integer == token) return 1;
  return 0;
}

/* `side` is "src" or "tgt". ABSENT if it is left out. */
static int64_t token_of_side(const prediction *own, const fields *languages, const char *side,
                             int is_optional) {
  phrase option = {0};
  append(&option, "%s_lang", side);
  const value *const given = field(own->options.map, option.text);
  const int64_t token = read_count(languages, text_of(given).data, ABSENT, 0, INT32_MAX);
  if (given->kind == RUSHLIGHT_NONE ? !is_optional : token == ABSENT)
    refuse_option(own->owner, "`%s` (--%s-lang) must be one of this model's languages, not %s: %s.",
                  option.text, side, spell_value(given).text,
                  spell_keys(own->owner, languages->map, ", ", text_of(given)));
  return token;
}

/* Gives the token that marks the source's language, or ABSENT. */
static int64_t choose_languages(const prediction *own, recipe *to) {
  const fields languages = read_map(&own->settings, "languages");
  if (!languages.map->count) {
    follow_route(own, to);
    return ABSENT;
  }
  int64_t *const told_by =
      is_language(&languages, to->start_token) ? &to->start_token : &to->forced_bos_token_id;
  const int64_t source = token_of_side(own, &languages, "src", 1);
  const int64_t target = token_of_side(own, &languages, "tgt", is_language(&languages, *told_by));
  if (target != ABSENT) *told_by = target;
  return source;
}
