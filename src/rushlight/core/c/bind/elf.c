/* Loads a library of kernels from memory, which the system's loader cannot do. The code is trusted,
 * but its file may still be cut short, or be something else altogether. */

#if defined(RL_LOADS_ELF)

typedef struct elf_header {
  uint8_t identity[16];
  uint16_t type, machine;
  uint32_t version;
  uint64_t entry, segments_at, sections_at;
  uint32_t flags;
  uint16_t bytes, segment_bytes, segment_count, section_bytes, section_count, names;
} elf_header;

typedef struct elf_segment {
  uint32_t type, flags;
  uint64_t offset, address, physical, stored_bytes, bytes, alignment;
} elf_segment;

typedef struct elf_section {
  uint32_t name, type;
  uint64_t flags, address, offset, bytes;
  uint32_t link, info;
  uint64_t alignment, entry_bytes;
} elf_section;

typedef struct elf_symbol {
  uint32_t name;
  uint8_t info, other;
  uint16_t section;
  uint64_t address, bytes;
} elf_symbol;

typedef struct elf_relocation {
  uint64_t address;
  uint32_t type, symbol;
  int64_t addend;
} elf_relocation;

enum { ELF_SHARED = 3, ELF_WEAK = 2, ELF_MOST_BYTES = 1 << 30 };
enum { SEGMENT_LOADED = 1, SEGMENT_THREAD_LOCAL = 7, IS_EXECUTABLE = 1, IS_WRITABLE = 2 };
enum {
  SECTION_RELA = 4,
  SECTION_REL = 9,
  SECTION_SYMBOLS = 11,
  SECTION_INIT = 14,
  SECTION_RELR = 19
};

#if defined(__x86_64__)
enum { ELF_MACHINE = 62, ABSOLUTE = 1, GLOBAL_DATA = 6, JUMP_SLOT = 7, RELATIVE = 8 };
#elif defined(__aarch64__)
enum { ELF_MACHINE = 183, ABSOLUTE = 257, GLOBAL_DATA = 1025, JUMP_SLOT = 1026, RELATIVE = 1027 };
#elif defined(__riscv)
enum { ELF_MACHINE = 243, ABSOLUTE = 2, GLOBAL_DATA = 2, JUMP_SLOT = 5, RELATIVE = 3 };
#else
enum { ELF_MACHINE = -1, ABSOLUTE, GLOBAL_DATA, JUMP_SLOT, RELATIVE };
#endif

typedef struct elf {
  rl_span file;
  elf_header header;
  elf_section symbols, names;
  kernel_library *library;
  phrase *problem;
} elf;

static int reject(elf *own, const char *problem, const char *detail) {
  if (!own->problem->text[0]) append(own->problem, "%s%s", problem, detail);
  return 0;
}

/* Item `index` of a table. */
static int read_elf(elf *own, uint64_t table, uint64_t index, void *to, uint64_t bytes) {
  const uint64_t whole = (uint64_t)own->file.bytes;
  if (table > whole || bytes > whole || index * bytes + bytes > whole - table)
    return reject(own, "it is truncated", "");
  memcpy(to, own->file.data + table + index * bytes, bytes);
  return 1;
}

static int read_segment(elf *own, uint32_t index, elf_segment *segment) {
  return read_elf(own, own->header.segments_at, index, segment, sizeof *segment);
}

static int read_section(elf *own, uint32_t index, elf_section *section) {
  return read_elf(own, own->header.sections_at, index, section, sizeof *section);
}

static const char *read_symbol_name(elf *own, uint32_t index, elf_symbol *symbol) {
  char last = 0;
  if (!read_elf(own, own->symbols.offset, index, symbol, sizeof *symbol) ||
      !read_elf(own, own->names.offset, (uint32_t)own->names.bytes - 1, &last, 1))
    return NULL;
  if (!last && symbol->name < (uint32_t)own->names.bytes)
    return own->file.data + own->names.offset + symbol->name;
  reject(own, "a symbol has no name", "");
  return NULL;
}

static int map_segments(elf *own) {
  kernel_library *const library = own->library;
  elf_segment segment;
  for (uint32_t n = 0; n < own->header.segment_count; n++) {
    if (!read_segment(own, n, &segment)) return 0;
    if (segment.type == SEGMENT_THREAD_LOCAL) return reject(own, "it has thread-local data", "");
    if (segment.type != SEGMENT_LOADED) continue;
    if ((segment.address | segment.bytes) >= ELF_MOST_BYTES || segment.stored_bytes > segment.bytes)
      return reject(own, "a segment is absurd", "");
    if (segment.address + segment.bytes > library->image_bytes)
      library->image_bytes = segment.address + segment.bytes;
  }
  if (!(library->image = rl_map_zeros(library->image_bytes)))
    return reject(own, rl_system_error(), "");
  for (uint32_t n = 0; n < own->header.segment_count && read_segment(own, n, &segment); n++)
    if (segment.type == SEGMENT_LOADED &&
        !read_elf(own, segment.offset, 0, library->image + segment.address, segment.stored_bytes))
      return 0;
  return 1;
}

/* Libraries in format 1 files have a thread pool of their own, which is never started. */
static int serves_only_old_pools(const char *name) {
  static const char *const others[] = {"malloc", "free", "clock_gettime", "sched_yield"};
  for (size_t n = 0; n < sizeof others / sizeof *others; n++)
    if (!strcmp(name, others[n])) return 1;
  return !strncmp(name, "pthread_", strlen("pthread_"));
}

