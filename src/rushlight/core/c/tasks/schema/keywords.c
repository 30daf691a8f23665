/* From a schema's keywords to the terms that must all hold of a value. */

enum {
  NULLS = 1,
  BOOLEANS = 2,
  INTEGERS = 4,
  FRACTIONS = 8,
  STRINGS = 16,
  ARRAYS = 32,
  OBJECTS = 64,
  ALL_TYPES = 127
};

static const value NO_VALUE_FITS = {RUSHLIGHT_TRUTH};

static void add_term(schema_reader *own, schema_terms *to, term_kind kind, const value *term) {
  if (to->count == DEEPEST_SCHEMA)
    refuse_size(own, "a `$ref` that leads back to itself, or more than 32 rules for one value");
  if (!is_well(own->owner)) return;
  to->kinds[to->count] = (uint8_t)kind;
  to->at[to->count++] = term;
}

/* &NOTHING if term n is not a schema, or lacks it. */
static const value *keyword_of(const schema_terms *terms, int32_t n, const char *name) {
  return terms->kinds[n] == KEYWORDS ? field(terms->at[n], name) : &NOTHING;
}

/* As `field`, for a name that may hold any character. */
static const value *property_of(schema_reader *own, const value *map, rl_span name) {
  const value *found = &NOTHING;
  if (!may_spend(own, 1 + map->count * (1 + name.bytes / 64))) return found;
  EACH_KEY (key, map)
    if (are_equal(text_of(key), name)) found = key + 1;
  return found;
}

static int type_of_literal(const value *literal) {
  switch (literal->kind) {
    case RUSHLIGHT_NONE: return NULLS;
    case RUSHLIGHT_TRUTH: return BOOLEANS;
    case RUSHLIGHT_TEXT: return STRINGS;
    case RUSHLIGHT_LIST: return ARRAYS;
    case RUSHLIGHT_MAP: return OBJECTS;
    default:
      if (!is_number(literal) || !isfinite(number_of(literal))) return 0;
      return floor(number_of(literal)) == number_of(literal) ? INTEGERS : FRACTIONS;
  }
}

/* 0 unless it is a type's name, or a list of them. */
static int types_named(const value *names) {
  const int is_list = names->kind == RUSHLIGHT_LIST;
  int types = 0;
  for (int32_t n = 0; n < (is_list ? names->count : 1); n++) {
    int type = NULLS;
    const char *name = "null\0boolean\0integer\0number\0string\0array\0object\0";
    for (; *name && !is_text(is_list ? &names->items[n] : names, name); type *= 2)
      name = nth_text(name, 1);
    if (!*name) return 0;
    types |= type == FRACTIONS ? INTEGERS | FRACTIONS : type;
  }
  return types;
}

/* `rule` is the letter before a keyword's name, below. */
static int suits_keyword(char rule, const value *given) {
  const int type = type_of_literal(given);
  switch (rule) {
    case 'c': return type == INTEGERS && number_of(given) >= 0;
    case 'w': return type == INTEGERS && number_of(given) > 0 && number_of(given) < 0x1p53;
    case 'n': return type & (INTEGERS | FRACTIONS);
    case 'f': return type == BOOLEANS && !given->integer;
    case 't': return type == STRINGS;
    case 'l': return type == ARRAYS;
    case 'm': return type == OBJECTS;
    case 'y': return types_named(given);
    default: return 1;
  }
}

static int check_keyword(const schema_reader *own, const value *schema, const value *key) {
  static const char keywords[] =
      "ytype\0lenum\0 const\0t$ref\0lallOf\0lanyOf\0loneOf\0 discriminator\0"
      "nminimum\0nmaximum\0nexclusiveMinimum\0nexclusiveMaximum\0wmultipleOf\0"
      "cminLength\0cmaxLength\0tpattern\0tformat\0"
      " items\0lprefixItems\0 additionalItems\0cminItems\0cmaxItems\0funiqueItems\0"
      "mproperties\0lrequired\0 additionalProperties\0 propertyNames\0"
      /* These say nothing of what fits. */
      " $schema\0 $defs\0 definitions\0 $comment\0 title\0 description\0 default\0 examples\0"
      " example\0 deprecated\0 readOnly\0 writeOnly\0 contentEncoding\0 contentMediaType\0";
  const char *known = keywords;
  while (*known && !is_text(key, known + 1)) known = nth_text(known, 1);
  /* Elsewhere, an id would change what a $ref means. */
  if (starts_with(text_of(key), span_of("x-")) || (is_text(key, "$id") && schema == own->root))
    return 1;
  return (*known && suits_keyword(*known, key + 1)) ||
         refuse_keyword(own, text_of(key).data, key + 1, "is not enforced");
}

