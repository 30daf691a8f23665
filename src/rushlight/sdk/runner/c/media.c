/* Pixels from .npy, PPM and PGM, and samples from .npy and WAV. A function that fails returns the
 * reason. */

enum { BLOCK_SAMPLES = 1 << 16, NPY_START = 0x93 };

typedef struct medium {
  rushlight_input input;
  FILE *stream;
  char *file;  /* all of it, unless it is read in blocks */
  void *taken; /* its elements, or a block of them, as the core takes them */
  npy_array array;

  /* Of a WAV file */
  long start;
  uint64_t frames, frames_read; /* the first is UINT64_MAX if it is not known */
  const char *flaw;
} medium;

static void close_medium(medium *own) {
  if (own->stream) fclose(own->stream);
  free(own->file), free(own->taken);
}

static void offer(medium *own, rushlight_dtype dtype) {
  own->input.tensor = (rushlight_tensor){own->taken, own->array.shape, own->array.rank, dtype};
}

/* In this machine's order. */
static const char *read_array(medium *own) {
  size_t bytes;
  if (!(own->file = read_rest(own->stream, &bytes))) return strerror(errno);
  const char *const problem = parse_npy(own->file, bytes, &own->array);
  if (problem) return problem;
  own->taken = zeroed(own->array.count, own->array.type.bytes);
  copy_elements(&own->array, own->array.type, own->taken);
  return NULL;
}

/* Images */

/* It also takes the one blank that follows. 0 if there is none, or it is too large. */
static long read_header_number(FILE *stream) {
  enum { MOST = 99999999 };
  int byte = getc(stream);
  for (int is_comment = 0; byte > 0; byte = getc(stream)) {
    is_comment = byte == '#' || (is_comment && byte != '\n' && byte != '\r');
    if (!is_comment && !strchr(BLANKS, byte)) break;
  }
  long number = 0;
  for (; byte >= '0' && byte <= '9' && number <= MOST; byte = getc(stream))
    number = 10 * number + byte - '0';
  return byte > 0 && strchr(BLANKS, byte) ? number : 0;
}

static const char *read_pixmap(medium *own) {
  char magic[2];
  if (!fread(magic, sizeof magic, 1, own->stream) || magic[0] != 'P' ||
      (magic[1] != '5' && magic[1] != '6'))
    return "this runner decodes only binary PPM and PGM, and .npy. Convert it to one of those";
  const long width = read_header_number(own->stream), height = read_header_number(own->stream);
  const long peak = read_header_number(own->stream);
  if (!width || !height || !peak || peak > UINT16_MAX) return "its header is malformed";
  own->array = (npy_array){.shape = {height, width, magic[1] == '6' ? 3 : 1}, .rank = 3};
  const uint64_t count = (uint64_t)(own->array.shape[2] * height * width);
  size_t bytes;
  uint8_t *const samples = own->taken = read_rest(own->stream, &bytes);
  if (!samples) return strerror(errno);
  if (bytes / (peak > UINT8_MAX ? 2 : 1) < count) return "it is truncated";
  for (size_t n = 0; peak != UINT8_MAX && n < count; n++) {
    const int level = peak > UINT8_MAX ? samples[2 * n] << 8 | samples[2 * n + 1] : samples[n];
    samples[n] = (uint8_t)fmin(rint((double)level / peak * UINT8_MAX), UINT8_MAX);
  }
  offer(own, RUSHLIGHT_UINT8);
  return NULL;
}

static const char *read_image(medium *own, int is_array) {
  const char *const problem = is_array ? read_array(own) : read_pixmap(own);
  if (problem || !is_array) return problem;
  if (own->array.type.kind != 'u' || own->array.type.bytes > 2)
    return "its samples have no fixed range, so give uint8 or uint16";
  offer(own, own->array.type.bytes == 1 ? RUSHLIGHT_UINT8 : RUSHLIGHT_UINT16);
  return NULL;
}

/* Sound */

/* Integers are scaled to ±1. */
static void convert_samples(float *to, const char *from, element_type type, size_t count) {
  const double unit = ldexp(1, 1 - 8 * type.bytes);
  for (size_t n = 0; n < count; n++) {
    const number value = load_number(from + n * type.bytes, type, 0);
    const double whole = (double)(int64_t)value.whole * unit - (type.kind == 'u');
    to[n] = (float)(is_whole(type) ? whole : value.parts[0]);
  }
}

static const char *read_samples(medium *own) {
  const char *const problem = read_array(own);
  if (problem) return problem;
  const element_type type = own->array.type;
  if (type.kind != 'f' && (type.kind != (type.bytes == 1 ? 'u' : 'i') || type.bytes > 4))
    return "its samples must be floats between -1 and 1, or uint8, int16 or int32";
  if (own->array.rank == 2 && own->array.shape[0] > 2 && own->array.shape[1] > 2)
    return "it must have one channel or two";
  free(own->file);
  own->file = own->taken;
  own->taken = zeroed(own->array.count, sizeof(float));
  convert_samples(own->taken, own->file, type, own->array.count);
  offer(own, RUSHLIGHT_FLOAT32);
  return NULL;
}

