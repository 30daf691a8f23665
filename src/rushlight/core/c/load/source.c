/* Gets a file's bytes into memory, and notices if a mapped one is overwritten. */

/* A smaller file has little to share, and its runs are too short to bear the checks. */
enum { LEAST_MAPPED_BYTES = 4 << 20 };

/* Gives null, or why it could not. */
static const char *read_fully(int descriptor, char *to, int64_t bytes, int64_t offset) {
  for (int64_t done = 0, count; done < bytes; done += count) {
    count = rl_read_file(descriptor, to + done, bytes - done, offset + done);
    if (count <= 0) return count ? rl_system_error() : "it grew shorter as it was read";
  }
  return NULL;
}

static const char *stamp_regular_file(int descriptor, rl_stamp *stamp) {
  if (descriptor < 0 || rl_stamp_file(descriptor, stamp) < 0) return rl_system_error();
  return stamp->is_regular ? NULL : "it is a folder, a pipe or a device";
}

static int cannot_read(loading *load, const char *why) {
  return fail(&load->outcome, RUSHLIGHT_CANNOT_READ,
              "Cannot read %s: %s. Give the path of a .rush file.", load->label, why);
}

static int copy_part(loading *load, int descriptor, int64_t offset, int64_t bytes) {
  rl_file *const file = load->file;
  char start[sizeof RL_MAGIC - 1] = {0};
  const char *problem = read_fully(descriptor, start, rl_min(bytes, sizeof start), offset);
  if (problem) return cannot_read(load, problem);
  /* A little of a stranger will do, to say what it is. */
  if (memcmp(start, RL_MAGIC, sizeof start) != 0) bytes = rl_min(bytes, RL_HEADER_BYTES);
  char *const copy = add_to_chain(&file->memory, &file->allocator, bytes, 0, &load->outcome);
  if (!copy) return 0;
  rl_expect_use(copy, (size_t)bytes);
  file->source.data = copy;
  file->source.bytes = bytes;
  problem = read_fully(descriptor, copy, bytes, offset);
  return !problem || cannot_read(load, problem);
}

static int map_part(source *own, int descriptor, int64_t offset, int64_t bytes) {
  const int64_t lead = offset % RL_MAPPING_STEP;
  if (!bytes || (uint64_t)(lead + bytes) > SIZE_MAX / 2) return 0;
  own->mapped_bytes = (size_t)(lead + bytes);
  if (!(own->mapping = rl_map_file(descriptor, offset - lead, own->mapped_bytes))) return 0;
  own->data = (const char *)own->mapping + lead;
  own->bytes = bytes;
  return own->is_mapped = 1;
}

/* Kernels load vectors from any boundary of a float. The reader copies wider weights if need be. */
static int take_descriptor(loading *load, int descriptor, int64_t offset, int64_t bytes) {
  rl_stamp stamp = {0};
  const char *const problem = stamp_regular_file(descriptor, &stamp);
  if (problem) return cannot_read(load, problem);
  if (bytes > stamp.bytes - offset) return cannot_read(load, "that part lies past its end");
  return (offset % (int64_t)sizeof(float) == 0 &&
          map_part(&load->file->source, descriptor, offset, bytes)) ||
         copy_part(load, descriptor, offset, bytes);
}

/* If it maps the file under a lease, the caller must end that once the file has been read. */
static int take_path(loading *load, const char *path, int *lease) {
  source *const own = &load->file->source;
  const int descriptor = rl_open_file(path);
  const char *problem = stamp_regular_file(descriptor, &own->stamp);
  if (!problem && own->stamp.bytes >= LEAST_MAPPED_BYTES) {
    own->takes_leases = (*lease = rl_take_lease(descriptor)) >= 0;
    problem = stamp_regular_file(descriptor, &own->stamp); /* now that it cannot change */
    if (!problem && (own->takes_leases || rl_is_read_only(descriptor)) &&
        map_part(own, descriptor, 0, own->stamp.bytes)) {
      own->descriptor = descriptor;
      return 1;
    }
  }
  problem ? cannot_read(load, problem) : copy_part(load, descriptor, 0, own->stamp.bytes);
  if (descriptor >= 0) rl_close_file(descriptor);
  return is_well(load);
}

static int take_bytes(loading *load, const void *data, int64_t bytes) {
  source *const own = &load->file->source;
  own->data = (uintptr_t)data % RL_ALIGNMENT ? copy_of(load, data, bytes) : data;
  own->bytes = bytes;
  own->is_mapped = load->host.has_mapped && own->data == data;
  return is_well(load);
}

static void close_source(const source *own) {
  if (own->mapping) rl_unmap(own->mapping, own->mapped_bytes);
  if (own->descriptor >= 0) rl_close_file(own->descriptor);
}

/* One model's watch over a mapped file. */
typedef struct watch {
  rl_stamp checked; /* when the file was last found to be the one that was loaded */
  int lease;
} watch;

static int is_unwritten(rl_stamp a, rl_stamp b) {
  return a.bytes == b.bytes && a.written == b.written;
}

static int has_same_segments(const rl_file *file) {
  EACH (segment, file->program.segments) {
    const char *const data = file->source.data + segment->start;
    if (rl_checksum(data, (size_t)segment->contents.bytes, NULL) != segment->checksum) return 0;
  }
  return 1;
}

/* Every use of the weights lies between these two, which say whether they are as they were. */
static int begin_reading(const rl_file *file, watch *own) {
  const source *const from = &file->source;
  if (from->descriptor < 0) return 1;
  if (from->takes_leases && (own->lease = rl_take_lease(from->descriptor)) < 0) return 0;
  rl_stamp now;
  /* The header too, since some file systems keep times only to the second. */
  if (rl_stamp_file(from->descriptor, &now) == 0 && now.bytes == from->bytes &&
      !memcmp(from->data, file->header, sizeof file->header) &&
      ((is_unwritten(now, own->checked) && now.touched == own->checked.touched) ||
       has_same_segments(file))) {
    own->checked = now;
    return 1;
  }
  if (from->takes_leases) rl_end_lease(own->lease);
  return 0;
}

/* A writer waits only so long, and root needs no permission. */
static int end_reading(const rl_file *file, const watch *own) {
  const source *const from = &file->source;
  if (from->descriptor < 0) return 1;
  rl_stamp now;
  const int is_same = rl_stamp_file(from->descriptor, &now) == 0 && is_unwritten(now, own->checked);
  if (from->takes_leases) rl_end_lease(own->lease);
  return is_same;
}

/* Lets go of the pages of a mapped weight that has been converted. It stays readable. */
static void forget_pages(const source *own, const void *data, int64_t bytes) {
  if (own->is_mapped && (uintptr_t)data - (uintptr_t)own->data < (uint64_t)own->bytes)
    rl_forget_pages(data, (size_t)bytes);
}
