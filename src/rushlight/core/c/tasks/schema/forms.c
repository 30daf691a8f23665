/* From terms to forms. A form is left out only if no value at all fits it, since the proof for a
 * oneOf counts on that. One that has values, none of which can be written, is refused. */

enum { NO_LIMIT = INT32_MAX - 1 };

typedef LIST(form_member) form_members;

static void add_forms(schema_reader *own, value_forms *to, const schema_terms *terms, int types);

static void add_form(schema_reader *own, value_forms *to, const value_form *form) {
  if (to->count == MOST_FORMS) refuse_size(own, "more than 4,096 choices for one value");
  if (may_spend(own, 512)) EXTEND(to, form, 1);
}

static void add_word(schema_reader *own, value_forms *to, const value *literal) {
  value_form form = {WORD_FORM, 1, .literal = literal, .word = {literal->text, literal->count}};
  /* A number that was read keeps its spelling, which may be more exact. */
  if (!is_number(literal) || !literal->count) {
    const size_t bytes = rushlight_write_json(literal, NULL, 0);
    char *const word =
        may_spend(own, (int64_t)bytes * 8) ? NEW(own->owner, char, (int64_t)bytes + 1) : NULL;
    form.word = (rl_span){word, (int64_t)rushlight_write_json(literal, word, bytes + 1)};
  }
  add_form(own, to, &form);
}

/* The greatest value of this keyword times `sign`, or -infinity. */
static double tightest(const schema_terms *terms, const char *name, double sign) {
  double bound = -INFINITY;
  for (int32_t n = 0; n < terms->count; n++) {
    const value *const given = keyword_of(terms, n, name);
    if (is_number(given)) bound = fmax(bound, sign * number_of(given));
  }
  return bound;
}

static value_form counted_form(form_kind kind, const schema_terms *terms, const char *least,
                               const char *most) {
  return (value_form){kind, kind == STRING_FORM,
                      (int64_t)fmin(fmax(tightest(terms, least, 1), 0), NO_LIMIT),
                      (int64_t)fmin(-tightest(terms, most, -1), NO_LIMIT)};
}

static double tightest_bound(const schema_terms *terms, const char *closed, const char *open,
                             double sign) {
  return sign *
         fmax(tightest(terms, closed, sign), nextafter(tightest(terms, open, sign), INFINITY));
}

static void add_numbers(schema_reader *own, value_forms *to, const schema_terms *terms, int types,
                        const value *literal) {
  value_form form = {NUMBER_FORM, 1, .low = tightest_bound(terms, "minimum", "exclusiveMinimum", 1),
                     .high = tightest_bound(terms, "maximum", "exclusiveMaximum", -1),
                     .multiple = !(types & FRACTIONS)};
  for (int32_t n = 0; n < terms->count; n++) {
    const value *const given = keyword_of(terms, n, "multipleOf");
    const int64_t step = (int64_t)number_of(given), earlier = rl_max(form.multiple, 1);
    if (step && earlier % step && step % earlier && !terms->are_for_proof)
      refuse_keyword(own, "multipleOf", given, "is not enforced beside another");
    if (step) form.multiple = rl_max(step, earlier);
  }
  if (literal) {
    const double number = number_of(literal);
    if (form.low <= number && number <= form.high &&
        (!form.multiple || fmod(number, (double)form.multiple) == 0))
      add_word(own, to, literal);
  } else if (can_finish_numeral(&form, &(numeral){0}) || add_to_numeral(&form, &(numeral){0}, '-'))
    add_form(own, to, &form);
  else if (form.low <= form.high && (!form.multiple || fmax(-form.low, form.high) >= 0x1p53)) {
    if (terms->are_for_proof)
      add_form(own, to, &form);
    else
      refuse_size(own, "a `minimum` or `maximum` that only numbers of over 15 digits keep to");
  }
}

static const automaton *patterns_of(schema_reader *own, const schema_terms *terms, int64_t least) {
  job part = part_of(own->owner);
  expression program = {own, {&part}, {&part}, {&part}};
  for (int32_t n = 0; n < terms->count; n++) {
    const value *const pattern = keyword_of(terms, n, "pattern");
    if (pattern != &NOTHING) add_expression(&program, text_of(pattern), "pattern", pattern);
  }
  const int has_pattern = program.starts.count > 0;
  for (int32_t n = 0; n < terms->count; n++) {
    const value *const format = keyword_of(terms, n, "format");
    if (format != &NOTHING && !is_only_a_name(format, has_pattern)) add_format(&program, format);
  }
  const automaton *const made = program.starts.count ? new_automaton(&program, least) : NULL;
  end_part(&part);
  return made;
}

