/* What the runner asks of a system: paths, time, Ctrl-C, and a way to stop. */

#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#if defined(_WIN32)
#include <direct.h>
#include <fcntl.h>
#include <io.h>
#include <locale.h>
#include <windows.h>
#endif
#if !defined(__wasm__)
#include <signal.h>
#endif

enum { FAILED = 1, INTERRUPTED = 130, PATH_BYTES = 4096 };

#if defined(RUNNER_WEIGHTS) || defined(RUNNER_IS_STATIC) || defined(__wasm__)
enum { OPENS_LIBRARIES = 0 };
#else
enum { OPENS_LIBRARIES = 1 };
#endif

static rushlight_model *model;

/* Names come from files, and must not control a terminal. */
static __attribute__((format(printf, 2, 0))) void say_with(FILE *stream, const char *format,
                                                           va_list arguments) {
  char text[2 * PATH_BYTES];
  vsnprintf(text, sizeof text, format, arguments);
  for (const unsigned char *at = (unsigned char *)text; *at; at++)
    fputc((*at < ' ' && *at != '\n') || *at == 127 ? '?' : *at, stream);
}

static __attribute__((format(printf, 2, 3))) void say(FILE *stream, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  say_with(stream, format, arguments);
  va_end(arguments);
}

/* The runner's own memory is left to the system. */
static _Noreturn void end(int status) {
  rushlight_destroy(model);
  fflush(NULL);
  _Exit(status);
}

static __attribute__((format(printf, 2, 0))) void complain(const char *kind, const char *format,
                                                           va_list arguments) {
  fflush(stdout);
  fprintf(stderr, RUNNER_NAME ": %s", kind);
  say_with(stderr, format, arguments);
  fputs("\n", stderr);
}

static _Noreturn __attribute__((format(printf, 1, 2))) void fail(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  complain("", format, arguments);
  va_end(arguments);
  end(FAILED);
}

static __attribute__((format(printf, 1, 2))) void warn(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  complain("warning: ", format, arguments);
  va_end(arguments);
}

static void *need(void *memory) {
  if (!memory) fail("There is not enough memory.");
  return memory;
}

static void *zeroed(size_t count, size_t bytes) { return need(calloc(count + 1, bytes)); }

static double milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void sort_times(double *times, int count) { qsort(times, count, sizeof *times, ascending); }

#if defined(__wasm__)
static const int is_interrupted = 0;
static void defer_interrupts(void) {}
static void allow_interrupts(void) {}
#else
static volatile sig_atomic_t is_interrupted;
static void (*usual_handler)(int);

/* A second Ctrl-C does not wait. */
static void note_interrupt(int number) {
  is_interrupted = 1;
  signal(number, SIG_DFL);
}

/* Until allow_interrupts, Ctrl-C only sets the flag. A job in the background goes on ignoring it.
 */
static void defer_interrupts(void) {
  usual_handler = signal(SIGINT, note_interrupt);
  if (usual_handler == SIG_IGN) signal(SIGINT, SIG_IGN);
}

static void allow_interrupts(void) { signal(SIGINT, usual_handler); }
#endif

static void end_if_interrupted(void) {
  if (!is_interrupted) return;
  fputs(RUNNER_NAME ": Interrupted.\n", stderr);
  end(INTERRUPTED);
}

/* The load may give one, and a run another. */
static void pass_on_warning(void) {
  static const char *last;
  const char *const warning = rushlight_warning(model);
  if (warning != last) warn("%s", last = warning);
}

#if defined(_WIN32)
static char *narrowed(const wchar_t *wide) {
  const int bytes = WideCharToMultiByte(CP_UTF8, 0, wide, -1, NULL, 0, NULL, NULL);
  char *const text = zeroed(bytes, 1);
  WideCharToMultiByte(CP_UTF8, 0, wide, -1, text, bytes, NULL, NULL);
  return text;
}

/* Those that main is given have lost whatever the system's code page cannot spell. */
static char **in_utf8(char **words) {
  int count;
  wchar_t **const wide = need(CommandLineToArgvW(GetCommandLineW(), &count));
  words = zeroed(count, sizeof *words);
  for (int n = 0; n < count; n++) words[n] = narrowed(wide[n]);
  setlocale(LC_CTYPE, ".UTF8");
  _setmode(STDIN_FILENO, _O_BINARY);
  return words;
}

static const char *own_path(const char *first_word) {
  wchar_t path[PATH_BYTES];
  return GetModuleFileNameW(NULL, path, PATH_BYTES) ? narrowed(path) : first_word;
}

static const char HOME[] = "USERPROFILE";

static const char *variable(const char *name) {
  wchar_t wide[64];
  mbstowcs(wide, name, sizeof wide / sizeof *wide);
  const wchar_t *const value = _wgetenv(wide);
  return value && *value ? narrowed(value) : NULL;
}