static const value *follow_reference(schema_reader *own, const value *reference) {
  const char *next = reference->text;
  const value *found = *next++ == '#' ? own->root : &NOTHING;
  string name = {own->owner};
  while (found != &NOTHING && *next == '/' && may_spend(own, 64 + (int64_t)reference->count)) {
    int64_t index = 0;
    for (name.count = 0, next++; *next && *next != '/'; next++) {
      const int is_escape = *next == '~' && is_between(next[1], '0', '1');
      PUSH(&name, is_escape ? "~/"[*++next - '0'] : *next);
      index = is_between(*next, '0', '9') ? rl_min(index * 10 + *next - '0', INT32_MAX) : INT32_MAX;
    }
    const int is_item = found->kind == RUSHLIGHT_LIST && name.count && index < found->count;
    found = is_item ? &found->items[index] : property_of(own, found, span_in(&name));
  }
  if (found == &NOTHING || next != reference->text + reference->count)
    refuse_keyword(own, "$ref", reference, "is no path within the schema, such as #/$defs/Name");
  return found;
}

/* With all that its $ref and allOf bring. Each level adds a term, which bounds the depth. */
static void add_schema(schema_reader *own, schema_terms *to, const value *schema) {
  if (schema->kind != RUSHLIGHT_MAP && schema->kind != RUSHLIGHT_TRUTH)
    refuse_option(own->owner, "A schema must be an object, true or false, not %s.",
                  spell_value(schema).text);
  add_term(own, to, KEYWORDS, schema);
  EACH_KEY (key, schema) {
    const value *const given = key + 1;
    if (!may_spend(own, 64) || !check_keyword(own, schema, key)) return;
    if (is_text(key, "const")) add_term(own, to, LITERAL, given);
    if (is_text(key, "enum")) add_term(own, to, ENUM_TERM, given);
    if (is_text(key, "anyOf")) add_term(own, to, ANY_OF, given);
    if (is_text(key, "oneOf")) add_term(own, to, ONE_OF, given);
    if (is_text(key, "$ref")) add_schema(own, to, follow_reference(own, given));
    if (is_text(key, "allOf"))
      for (int32_t n = 0; n < given->count && is_well(own->owner); n++)
        add_schema(own, to, &given->items[n]);
  }
}

/* For a part of a value. Its schemas are opened later and listed once, so that recursion comes back
 * to the same terms. */
static void add_part_term(schema_reader *own, schema_terms *to, term_kind kind, const value *term) {
  if (kind == KEYWORDS && term->kind == RUSHLIGHT_TRUTH && !term->integer) {
    term = &NO_VALUE_FITS;
    to->count = 0;
  }
  for (int32_t n = 0; n < to->count; n++)
    if (to->at[n] == &NO_VALUE_FITS || (to->at[n] == term && to->kinds[n] == kind)) return;
  if (term != &NOTHING) add_term(own, to, kind, term);
}

/* Its forms are found later. Null on failure. */
static value_shape *shape_for(schema_reader *own, const schema_terms *terms) {
  if (!may_spend(own, 64 + own->shapes.count * 2)) return NULL;
  for (int64_t n = 0; n < own->shapes.count; n++) {
    const schema_terms *const known = &own->shapes.at[n]->terms;
    int32_t same = 0;
    while (same < terms->count && known->at[same] == terms->at[same] &&
           known->kinds[same] == terms->kinds[same])
      same++;
    if (same == terms->count && same == known->count &&
        known->are_for_proof == terms->are_for_proof)
      return own->shapes.at[n];
  }
  if (own->shapes.count == MOST_SHAPES) refuse_size(own, "more than 4,096 parts");
  value_shape *const made = NEW(own->owner, value_shape, 1);
  if (made) *made = (value_shape){*terms, {own->owner}};
  PUSH(&own->shapes, made);
  return made;
}
