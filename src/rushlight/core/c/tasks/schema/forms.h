/* A schema once it has been read. A shape is what may stand at one place in the output: any of its
 * forms, each of which is of one type and has all the keywords that bear on it worked in. */

enum { MOST_SHAPES = 4096, MOST_FORMS = 4096, DEEPEST_SCHEMA = 32, MOST_SCHEMA_STEPS = 100000000 };

/* The strings that some patterns allow. Characters between two edges are alike to it. */
typedef struct automaton {
  LIST(int32_t) edges;
  LIST(int32_t) moves; /* for each state, and each edge but the last */
  int64_t state_count;
  /* For each n up to the least length, and each state: the shortest way to an end that has at
   * least n characters. */
  int32_t *distances;
} automaton;

typedef enum form_kind { WORD_FORM, NUMBER_FORM, STRING_FORM, ARRAY_FORM, OBJECT_FORM } form_kind;

typedef struct value_shape value_shape;
typedef struct value_form value_form;
typedef LIST(value_form) value_forms;

/* A property, or one of an array's first items, which has only a shape. */
typedef struct form_member {
  value_shape *shape;
  const value_form *key;
  int is_required;
} form_member;

struct value_form {
  form_kind kind;
  int is_possible;
  int64_t least, most; /* characters, or items */
  union {
    struct {
      const value *literal;
      rl_span word; /* its JSON */
    };
    struct {
      double low, high;
      int64_t multiple; /* 0 if it need not be whole */
    };
    const automaton *patterns; /* or null */
    struct {
      const form_member *members;
      int32_t member_count, key_count;
      const value_form *keys; /* of other properties */
      value_shape *rest;      /* of other properties, or of later items */
    };
  };
};

/* One of the things that must all hold of a value. The last three are lists to choose from. */
typedef enum term_kind { KEYWORDS, LITERAL, ENUM_TERM, ANY_OF, ONE_OF } term_kind;

typedef struct schema_terms {
  int32_t count;
  /* They serve only to show that nothing fits, so what is hard to judge may be passed over. */
  int32_t are_for_proof;
  uint8_t kinds[DEEPEST_SCHEMA];
  const value *at[DEEPEST_SCHEMA];
} schema_terms;

struct value_shape {
  schema_terms terms;
  value_forms forms;
  int is_possible;
};

typedef struct schema_reader {
  job *owner;
  const value *root;
  LIST(value_shape *) shapes;
  value_forms overlaps; /* what would fit two branches of a oneOf */
  int64_t steps;
} schema_reader;

SELDOM static int refuse_size(const schema_reader *own, const char *excess) {
  return refuse_option(own->owner, "The schema has %s. Simplify it.", excess);
}

/* `reason` follows the keyword and its value. */
SELDOM static int refuse_keyword(const schema_reader *own, const char *name, const value *given,
                                 const char *reason) {
  return refuse_option(own->owner, "The schema's `" NAME "` of %s %s. Change it or leave it out.",
                       name, spell_value(given).text, reason);
}

/* Choices multiply, and so do a pattern's states. This bounds time and memory both. */
static int may_spend(schema_reader *own, int64_t steps) {
  if ((own->steps += steps) > MOST_SCHEMA_STEPS)
    refuse_size(own, "too many choices, properties or patterns");
  return is_well(own->owner);
}
