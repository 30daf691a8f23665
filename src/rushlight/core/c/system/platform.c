/* The only file that calls the system, or the C library beyond <string.h> and <math.h>. */

#if defined(__ANDROID__)
#define __errno_location __errno /* Bionic's name, for a build that has only musl's headers */
#endif

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#if !defined(__wasm__)
#include <pthread.h>
#include <sched.h>
#endif

#if defined(_WIN32)
#include <io.h>
#include <windows.h>
#elif !defined(__wasm__)
#define IS_POSIX
#include <dlfcn.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#endif

/* Memory */

/* calloc leaves large blocks for the system to zero, and no aligned allocator does. */
void *rl_system_allocate(size_t bytes, int must_be_zero) {
  const size_t padded = bytes + RL_ALIGNMENT;
  if (padded < bytes) return NULL;
  uint8_t *const memory = must_be_zero ? calloc(1, padded) : malloc(padded);
  if (!memory) return NULL;
  const uint8_t skipped = RL_ALIGNMENT - (uintptr_t)memory % RL_ALIGNMENT;
  memory[skipped - 1] = skipped;
  return memory + skipped;
}

void rl_system_release(void *memory) {
  if (memory) free((uint8_t *)memory - ((uint8_t *)memory)[-1]);
}

void rl_forget_pages(const void *mapped, size_t bytes) {
#if defined(MADV_DONTNEED) && defined(IS_POSIX)
  const size_t page = (size_t)sysconf(_SC_PAGESIZE), skipped = -(uintptr_t)mapped % page;
  if (bytes >= skipped + page)
    madvise((char *)mapped + skipped, (bytes - skipped) / page * page, MADV_DONTNEED);
#else
  (void)mapped, (void)bytes;
#endif
}

void rl_expect_use(void *memory, size_t bytes) {
#if defined(MADV_HUGEPAGE)
  const size_t skipped = -(uintptr_t)memory % RL_MAPPING_STEP;
  if (bytes >= 4 << 20) madvise((char *)memory + skipped, bytes - skipped, MADV_HUGEPAGE);
#else
  (void)memory, (void)bytes;
#endif
}

/* Text, time and chance */

size_t rl_format(char *to, size_t room, const char *format, va_list arguments) {
  const int wanted = vsnprintf(to, room, format, arguments);
  return wanted < 0 ? 0 : (size_t)wanted < room ? (size_t)wanted : room - 1;
}

const char *rl_system_error(void) { return strerror(errno); }

