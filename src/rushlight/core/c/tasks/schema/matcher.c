/* Follows JSON a byte at a time. Each reading that is still possible has a cursor in its innermost
 * value, and those round it wait in a list. No cursor is kept that cannot reach the end. */

enum { MOST_CURSORS = MOST_FORMS };

/* The names say what was read last. */
typedef enum cursor_phase {
  PAST_NOTHING,
  PAST_OPENING,
  PAST_COMMA,
  PAST_KEY,
  PAST_COLON,
  PAST_VALUE,
  PAST_BACKSLASH,
  PAST_HEXADECIMAL,
  PAST_FIRST_BYTE,
  PAST_END
} cursor_phase;

typedef struct json_cursor {
  const value_form *form;
  int32_t outer; /* its place among those that wait, or ABSENT */
  int32_t count; /* of bytes, characters, items or members that lie behind it */
  uint32_t hash; /* of a string, or of an object's last key */
  uint8_t phase, may_skip_space;
  union {
    numeral number;
    struct {
      int32_t state, character, least_character, bits_lacking;
    };
    struct {
      int32_t earlier_key; /* the cursor that waited for an object's last key */
      int64_t resumed;     /* the last step at which it stopped waiting */
    };
  };
} json_cursor;
typedef LIST(json_cursor) json_cursors;

typedef struct json_matcher {
  json_cursors waiting, now, next;
  int64_t step;
} json_matcher;

static void feed_cursor(json_matcher *own, json_cursor cursor, int byte);

static int is_whole_cursor(const json_cursor *own) {
  if (own->form->kind == NUMBER_FORM) return is_whole_numeral(own->form, &own->number);
  return own->phase == PAST_END;
}

static void begin_forms(json_matcher *own, const value_form *forms, int64_t count,
                        const json_cursor *outer, int byte) {
  const int32_t place = (int32_t)own->waiting.count;
  const int64_t before = own->next.count;
  if (!EXTEND(&own->waiting, outer, 1)) return;
  for (int64_t n = 0; n < count; n++)
    if (forms[n].is_possible) feed_cursor(own, (json_cursor){&forms[n], place}, byte);
  if (own->next.count == before) own->waiting.count = place;
}

/* Should two hashes collide, a key only has to grow longer. */
static int is_repeated_key(const json_matcher *own, const json_cursor *key) {
  const json_cursor *object = key->outer == ABSENT ? NULL : &own->waiting.at[key->outer];
  if (!object || object->phase != PAST_KEY) return 0;
  for (int32_t n = 0; n < object->form->member_count; n++) {
    const rl_span name = text_of(object->form->members[n].key->literal);
    uint32_t hash = 0;
    for (int64_t place = 0; place < name.bytes;)
      hash = hash_with(hash, next_character(name, &place));
    if (hash == key->hash) return 1;
  }
  for (; object->earlier_key != ABSENT; object = &own->waiting.at[object->earlier_key])
    if (object->hash == key->hash) return 1;
  return 0;
}

static int can_take(const json_cursor *own, int32_t low, int32_t high) {
  return state_taking(own->form, own->state, own->count, low, high) != ABSENT;
}

/* A model that is denied its \n would otherwise go on to spell plain letters in hexadecimal. */
static int can_escape(const json_cursor *own, int32_t low, int32_t high) {
  return can_take(own, low, (int32_t)rl_min(high, ' ' - 1)) ||
         can_take(own, (int32_t)rl_max(low, 0x80), high);
}

/* Of a character, which may come in several parts. */
static int take_bits(json_cursor *own, int32_t bits, int32_t lacking) {
  own->character |= bits << lacking;
  own->bits_lacking = lacking;
  const int32_t low = (int32_t)rl_max(own->character, own->least_character);
  const int32_t high = (int32_t)rl_min(own->character | ((1 << lacking) - 1), LAST_CHARACTER);
  const int32_t state = state_taking(own->form, own->state, own->count, low, high);
  if (own->phase == PAST_HEXADECIMAL && !can_escape(own, low, high)) return 0;
  if (!lacking) {
    own->hash = hash_with(own->hash, own->character);
    own->state = state;
    own->count++;
    own->character = own->least_character = 0;
    own->phase = PAST_OPENING;
  }
  return state != ABSENT;
}

static int feed_string(const json_matcher *matcher, json_cursor *own, int byte) {
  static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
  if (byte < ' ') return 0;
  switch (own->phase) {
    case PAST_NOTHING: own->phase = PAST_OPENING; return byte == '"';
    case PAST_FIRST_BYTE:
      return byte >> 6 == 2 && take_bits(own, byte & 0x3f, own->bits_lacking - 6);
    case PAST_HEXADECIMAL: {
      json_reader digit = {{&(char){(char)byte}, 1}};
      const int bits = read_hexadecimal(&digit, 1);
      return !digit.flaw && take_bits(own, bits, own->bits_lacking - 4);
    }
    case PAST_BACKSLASH: {
      const char *const letter = strchr(letters, byte);
      if (letter) return take_bits(own, meanings[letter - letters], 0);
      own->phase = PAST_HEXADECIMAL;
      return byte == 'u' && take_bits(own, 0, 16);
    }
    default: break;
  }
  if (byte == '"') {
    own->phase = PAST_END;
    return !characters_needed(own->form, own->state, own->count) &&
           !(is_repeated_key(matcher, own) && can_take(own, 0, LAST_CHARACTER));
  }
  if (byte == '\\') {
    own->phase = PAST_BACKSLASH;
    return can_escape(own, 0, 0xffff) || can_take(own, '"', '"') || can_take(own, '\\', '\\');
  }
  if (byte < 0x80) return take_bits(own, byte, 0);
  const int rest = 1 + (byte >= 0xe0) + (byte >= 0xf0);
  own->phase = PAST_FIRST_BYTE;
  own->least_character = rest == 1 ? 0x80 : rest == 2 ? 0x800 : 0x10000;
  return is_between(byte, 0xc2, 0xf4) && take_bits(own, byte & 0x3f >> rest, 6 * rest);
}