static rushlight_status read_block(void *context, rushlight_tensor *block) {
  medium *const own = context;
  const size_t channels = (size_t)own->array.shape[1];
  const uint64_t left = own->frames - own->frames_read, room = BLOCK_SAMPLES / channels;
  const size_t wanted = (size_t)(left < room ? left : room);
  const size_t frames = fread(own->file, channels * own->array.type.bytes, wanted, own->stream);
  if (ferror(own->stream) || (frames < wanted && own->frames != UINT64_MAX)) {
    own->flaw = "it is damaged or cut short. Copy or export it again";
    return RUSHLIGHT_BAD_INPUT;
  }
  own->frames_read += frames;
  own->array.shape[0] = (int64_t)frames;
  convert_samples(own->taken, own->file, own->array.type, frames * channels);
  if (frames) *block = (rushlight_tensor){own->taken, own->array.shape, 2, RUSHLIGHT_FLOAT32};
  return RUSHLIGHT_OK;
}

static rushlight_status rewind_wave(void *context) {
  medium *const own = context;
  own->frames_read = 0;
  return fseek(own->stream, own->start, SEEK_SET) ? RUSHLIGHT_CANNOT_READ : RUSHLIGHT_OK;
}

typedef struct chunk {
  char name[4];
  uint32_t bytes;
} chunk;

typedef struct wave_format {
  uint16_t coding, channels;
  uint32_t rate, bytes_a_second;
  uint16_t frame_bytes, bits;
  uint8_t extension[8];
  uint16_t extended_coding;
} wave_format;

/* Gives the size of the data, at which it leaves the stream, or -1. It may be a pipe. */
static int64_t find_wave_data(FILE *stream, wave_format *format) {
  for (chunk next; fread(&next, sizeof next, 1, stream);) {
    if (!memcmp(next.name, "data", 4)) return next.bytes;
    const size_t kept = memcmp(next.name, "fmt ", 4) ? 0 : sizeof *format;
    for (uint64_t n = 0; n < (uint64_t)next.bytes + next.bytes % 2; n++) {
      const int byte = getc(stream);
      if (byte == EOF) return -1;
      if (n < kept) ((uint8_t *)format)[n] = (uint8_t)byte;
    }
  }
  return -1;
}

static const char *open_wave(medium *own) {
  enum { INTEGERS = 1, FLOATS = 3, EXTENDED = 0xfffe };
  enum { UNKNOWN_SIZE = 0x7f000000 }; /* a writer to a pipe cannot go back to its header */
  char start[12];
  if (!fread(start, sizeof start, 1, own->stream) || memcmp(start, "RIFF", 4) != 0 ||
      memcmp(start + 8, "WAVE", 4) != 0)
    return "this runner decodes only WAV and .npy. Convert it to one of those";
  wave_format format = {0};
  const int64_t bytes = find_wave_data(own->stream, &format);
  if (bytes < 0 || !format.channels || !format.rate || format.rate > INT32_MAX)
    return "it is damaged or cut short. Copy or export it again";
  const int coding = format.coding == EXTENDED ? format.extended_coding : format.coding;
  const int size = (format.bits + 7) / 8;
  const int is_known = coding == FLOATS ? size == 4 || size == 8 : coding == INTEGERS && size <= 4;
  if (!is_known || !size || size * format.channels != format.frame_bytes)
    return "its samples are compressed. Export it as PCM or floats";
  if (own->input.sample_rate && (uint32_t)own->input.sample_rate != format.rate)
    return "it has another rate of its own. Leave out --rate";

  const element_type type = {(char)(coding == FLOATS ? 'f' : size == 1 ? 'u' : 'i'), size};
  own->array = (npy_array){type, .shape = {0, format.channels}};
  own->frames = bytes < UNKNOWN_SIZE ? (uint64_t)bytes / format.frame_bytes : UINT64_MAX;
  own->file = zeroed(BLOCK_SAMPLES, size);
  own->taken = zeroed(BLOCK_SAMPLES, sizeof(float));
  struct stat status;
  const int is_file = !fstat(fileno(own->stream), &status) && S_ISREG(status.st_mode);
  own->start = is_file ? ftell(own->stream) : -1;
  own->input.sample_rate = (int32_t)format.rate;
  own->input.read = read_block;
  own->input.rewind = own->start < 0 ? NULL : rewind_wave;
  own->input.context = own;
  return NULL;
}

/* Close it even if this fails. */
static const char *open_medium(medium *own, const char *source, int is_sound, int rate) {
  *own = (medium){{name_of(source), .sample_rate = rate}, open_source(source)};
  if (!own->stream) return strerror(errno);
  const int first = getc(own->stream);
  if (first == EOF) return ferror(own->stream) ? strerror(errno) : "it is empty";
  ungetc(first, own->stream);
  if (!is_sound) return read_image(own, first == NPY_START);
  return first == NPY_START ? read_samples(own) : open_wave(own);
}