static int64_t in_nanoseconds(struct timespec time) {
  return (int64_t)((uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec);
}

static int64_t read_clock(clockid_t clock) {
  struct timespec now = {0};
  clock_gettime(clock, &now);
  return in_nanoseconds(now);
}

int64_t rl_nanoseconds(void) { return read_clock(CLOCK_MONOTONIC); }

uint64_t rl_entropy(void) {
  const uint64_t now = (uint64_t)read_clock(CLOCK_REALTIME);
#if defined(__wasm__)
  return now;
#else
  return now ^ (uint64_t)getpid() << 40 ^ (uintptr_t)&now << 16;
#endif
}

rl_date rl_today(void) {
  const time_t now = (time_t)(read_clock(CLOCK_REALTIME) / 1000000000);
  struct tm local = {0};
#if defined(_WIN32)
  localtime_s(&local, &now);
#else
  localtime_r(&now, &local);
#endif
  return (rl_date){local.tm_year + 1900, local.tm_mon + 1, local.tm_mday};
}

/* Threads */

int32_t rl_count_cores(void) {
#if defined(__linux__)
  uint64_t allowed[RL_MOST_THREADS / 64] = {0};
  if (sched_getaffinity(0, sizeof allowed, (cpu_set_t *)allowed)) return RL_MOST_THREADS;
  int32_t count = 0;
  for (int word = 0; word < RL_MOST_THREADS / 64; word++)
    count += __builtin_popcountll(allowed[word]);
  return count;
#elif defined(_WIN32)
  SYSTEM_INFO system;
  GetSystemInfo(&system);
  return (int32_t)system.dwNumberOfProcessors;
#elif defined(__wasm__)
  return 1;
#else
  return (int32_t)sysconf(_SC_NPROCESSORS_ONLN);
#endif
}

#if defined(__wasm__)
int rl_start_thread(rl_thread *thread, void *(*serve)(void *), void *argument) { return 0; }
void rl_join_thread(rl_thread *thread) {}
void rl_yield(void) {}
void rl_make_bell(rl_bell *bell) {}
void rl_destroy_bell(rl_bell *bell) {}
void rl_await_bell(rl_bell *bell, const atomic_uint *number, unsigned seen) {}
void rl_ring_bell(rl_bell *bell) {}
void rl_make_lock(rl_lock *lock) {}
void rl_destroy_lock(rl_lock *lock) {}
void rl_acquire(rl_lock *lock) {}
void rl_release(rl_lock *lock) {}
int64_t rl_process(void) { return 1; }
#else
enum { STACK_BYTES = 2 << 20 }; /* the kernels in a format 1 file keep large tiles there */

typedef struct bell_parts {
  pthread_mutex_t lock;
  pthread_cond_t wake;
} bell_parts;
_Static_assert(sizeof(bell_parts) <= sizeof(rl_bell), "a bell must fit");
_Static_assert(sizeof(pthread_t) <= sizeof(rl_thread), "a thread must fit");

int rl_start_thread(rl_thread *thread, void *(*serve)(void *), void *argument) {
  pthread_attr_t attributes;
  if (pthread_attr_init(&attributes)) return 0;
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  const int failure = pthread_create((pthread_t *)thread, &attributes, serve, argument);
  pthread_attr_destroy(&attributes);
  return !failure;
}

void rl_join_thread(rl_thread *thread) { pthread_join(*(pthread_t *)thread, NULL); }
void rl_yield(void) { sched_yield(); }

void rl_make_bell(rl_bell *bell) {
  *(bell_parts *)bell = (bell_parts){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
}

void rl_destroy_bell(rl_bell *bell) {
  bell_parts *const own = (bell_parts *)bell;
  pthread_cond_destroy(&own->wake);
  pthread_mutex_destroy(&own->lock);
}

void rl_await_bell(rl_bell *bell, const atomic_uint *number, unsigned seen) {
  bell_parts *const own = (bell_parts *)bell;
  pthread_mutex_lock(&own->lock);
  while (atomic_load(number) == seen) pthread_cond_wait(&own->wake, &own->lock);
  pthread_mutex_unlock(&own->lock);
}

void rl_ring_bell(rl_bell *bell) {
  bell_parts *const own = (bell_parts *)bell;
  pthread_mutex_lock(&own->lock);
  pthread_cond_broadcast(&own->wake);
  pthread_mutex_unlock(&own->lock);
}

_Static_assert(sizeof(pthread_mutex_t) <= sizeof(rl_lock), "a lock must fit");

void rl_make_lock(rl_lock *lock) { pthread_mutex_init((pthread_mutex_t *)lock, NULL); }
void rl_destroy_lock(rl_lock *lock) { pthread_mutex_destroy((pthread_mutex_t *)lock); }
void rl_acquire(rl_lock *lock) { pthread_mutex_lock((pthread_mutex_t *)lock); }
void rl_release(rl_lock *lock) { pthread_mutex_unlock((pthread_mutex_t *)lock); }
int64_t rl_process(void) { return getpid(); }
#endif

/* Files */

enum { LONGEST_PATH = 4096 };

void rl_close_file(int descriptor) { close(descriptor); }

#if defined(_WIN32)
static int widen(const char *path, wchar_t wide[LONGEST_PATH]) {
  if (MultiByteToWideChar(CP_UTF8, 0, path, -1, wide, LONGEST_PATH)) return 1;
  errno = ENAMETOOLONG;
  return 0;
}

int rl_open_file(const char *path) {
  wchar_t wide[LONGEST_PATH];
  return widen(path, wide) ? _wopen(wide, O_RDONLY | O_BINARY | O_NOINHERIT) : -1;
}

static int create_file(const char *path) {
  wchar_t wide[LONGEST_PATH];
  const int flags = O_WRONLY | O_CREAT | O_EXCL | O_BINARY | O_NOINHERIT;
  return widen(path, wide) ? _wopen(wide, flags, S_IREAD | S_IWRITE) : -1;
}

static int64_t fill_file(int descriptor, const void *data, size_t bytes) {
  return _write(descriptor, data, (unsigned)bytes);
}

/* With nowhere to go, or if it cannot be moved, it is deleted. */
static int move_file(const char *from, const char *to) {
  wchar_t old[LONGEST_PATH], new[LONGEST_PATH];
  if (!widen(from, old)) return -1;
  if (to && widen(to, new) && MoveFileExW(old, new, MOVEFILE_REPLACE_EXISTING)) return 0;
  return DeleteFileW(old), -1;
}

int rl_stamp_file(int descriptor, rl_stamp *stamp) {
  struct _stat64 status;
  if (_fstat64(descriptor, &status)) return -1;
  *stamp = (rl_stamp){status.st_size, status.st_mtime, 0, S_ISREG(status.st_mode)};
  return 0;
}

int64_t rl_read_file(int descriptor, void *to, int64_t bytes, int64_t offset) {
  if (_lseeki64(descriptor, offset, SEEK_SET) < 0) return -1;
  return _read(descriptor, to, (unsigned)(bytes < 1 << 30 ? bytes : 1 << 30));
}
#else
/* Opening a pipe must not wait for its writer. */
int rl_open_file(const char *path) { return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); }

static int create_file(const char *path) {
  return open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

/* Unlike write, this cannot reach a terminal or a pipe. */
static int64_t fill_file(int descriptor, const void *data, size_t bytes) {
  return pwrite(descriptor, data, bytes, 0);
}

/* With nowhere to go, or if it cannot be moved, it is deleted. */
static int move_file(const char *from, const char *to) {
  return to && !rename(from, to) ? 0 : (unlink(from), -1);
}

int rl_stamp_file(int descriptor, rl_stamp *stamp) {
  struct stat status;
  if (fstat(descriptor, &status)) return -1;
#if defined(__APPLE__)
  const struct timespec written = status.st_mtimespec, touched = status.st_ctimespec;
#else
  const struct timespec written = status.st_mtim, touched = status.st_ctim;
#endif
  *stamp = (rl_stamp){status.st_size, in_nanoseconds(written), in_nanoseconds(touched),
                      S_ISREG(status.st_mode)};
  return 0;
}

int64_t rl_read_file(int descriptor, void *to, int64_t bytes, int64_t offset) {
  for (;;) {
    const int64_t count = pread(descriptor, to, bytes < 1 << 30 ? (size_t)bytes : 1 << 30, offset);
    if (count >= 0 || errno != EINTR) return count;
  }
}
#endif

int rl_replace_file(const char *path, const void *data, size_t bytes) {
  char draft[LONGEST_PATH];
  const int length =
      snprintf(draft, sizeof draft, "%s.%llx", path, (unsigned long long)rl_entropy());
  const int descriptor = length < LONGEST_PATH && bytes < INT32_MAX ? create_file(draft) : -1;
  if (descriptor < 0) return -1;
  const int is_written = fill_file(descriptor, data, bytes) == (int64_t)bytes;
  return move_file(draft, !close(descriptor) && is_written ? path : NULL);
}

#if defined(IS_POSIX)
int rl_is_read_only(int descriptor) {
  struct stat status;
  struct statvfs volume;
  return (!fstat(descriptor, &status) && !(status.st_mode & 0222)) ||
         (!fstatvfs(descriptor, &volume) && volume.f_flag & ST_RDONLY);
}

void *rl_map_file(int descriptor, int64_t offset, size_t bytes) {
  void *const mapping = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, descriptor, offset);
  return mapping == MAP_FAILED ? NULL : mapping;
}

void rl_unmap(void *memory, size_t bytes) { munmap(memory, bytes); }
#else
int rl_is_read_only(int descriptor) { return 0; }
void *rl_map_file(int descriptor, int64_t offset, size_t bytes) { return NULL; }
void rl_unmap(void *memory, size_t bytes) {}
#endif

#if defined(__linux__)
int rl_take_lease(int descriptor) {
  char path[32];
  (void)snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
  const int own = rl_open_file(path); /* since threads and children would share a lease */
  /* The holder is told of a writer by a signal, and this one is ignored by default. */
  if (own < 0 || !(fcntl(own, F_SETSIG, SIGURG) || fcntl(own, F_SETLEASE, F_RDLCK))) return own;
  close(own);
  return -1;
}

void rl_end_lease(int lease) {
  fcntl(lease, F_SETLEASE, F_UNLCK);
  close(lease);
}
#else
int rl_take_lease(int descriptor) { return -1; }
void rl_end_lease(int lease) {}
#endif

/* The system's libraries */

#if !RL_OPENS_LIBRARIES /* So that what has no delegates needs no libdl. */
#elif defined(_WIN32)
void *rl_open_library(const char *name, int keeps_to_itself, const char **why) {
  wchar_t wide[LONGEST_PATH];
  *why = "Windows cannot load it";
  return !name ? GetModuleHandleW(NULL) : widen(name, wide) ? LoadLibraryW(wide) : NULL;
}

rl_any_function rl_find_function(void *library, const char *name) {
  return (rl_any_function)GetProcAddress(library, name);
}

#else
#if !defined(RTLD_DEEPBIND)
#define RTLD_DEEPBIND 0
#endif

void *rl_open_library(const char *name, int keeps_to_itself, const char **why) {
  /* An app's sanitiser would end the process rather than allow it. */
  const int is_deep = keeps_to_itself && !dlsym(RTLD_DEFAULT, "__sanitizer_print_stack_trace");
  void *const library = dlopen(name, RTLD_NOW | RTLD_LOCAL | (is_deep ? RTLD_DEEPBIND : 0));
  if (!library) *why = dlerror();
  return library;
}

rl_any_function rl_find_function(void *library, const char *name) {
  return (rl_any_function)dlsym(library, name);
}
#endif

/* Machine code */

#if defined(RL_LOADS_ELF)
#include <math.h>
#include <sys/auxv.h>

size_t rl_page_bytes(void) { return getauxval(AT_PAGESZ); }

void *rl_map_zeros(size_t bytes) {
  void *const pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return pages == MAP_FAILED ? NULL : pages;
}

int rl_protect(void *pages, size_t bytes, int is_writable, int is_executable) {
#if defined(__aarch64__)
  /* The kernel makes the caches agree when a page first becomes executable. */
#elif !defined(__x86_64__)
  if (is_executable) __builtin___clear_cache(pages, (char *)pages + bytes);
#endif
  const int rights = (is_writable ? PROT_WRITE : 0) | (is_executable ? PROT_EXEC : 0);
  return mprotect(pages, bytes, PROT_READ | rights);
}

/* All of C's mathematics that a kernel may call, or that a compiler may call for it. */
// clang-format off
#define MATHEMATICS(X)                                                                           \
  X(acos) X(acosh) X(asin) X(asinh) X(atan) X(atan2) X(atanh) X(cbrt) X(ceil) X(copysign) X(cos) \
  X(cosh) X(erf) X(erfc) X(exp) X(exp2) X(expm1) X(floor) X(fma) X(fmax) X(fmin) X(fmod)         \
  X(frexp) X(hypot) X(ldexp) X(lgamma) X(log) X(log10) X(log1p) X(log2) X(nearbyint)             \
  X(nextafter) X(pow) X(remainder) X(rint) X(round) X(sin) X(sincos) X(sinh) X(sqrt) X(tan)      \
  X(tanh) X(tgamma) X(trunc)
// clang-format on

/* Compilers call these for a power of ten, and not every C library has them. */
static double own_exp10(double x) { return pow(10, x); }
static float own_exp10f(float x) { return powf(10, x); }

uintptr_t rl_find_import(const char *name) {
#define BOTH(function) ONE(function) ONE(function##f)
#define IMPORTS MATHEMATICS(BOTH) ONE(memcmp) ONE(memcpy) ONE(memmove) ONE(memset)
#define ONE(function) #function "\0"
  const char *known = IMPORTS;
#undef ONE
#define ONE(function) (rl_any_function)(function),
  static const rl_any_function functions[] = {IMPORTS};
  if (!strcmp(name, "exp10")) return (uintptr_t)own_exp10;
  if (!strcmp(name, "exp10f")) return (uintptr_t)own_exp10f;
  for (size_t n = 0; *known; n++, known += strlen(known) + 1)
    if (!strcmp(name, known)) return (uintptr_t)functions[n];
  return 0;
}

#elif defined(_WIN32)
const char *rl_load_system_library(const void *code, size_t bytes, rl_system_library *library) {
  wchar_t folder[MAX_PATH], *const path = (wchar_t *)library->path;
  if (!GetTempPathW(MAX_PATH, folder) || !GetTempFileNameW(folder, L"rl", 0, path))
    return "no temporary file can be made";
  const HANDLE file = CreateFileW(path, GENERIC_WRITE, 0, NULL, OPEN_EXISTING, 0, NULL);
  DWORD written = 0;
  if (file != INVALID_HANDLE_VALUE) {
    WriteFile(file, code, (DWORD)bytes, &written, NULL);
    CloseHandle(file);
  }
  if (written == bytes && (library->handle = LoadLibraryW(path))) return NULL;
  DeleteFileW(path);
  return written == bytes ? "Windows refuses it" : "no temporary file can be written";
}

void *rl_find_system_symbol(const rl_system_library *library, const char *name) {
  return (void *)GetProcAddress(library->handle, name);
}

void rl_unload_system_library(rl_system_library *library) {
  FreeLibrary(library->handle);
  DeleteFileW((wchar_t *)library->path);
}

#elif defined(IS_POSIX)
/* The name is never used twice, or dlopen would return what was there before. */
const char *rl_load_system_library(const void *code, size_t bytes, rl_system_library *library) {
  const char *const folder = getenv("TMPDIR");
  (void)snprintf(library->path, sizeof library->path, "%s/rushlight-%llx-XXXXXX",
                 folder ? folder : "/tmp", (unsigned long long)rl_entropy());
  const int descriptor = mkstemp(library->path);
  if (descriptor < 0) return "no temporary file can be made";
  const int is_written = write(descriptor, code, bytes) == (ssize_t)bytes;
  close(descriptor);
  if (is_written) library->handle = dlopen(library->path, RTLD_NOW | RTLD_LOCAL);
  unlink(library->path);
  return library->handle ? NULL : is_written ? dlerror() : "no temporary file can be written";
}

void *rl_find_system_symbol(const rl_system_library *library, const char *name) {
  return dlsym(library->handle, name);
}

void rl_unload_system_library(rl_system_library *library) { dlclose(library->handle); }

#else
const char *rl_load_system_library(const void *code, size_t bytes, rl_system_library *library) {
  return "this system cannot load code";
}
void *rl_find_system_symbol(const rl_system_library *library, const char *name) { return NULL; }
void rl_unload_system_library(rl_system_library *library) {}
#endif
