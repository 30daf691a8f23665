/* Notes in the app's cache folder. Losing one costs only time, so nothing here can fail an attempt.
 * Each begins with a checksum, since some drivers crash on a pipeline cache that is damaged. */

enum { NOTE_HEAD_BYTES = 8, LONGEST_NOTE = 1 << 30 };

/* Null if there is no folder. */
static const char *path_of_note(const attempt *own, const char *folder, uint64_t key) {
  const size_t room = folder ? strlen(folder) + sizeof "/0123456789abcdef.gpu" : 0;
  char *const path = folder ? gpu_array(own, 1, room) : NULL;
  phrase name = {0};
  if (!path) return NULL;
  append(&name, "/%016jx.gpu", (uintmax_t)key);
  return memcpy(strchr(strcpy(path, folder), 0), name.text, strlen(name.text)), path;
}

static uint64_t note_checksum(uint64_t key, const char *contents, int64_t bytes) {
  return key ^ rl_checksum(contents, (size_t)bytes, NULL);
}

/* It is empty if there is none. */
static rl_span read_note(const attempt *own, const char *folder, uint64_t key) {
  const attempt aside = {own->gpu, own->from, &(outcome){0}, own->owner};
  const char *const path = path_of_note(&aside, folder, key);
  const int descriptor = path ? rl_open_file(path) : ABSENT;
  rl_stamp stamp;
  if (descriptor < 0) return (rl_span){0};
  char *const note = !stamp_regular_file(descriptor, &stamp) &&
                             is_between(stamp.bytes, NOTE_HEAD_BYTES, LONGEST_NOTE)
                         ? gpu_array(&aside, stamp.bytes, 1)
                         : NULL;
  const int is_read = note && !read_fully(descriptor, note, stamp.bytes, 0);
  rl_close_file(descriptor);
  if (!is_read) return (rl_span){0};
  const rl_span contents = {note + NOTE_HEAD_BYTES, stamp.bytes - NOTE_HEAD_BYTES};
  return little_endian(note, NOTE_HEAD_BYTES) == note_checksum(key, contents.data, contents.bytes)
             ? contents
             : (rl_span){0};
}

/* The contents follow room for the head. */
static void write_note(const attempt *own, const char *folder, uint64_t key, char *note,
                       int64_t bytes) {
  const attempt aside = {own->gpu, own->from, &(outcome){0}, &(estate){0}};
  const char *const path = path_of_note(&aside, folder, key);
  memcpy(note, &(uint64_t){note_checksum(key, note + NOTE_HEAD_BYTES, bytes)}, NOTE_HEAD_BYTES);
  if (path) rl_replace_file(path, note, (size_t)(NOTE_HEAD_BYTES + bytes));
  end_attempt(&aside);
}
