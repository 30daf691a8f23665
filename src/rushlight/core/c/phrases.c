/* The text of errors. A phrase is returned by value, so it lasts until its statement ends. */

#define PRINTS(at) __attribute__((format(printf, at, (at) + 1)))
#define SELDOM __attribute__((cold, noinline))

typedef struct phrase {
  char text[512];
} phrase;

/* For a name that a file may make long and use often. No more of it than this could fit. */
#define NAME "%.255s"

/* Text that was cut short here must still be UTF-8, so a last character of many bytes is dotted. */
static void mend_cut(const char *text, char *end) {
  while (end > text && (end[-1] & 0xc0) == 0x80) *--end = '.';
  if (end > text && end[-1] & 0x80) end[-1] = '.';
}

static void append_list(char *text, size_t room, const char *format, va_list arguments) {
  size_t length = strlen(text);
  length += rl_format(text + length, room - length, format, arguments);
  if (length == room - 1) mend_cut(text, text + length);
}

PRINTS(2) static void append(phrase *to, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  append_list(to->text, sizeof to->text, format, arguments);
  va_end(arguments);
}

static int is_full(const phrase *words) { return strlen(words->text) == sizeof words->text - 1; }

/* A load or a run. Only its first failure counts. */
typedef struct outcome {
  rushlight_status status;
  char message[RUSHLIGHT_ERROR_BYTES];
} outcome;

/* Gives 0, as every function does that returns an int and has failed. */
PRINTS(3) SELDOM static int fail(outcome *own, rushlight_status status, const char *format, ...) {
  if (own->status) return 0;
  own->status = status;
  own->message[0] = 0;
  va_list arguments;
  va_start(arguments, format);
  append_list(own->message, sizeof own->message, format, arguments);
  va_end(arguments);
  return 0;
}

/* Of texts that lie end to end, which takes less room than a table of them. */
static const char *nth_text(const char *texts, int64_t n) {
  while (n--) texts += strlen(texts) + 1;
  return texts;
}

static int fail_plainly(outcome *own, rushlight_status status) {
  return fail(own, status, "%s", rushlight_status_message(status));
}

static phrase with_commas(int64_t number) {
  phrase words = {0};
  int64_t unit = 1;
  while (number / unit >= 1000) unit *= 1000;
  append(&words, "%jd", number / unit);
  while (unit /= 1000) append(&words, ",%03jd", number / unit % 1000);
  return words;
}

static phrase spell_shape(const int64_t *shape, int32_t rank) {
  phrase words = {"("};
  for (int32_t axis = 0; axis < rank && !is_full(&words); axis++)
    append(&words, "%s%jd", axis ? ", " : "", shape[axis]);
  append(&words, rank == 1 ? ",)" : ")");
  return words;
}