static const value_shape *shape_of_member(const value_form *form, int32_t n) {
  return n < form->member_count ? form->members[n].shape : form->rest;
}

/* Properties come in the schema's order. Gives whether one can come, and begins each if `matcher`
 * is not null. */
static int begin_keys(json_matcher *matcher, json_cursor own, int byte) {
  const value_form *const form = own.form;
  int is_any = 0;
  own.phase = PAST_KEY;
  for (; own.count <= form->member_count; own.count++) {
    const form_member *const member =
        own.count < form->member_count ? &form->members[own.count] : NULL;
    if (shape_of_member(form, own.count)->is_possible && (member || form->key_count)) {
      is_any = 1;
      if (matcher)
        begin_forms(matcher, member ? member->key : form->keys, member ? 1 : form->key_count, &own,
                    byte);
    }
    if (member && member->is_required) break;
  }
  return is_any;
}

static int may_close(const json_cursor *own) {
  for (int32_t n = own->count; n < own->form->member_count; n++)
    if (own->form->members[n].is_required) return 0;
  return own->count >= own->form->least;
}

/* Gives whether the cursor itself goes on. The values that begin inside it are added here. */
static int feed_container(json_matcher *matcher, json_cursor *own, int byte) {
  const value_form *const form = own->form;
  const int is_object = form->kind == OBJECT_FORM, may_skip_space = own->may_skip_space;
  const cursor_phase phase = own->phase;
  const value_shape *const shape = shape_of_member(form, own->count);
  const int has_room = is_object || (own->count < form->most && shape->is_possible);
  own->may_skip_space = 0;
  if (byte == ' ') return may_skip_space;
  if (phase == PAST_NOTHING) {
    own->phase = PAST_OPENING;
    own->earlier_key = ABSENT;
    return byte == (is_object ? '{' : '[');
  }
  if (byte == (is_object ? '}' : ']')) {
    own->phase = PAST_END;
    return (phase == PAST_OPENING || phase == PAST_VALUE) && may_close(own);
  }
  if (phase == PAST_KEY || phase == PAST_VALUE) {
    own->may_skip_space = 1;
    own->phase = phase == PAST_KEY ? PAST_COLON : PAST_COMMA;
    if (phase == PAST_KEY) return byte == ':';
    return byte == ',' && (is_object ? begin_keys(NULL, *own, byte) : has_room);
  }
  if (is_object && phase != PAST_COLON) {
    if (byte == '"') begin_keys(matcher, *own, byte);
  } else if (has_room) {
    own->phase = PAST_VALUE;
    own->count += !is_object || own->count < form->member_count;
    begin_forms(matcher, shape->forms.at, shape->forms.count, own, byte);
  }
  return 0;
}

/* It goes three calls deep at most: out of a value that has ended, or into one that begins. */
static void feed_cursor(json_matcher *own, json_cursor cursor, int byte) {
  const value_form *const form = cursor.form;
  if (byte && strchr(",:]}", byte) && cursor.outer != ABSENT && is_whole_cursor(&cursor)) {
    json_cursor *const waiting = &own->waiting.at[cursor.outer];
    if (waiting->resumed == own->step) return; /* by another reading of the same value */
    waiting->resumed = own->step;
    json_cursor outer = *waiting;
    if (outer.phase == PAST_KEY && form->kind == STRING_FORM) {
      outer.hash = cursor.hash;
      outer.earlier_key = cursor.outer;
    }
    return feed_cursor(own, outer, byte);
  }
  if (cursor.phase == PAST_END) return;
  int goes_on;
  if (form->kind == WORD_FORM) {
    goes_on = (uint8_t)form->word.data[cursor.count++] == byte;
    if (cursor.count == form->word.bytes) cursor.phase = PAST_END;
  } else if (form->kind == NUMBER_FORM)
    goes_on = add_to_numeral(form, &cursor.number, byte);
  else if (form->kind == STRING_FORM)
    goes_on = feed_string(own, &cursor, byte);
  else
    goes_on = feed_container(own, &cursor, byte);
  /* Each reading can reach the end by itself, so to drop some only narrows the choice. */
  if (goes_on && own->next.count < MOST_CURSORS) EXTEND(&own->next, &cursor, 1);
}

/* Gives whether any reading is left, and leaves those in `now`. The text must not be empty. */
static int feed_text(json_matcher *own, const json_cursor *cursors, int64_t count, rl_span text) {
  for (int64_t place = 0; place < text.bytes && count; place++) {
    own->step++;
    own->next.count = 0;
    for (int64_t n = 0; n < count; n++) feed_cursor(own, cursors[n], (uint8_t)text.data[place]);
    const json_cursors spare = own->now;
    own->now = own->next;
    own->next = spare;
    cursors = own->now.at;
    count = own->now.count;
  }
  return count > 0;
}