static void add_strings(schema_reader *own, value_forms *to, const schema_terms *terms,
                        const value *literal) {
  value_form form = counted_form(STRING_FORM, terms, "minLength", "maxLength");
  if (form.least > form.most) return;
  if (!terms->are_for_proof) form.patterns = patterns_of(own, terms, form.least);
  const rl_span text = text_of(literal ? literal : &NOTHING);
  int64_t length = 0;
  int32_t state = 0;
  for (int64_t place = 0; place < text.bytes && may_spend(own, 16); length++) {
    const int32_t character = next_character(text, &place);
    if (state != ABSENT) state = state_taking(&form, state, length, character, character);
  }
  if (literal && !is_between(length, form.least, form.most)) return;
  if (state == ABSENT || characters_needed(&form, state, length) > (literal ? 0 : form.most))
    refuse_size(own,
                "a `pattern` or `format` that no string of its length, or not all of its `enum` "
                "or `const`, can be shown to fit");
  if (literal)
    add_word(own, to, literal);
  else
    add_form(own, to, &form);
}

/* The list for an array's first items. Drafts before 2020 give it as `items`. */
static const value *first_items(const schema_terms *terms, int32_t n) {
  if (terms->kinds[n] == LITERAL) return terms->at[n];
  const value *const items = keyword_of(terms, n, "items");
  return items->kind == RUSHLIGHT_LIST ? items : keyword_of(terms, n, "prefixItems");
}

static value_shape *shape_of_item(schema_reader *own, const schema_terms *terms, int64_t place) {
  schema_terms item = {0, terms->are_for_proof};
  for (int32_t n = 0; n < terms->count && may_spend(own, terms->at[n]->count * 8); n++) {
    const value *const first = first_items(terms, n), *const rest = keyword_of(terms, n, "items");
    if (place < first->count)
      add_part_term(own, &item, terms->kinds[n], &first->items[place]);
    else if (terms->kinds[n] == LITERAL)
      add_part_term(own, &item, KEYWORDS, &NO_VALUE_FITS);
    else
      add_part_term(own, &item, KEYWORDS,
                    rest->kind == RUSHLIGHT_LIST ? keyword_of(terms, n, "additionalItems") : rest);
  }
  return shape_for(own, &item);
}

static void add_arrays(schema_reader *own, value_forms *to, const schema_terms *terms) {
  value_form form = counted_form(ARRAY_FORM, terms, "minItems", "maxItems");
  form_members members = {own->owner};
  int64_t listed = 0;
  for (int32_t n = 0; n < terms->count; n++) {
    listed = rl_max(listed, first_items(terms, n)->count);
    if (terms->kinds[n] == LITERAL) form.least = rl_max(form.least, terms->at[n]->count);
  }
  for (int64_t n = 0; n < listed && is_well(own->owner); n++)
    PUSH(&members, shape_of_item(own, terms, n), NULL, n < form.least);
  form.members = members.at;
  form.member_count = (int32_t)members.count;
  form.rest = shape_of_item(own, terms, listed);
  if (form.least <= form.most) add_form(own, to, &form);
}

/* With no name, for a property that no term names. */
static value_shape *shape_of_property(schema_reader *own, const schema_terms *terms,
                                      const value *name) {
  schema_terms property = {0, terms->are_for_proof};
  for (int32_t n = 0; n < terms->count && may_spend(own, terms->at[n]->count * 8); n++) {
    const int is_literal = terms->kinds[n] == LITERAL;
    const value *const known = is_literal ? terms->at[n] : keyword_of(terms, n, "properties");
    const value *const given = name ? property_of(own, known, text_of(name)) : &NOTHING;
    if (given != &NOTHING)
      add_part_term(own, &property, terms->kinds[n], given);
    else
      add_part_term(own, &property, KEYWORDS,
                    is_literal ? &NO_VALUE_FITS : keyword_of(terms, n, "additionalProperties"));
  }
  return shape_for(own, &property);
}

typedef struct object_draft {
  schema_terms names; /* what `propertyNames` asks */
  form_members members;
  int is_impossible;
} object_draft;

static void add_property(schema_reader *own, object_draft *to, const value *name, int is_required) {
  if (name->kind != RUSHLIGHT_TEXT) refuse_keyword(own, "required", name, "is not a name");
  if (!may_spend(own, to->members.count * (2 + name->count / 64))) return;
  for (int64_t n = 0; n < to->members.count; n++)
    if (are_equal(text_of(to->members.at[n].key->literal), text_of(name))) {
      to->members.at[n].is_required |= is_required;
      return;
    }
  schema_terms names = to->names;
  value_forms keys = {own->owner};
  add_term(own, &names, LITERAL, name);
  add_forms(own, &keys, &names, STRINGS);
  if (keys.count)
    PUSH(&to->members, NULL, keys.at, is_required);
  else
    to->is_impossible |= is_required;
}

