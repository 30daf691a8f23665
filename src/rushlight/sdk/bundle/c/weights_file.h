/* The weights file, which another program may overwrite or shorten in place at any time.
 *
 * So it is mapped only where a run can keep writers waiting, or where none is allowed, and is
 * otherwise copied. A library may not take over SIGBUS, which a shortened mapping would raise. */

#if !defined(_WIN32) && !defined(__wasm__)
#define CAN_MAP_FILES
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#endif

/* A smaller file has little to share, and its runs are too short to bear the checks. */
enum { LEAST_MAPPED_BYTES = 4 << 20 };

/* Clones share one of these. */
typedef struct weights_file {
  const char *data;
  size_t bytes;
  void *owner, *mapping;
  int descriptor, takes_leases; /* of a mapped one */
  atomic_int users;
} weights_file;

typedef struct file_stamp {
  int64_t bytes;
  struct timespec written, touched; /* the last also moves when the file is only renamed or replaced */
} file_stamp;

static int copy_file(const char *path, weights_file *file) {
  FILE *const stream = fopen(path, "rb");
  if (!stream) return 0;
#if defined(_WIN32)
  const int64_t size = _fseeki64(stream, 0, SEEK_END) ? -1 : _ftelli64(stream);
#else
  const int64_t size = fseeko(stream, 0, SEEK_END) ? -1 : ftello(stream);
#endif
  void *const data = size < 0 ? NULL : allocate(size, &file->owner);
  rewind(stream);
  file->data = data;
  file->bytes = data ? fread(data, 1, size, stream) : 0;
  const int is_read = data && !ferror(stream);
  fclose(stream);
  return is_read;
}

#if defined(__linux__)
/* Whoever now opens the file to write it waits for `end_lease`. Negative if one already has. */
static int take_lease(int descriptor) {
  char path[32];
  snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
  const int own = open(path, O_RDONLY | O_CLOEXEC); /* since threads and children would share a lease */
  /* The holder is told of a writer by a signal, and this one is ignored by default. */
  if (own < 0 || !(fcntl(own, F_SETSIG, SIGURG) || fcntl(own, F_SETLEASE, F_RDLCK))) return own;
  close(own);
  return -1;
}

static void end_lease(int lease) {
  fcntl(lease, F_SETLEASE, F_UNLCK);
  close(lease);
}
#else
static int take_lease(int descriptor) { return (void)descriptor, -1; }
static void end_lease(int lease) { (void)lease; }
#endif

#if defined(CAN_MAP_FILES)
static file_stamp stamp_of(const weights_file *file) {
  struct stat status;
  if (fstat(file->descriptor, &status)) return (file_stamp){.bytes = -1};
#if defined(__APPLE__)
  return (file_stamp){status.st_size, status.st_mtimespec, status.st_ctimespec};
#else
  return (file_stamp){status.st_size, status.st_mtim, status.st_ctim};
#endif
}

static int is_read_only(int descriptor, const struct stat *status) {
  struct statvfs volume;
  return !(status->st_mode & 0222) || (!fstatvfs(descriptor, &volume) && volume.f_flag & ST_RDONLY);
}

static int map_file(const char *path, weights_file *file) {
  struct stat status;
  const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return 0;
  const int is_large = !fstat(descriptor, &status) && status.st_size >= LEAST_MAPPED_BYTES;
  const int lease = is_large ? take_lease(descriptor) : -1;
  if (lease >= 0) end_lease(lease);
  const int is_safe = lease >= 0 || (is_large && is_read_only(descriptor, &status));
  void *const mapping = is_safe ? mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0) : MAP_FAILED;
  if (mapping == MAP_FAILED) return close(descriptor), 0;
  file->data = file->mapping = mapping;
  file->bytes = status.st_size;
  file->descriptor = descriptor;
  file->takes_leases = lease >= 0;
  return 1;
}

static void unmap_file(weights_file *file) {
  munmap(file->mapping, file->bytes);
  close(file->descriptor);
}
#else
static file_stamp stamp_of(const weights_file *file) { return (file_stamp){.bytes = file->bytes}; }
static int map_file(const char *path, weights_file *file) { return (void)path, (void)file, 0; }
static void unmap_file(weights_file *file) { (void)file; }
#endif

static void release_file(weights_file *file) {
  if (atomic_fetch_sub(&file->users, 1) != 1) return;
  if (file->mapping) unmap_file(file);
  free(file->owner);
  free(file);
}

static int is_same_time(struct timespec a, struct timespec b) { return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec; }
static int is_unwritten(file_stamp a, file_stamp b) { return a.bytes == b.bytes && is_same_time(a.written, b.written); }
static int is_untouched(file_stamp a, file_stamp b) { return is_unwritten(a, b) && is_same_time(a.touched, b.touched); }