static int is_separator(char letter) { return letter == '/' || letter == '\\'; }

/* Not every C library here takes paths in UTF-8. It lasts until its statement ends. */
typedef struct wide_path {
  wchar_t text[PATH_BYTES];
} wide_path;

static wide_path widened(const char *path) {
  wide_path wide;
  if (!MultiByteToWideChar(CP_UTF8, 0, path, -1, wide.text, PATH_BYTES)) *wide.text = 0;
  return wide;
}

static FILE *open_file(const char *path, const char *mode) {
  return _wfopen(widened(path).text, widened(mode).text);
}

__attribute__((unused)) static unsigned mode_of(const char *path) {
  struct _stat64 status;
  return _wstat64(widened(path).text, &status) ? 0 : status.st_mode;
}

static int check_access(const char *path, int mode) { return _waccess(widened(path).text, mode); }
static void make_folder(const char *path) { _wmkdir(widened(path).text); }
static void remove_file(const char *path) { _wremove(widened(path).text); }

static int replace_file(const char *from, const char *to) {
  remove_file(to);
  return _wrename(widened(from).text, widened(to).text);
}
#else
static char **in_utf8(char **words) { return words; }

static const char *own_path(const char *first_word) {
  static char path[PATH_BYTES];
  return readlink("/proc/self/exe", path, sizeof path - 1) > 0 ? path : first_word;
}

static const char HOME[] = "HOME";

/* Null if it is unset or empty. */
static const char *variable(const char *name) {
  const char *const value = getenv(name);
  return value && *value ? value : NULL;
}

static int is_separator(char letter) { return letter == '/'; }
static FILE *open_file(const char *path, const char *mode) { return fopen(path, mode); }
static int check_access(const char *path, int mode) { return access(path, mode); }

/* Or 0 if there is no such file. */
__attribute__((unused)) static unsigned mode_of(const char *path) {
  struct stat status;
  return stat(path, &status) ? 0 : status.st_mode;
}

static void make_folder(const char *path) { mkdir(path, 0777); }
static void remove_file(const char *path) { remove(path); }
static int replace_file(const char *from, const char *to) { return rename(from, to); }
#endif

static __attribute__((format(printf, 2, 3))) void spell_path(char *path, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  if (vsnprintf(path, PATH_BYTES, format, arguments) >= PATH_BYTES) fail("A path is too long.");
  va_end(arguments);
}

static void make_folders(const char *folder) {
  char path[PATH_BYTES];
  for (int n = 1; folder[n - 1]; n++) {
    if (folder[n] && !is_separator(folder[n])) continue;
    spell_path(path, "%.*s", n, folder);
    make_folder(path);
  }
}

static void find_beside(const char *first_word, const char *name, char *path) {
  const char *const program = own_path(first_word);
  int length = (int)strlen(program);
  while (length && !is_separator(program[length - 1])) length--;
  spell_path(path, "%.*s%s", length, program, name);
}

/* A file takes its name only once it is whole. */
static FILE *begin_file(const char *path) {
  char partial[PATH_BYTES];
  spell_path(partial, "%s.part", path);
  FILE *const stream = open_file(partial, "wb");
  if (!stream) fail("Cannot write %s: %s.", path, strerror(errno));
  return stream;
}

static void end_file(const char *path, FILE *stream, int is_written) {
  char partial[PATH_BYTES];
  spell_path(partial, "%s.part", path);
  is_written &= !ferror(stream);
  if (!fclose(stream) && is_written && !replace_file(partial, path)) return;
  const int cause = errno;
  remove_file(partial);
  fail("Cannot write %s: %s.", path, strerror(cause));
}

/* It may be a pipe. Both give null, with errno set, on failure. */
static char *read_rest(FILE *stream, size_t *bytes) {
  struct stat status;
  const int has_size = !fstat(fileno(stream), &status) && (uint64_t)status.st_size < SIZE_MAX / 2;
  size_t room = (has_size ? (size_t)status.st_size : 0) + 4096;
  char *data = need(malloc(room));
  /* NOLINTNEXTLINE(clang-analyzer-unix.Stream): it reads again only after a full read */
  for (*bytes = 0; (*bytes += fread(data + *bytes, 1, room - *bytes, stream)) == room;)
    data = need(room < SIZE_MAX / 2 ? realloc(data, room *= 2) : NULL);
  if (!ferror(stream)) return data;
  const int cause = errno;
  free(data);
  errno = cause;
  return NULL;
}

static char *read_whole(const char *path, size_t *bytes) {
  FILE *const stream = open_file(path, "rb");
  if (!stream) return NULL;
  char *const data = read_rest(stream, bytes);
  const int cause = errno;
  fclose(stream);
  errno = cause;
  return data;
}