/* Properties beyond those that it lists are written only if the schema speaks of them. */
static void add_objects(schema_reader *own, value_forms *to, const schema_terms *terms) {
  object_draft draft = {{0, terms->are_for_proof}, {own->owner}};
  int lists_properties = 0, speaks_of_others = 0;
  for (int32_t n = 0; n < terms->count; n++) {
    const value *const names = keyword_of(terms, n, "propertyNames");
    if (names != &NOTHING) add_schema(own, &draft.names, names);
    lists_properties |= keyword_of(terms, n, "properties") != &NOTHING;
    speaks_of_others |= keyword_of(terms, n, "additionalProperties") != &NOTHING;
  }
  for (int32_t n = 0; n < terms->count; n++) {
    const int is_literal = terms->kinds[n] == LITERAL;
    const value *const known = is_literal ? terms->at[n] : keyword_of(terms, n, "properties");
    EACH_KEY (name, known) add_property(own, &draft, name, is_literal);
  }
  for (int32_t n = 0; n < terms->count; n++) {
    const value *const required = keyword_of(terms, n, "required");
    const value *const tag = field(keyword_of(terms, n, "discriminator"), "propertyName");
    EACH_ITEM (name, required) add_property(own, &draft, name, 1);
    if (tag->kind == RUSHLIGHT_TEXT) add_property(own, &draft, tag, 1);
  }
  value_forms names = {own->owner}, keys = {own->owner};
  if (speaks_of_others || !lists_properties) add_forms(own, &names, &draft.names, STRINGS);
  for (int64_t n = 0; n < names.count; n++)
    if (names.at[n].kind == WORD_FORM) add_property(own, &draft, names.at[n].literal, 0);
  /* A key that turns out to be a member's must be able to grow into another. */
  for (int64_t n = 0; n < names.count; n++) {
    const value_form *const key = &names.at[n];
    if (key->kind == STRING_FORM &&
        (!draft.members.count || (!key->patterns && key->most == NO_LIMIT)))
      EXTEND(&keys, key, 1);
  }
  for (int64_t n = 0; n < draft.members.count; n++) {
    form_member *const member = &draft.members.at[n];
    if (member->is_required || !terms->are_for_proof)
      member->shape = shape_of_property(own, terms, member->key->literal);
  }
  const value_form form = {OBJECT_FORM,
                           .members = draft.members.at,
                           .member_count = (int32_t)draft.members.count,
                           .key_count = (int32_t)keys.count,
                           .keys = keys.at,
                           .rest = shape_of_property(own, terms, NULL)};
  if (!draft.is_impossible) add_form(own, to, &form);
}

/* They are of one type. Arrays and objects are compared part by part, as their shapes are found. */
static int may_be_equal(const value *a, const value *b) {
  if (a->kind == RUSHLIGHT_REAL || b->kind == RUSHLIGHT_REAL) return number_of(a) == number_of(b);
  return a->integer == b->integer && are_equal(text_of(a), text_of(b));
}

/* No term is a choice. Kept apart, so that its locals are not in the frame of each choice. */
__attribute__((noinline)) static void add_plain_forms(schema_reader *own, value_forms *to,
                                                      const schema_terms *terms, int types) {
  static const value words[] = {
      {RUSHLIGHT_NONE}, {RUSHLIGHT_TRUTH}, {RUSHLIGHT_TRUTH, .integer = 1}};
  const value *literal = NULL;
  for (int32_t n = 0; n < terms->count; n++) {
    const value *const term = terms->at[n], *const names = keyword_of(terms, n, "type");
    if (!may_spend(own, 16 * ((int64_t)term->count + names->count))) return;
    if (names != &NOTHING) types &= types_named(names);
    if (terms->kinds[n] == LITERAL) {
      types &= literal && !may_be_equal(literal, term) ? 0 : type_of_literal(term);
      literal = term;
    } else if (term->kind == RUSHLIGHT_TRUTH && !term->integer)
      return;
  }
  for (const value *word = words; word < words + 3; word++)
    if (types & type_of_literal(word) && (!literal || may_be_equal(literal, word)))
      add_word(own, to, word);
  if (types & (INTEGERS | FRACTIONS)) add_numbers(own, to, terms, types, literal);
  if (types & STRINGS) add_strings(own, to, terms, literal);
  if (types & ARRAYS) add_arrays(own, to, terms);
  if (types & OBJECTS) add_objects(own, to, terms);
}

/* Takes each branch of the first choice in turn. Their terms add up, which bounds the depth. */
static void add_forms(schema_reader *own, value_forms *to, const schema_terms *terms, int types) {
  if (!may_spend(own, 128)) return;
  int32_t place = 0;
  while (place < terms->count && terms->kinds[place] < ENUM_TERM) place++;
  if (place == terms->count) return add_plain_forms(own, to, terms, types);
  const value *const branches = terms->at[place];
  const term_kind kind = terms->kinds[place];
  for (int32_t a = 0; a < branches->count && is_well(own->owner); a++) {
    schema_terms one = *terms;
    one.count--;
    one.kinds[place] = one.kinds[one.count];
    one.at[place] = one.at[one.count];
    if (kind == ENUM_TERM)
      add_term(own, &one, LITERAL, &branches->items[a]);
    else
      add_schema(own, &one, &branches->items[a]);
    add_forms(own, to, &one, types);
    for (int32_t b = 0; kind == ONE_OF && b < a && is_well(own->owner); b++) {
      schema_terms both = one;
      both.are_for_proof = 1;
      add_schema(own, &both, &branches->items[b]);
      add_forms(own, &own->overlaps, &both, types);
    }
  }
}