static int relocate(elf *own, elf_relocation entry) {
  const kernel_library *const library = own->library;
  uint64_t target = (uintptr_t)library->image;
  if (!entry.type) return 1;
  if (entry.address >= library->image_bytes || library->image_bytes - entry.address < sizeof target)
    return reject(own, "a relocation lies outside it", "");
  if (entry.type != RELATIVE) {
    elf_symbol symbol;
    if (entry.type != ABSOLUTE && entry.type != GLOBAL_DATA && entry.type != JUMP_SLOT)
      return reject(own, "it has a kind of relocation that kernels do not", "");
    const char *const name = read_symbol_name(own, entry.symbol, &symbol);
    if (!name) return 0;
    target = symbol.section ? target + symbol.address : rl_find_import(name);
    if (!target && symbol.info >> 4 != ELF_WEAK && !serves_only_old_pools(name))
      return reject(own, "it needs the function ", name);
  }
  target += (uint64_t)entry.addend;
  memcpy(library->image + entry.address, &target, sizeof target);
  return 1;
}

static int link_sections(elf *own) {
  elf_section section;
  for (uint32_t n = 0; n < own->header.section_count; n++) {
    if (!read_section(own, n, &section)) return 0;
    if (section.type == SECTION_REL || section.type == SECTION_RELR || section.type == SECTION_INIT)
      return reject(own, "it needs more of a loader than kernels do", "");
    if (section.type != SECTION_SYMBOLS) continue;
    own->symbols = section;
    if (!read_section(own, section.link, &own->names)) return 0;
  }
  for (uint32_t n = 0; n < own->header.section_count && read_section(own, n, &section); n++) {
    elf_relocation entry;
    const uint64_t count =
        section.type == SECTION_RELA && section.address ? section.bytes / sizeof entry : 0;
    for (uint32_t k = 0; k < count; k++)
      if (!read_elf(own, section.offset, k, &entry, sizeof entry) || !relocate(own, entry))
        return 0;
  }
  return 1;
}

/* No page is ever both writable and executable. */
static int protect_segments(elf *own) {
  const kernel_library *const library = own->library;
  const uint64_t page = rl_page_bytes();
  uint64_t earlier_end = 0;
  elf_segment segment;
  if (rl_protect(library->image, library->image_bytes, 0, 0))
    return reject(own, rl_system_error(), "");
  for (uint32_t n = 0, earlier = 0; n < own->header.segment_count && read_segment(own, n, &segment);
       n++) {
    const uint32_t rights = segment.flags & (IS_WRITABLE | IS_EXECUTABLE);
    const uint64_t start = segment.address / page * page, end = segment.address + segment.bytes;
    if (segment.type != SEGMENT_LOADED || !rights) continue;
    if ((rights | (start < earlier_end ? earlier : 0)) == (IS_WRITABLE | IS_EXECUTABLE))
      return reject(own, "its code shares a page with its data", "");
    if (rl_protect(library->image + start, end - start, rights == IS_WRITABLE,
                   rights == IS_EXECUTABLE))
      return reject(own, "this process may not make code executable: ", rl_system_error());
    earlier = rights, earlier_end = end;
  }
  return 1;
}

static const void *find_export(elf *own, const char *wanted) {
  elf_symbol symbol;
  for (uint32_t n = 0; n < own->symbols.bytes / sizeof symbol; n++) {
    const char *const name = read_symbol_name(own, n, &symbol);
    if (!name) break;
    if (symbol.section && symbol.address < own->library->image_bytes && !strcmp(name, wanted))
      return own->library->image + symbol.address;
  }
  return NULL;
}

/* Fills in `exports` by their names, with null for any that it lacks. */
static int load_code(rl_span code, kernel_library *library, const char *const *names,
                     const void **exports, phrase *problem) {
  static const char identity[] = "\177ELF\2\1"; /* of 64 bits, and little-endian */
  elf own = {code, .library = library, .problem = problem};
  if (code.bytes < (int64_t)sizeof identity ||
      memcmp(code.data, identity, sizeof identity - 1) != 0)
    return reject(&own, "it is not a 64-bit ELF library", "");
  if (!read_elf(&own, 0, 0, &own.header, sizeof own.header)) return 0;
  if (own.header.type != ELF_SHARED || own.header.machine != ELF_MACHINE)
    return reject(&own, "it is not a shared library for this CPU", "");
  if (!map_segments(&own) || !link_sections(&own) || !protect_segments(&own)) return 0;
  for (; *names; names++) *exports++ = find_export(&own, *names);
  return !problem->text[0];
}

static void unload_code(kernel_library *library) {
  if (library->image) rl_unmap(library->image, library->image_bytes);
}

#else

static int load_code(rl_span code, kernel_library *library, const char *const *names,
                     const void **exports, phrase *problem) {
  const char *const why = rl_load_system_library(code.data, (size_t)code.bytes, &library->system);
  if (why) return append(problem, "%s", why), 0;
  for (; *names; names++) *exports++ = rl_find_system_symbol(&library->system, *names);
  return 1;
}

static void unload_code(kernel_library *library) {
  if (library->system.handle) rl_unload_system_library(&library->system);
}

#endif
