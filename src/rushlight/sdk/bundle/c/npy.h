/* Reads and writes NumPy's .npy files. A function that fails returns the reason. */

enum { MOST_RANK = 32, MOST_HEADER_BYTES = 1 << 16 };

typedef struct element_type {
  char kind;
  int bytes;
} element_type;

static element_type type_of(const rushlight_port *port) {
  const int32_t dtype = port->dtype;
  const int is_float = dtype >= RUSHLIGHT_FLOAT16 && dtype <= RUSHLIGHT_FLOAT64;
  const int is_unsigned = dtype == RUSHLIGHT_UINT8 || dtype >= RUSHLIGHT_UINT16;
  return (element_type){is_float ? 'f' : is_unsigned ? 'u' : dtype == RUSHLIGHT_BOOL ? 'b' : 'i', port->element_bytes};
}

/* The low bytes of `bits`, as a number of their type. */
static int64_t as_integer(uint64_t bits, element_type type) {
  const int unused = 64 - 8 * type.bytes;
  if (type.kind == 'b') return (uint8_t)bits != 0;
  return type.kind == 'i' ? (int64_t)(bits << unused) >> unused : (int64_t)(bits << unused >> unused);
}

static const char *convert(uint64_t bits, element_type from, element_type to, void *place) {
  union {
    uint64_t bits;
    float single;
    double real;
  } value = {bits};
  if (from.kind == 'b') value.bits = bits != 0;
  if (from.kind == to.kind && from.bytes == to.bytes) return memcpy(place, &value, to.bytes), NULL;
  if (from.kind != 'f' && to.kind != 'f') {
    const int64_t whole = as_integer(bits, from);
    if (as_integer(whole, to) != whole || (whole < 0 && (from.kind == 'u' || to.kind == 'u')))
      return "a value does not fit the input's type";
    value.bits = whole;
  } else if (from.kind == 'f' && to.kind == 'f' && from.bytes > 2 && to.bytes > 2) {
    if (to.bytes == 4) value.single = (float)value.real;
    if (to.bytes == 8) value.real = value.single;
  } else {
    return "its dtype is not the input's";
  }
  return memcpy(place, &value, to.bytes), NULL;
}

static const char *after_key(const char *header, const char *key) {
  const char *place = strstr(header, key);
  return place ? place + strlen(key) + strspn(place + strlen(key), ": ") : "";
}

static const char *read_header(FILE *stream, char *header) {
  unsigned char start[12] = {0};
  if (fread(start, 1, 10, stream) != 10 || memcmp(start, "\x93NUMPY", 6) || start[6] < 1 || start[6] > 3)
    return "it is not a .npy file";
  if (start[6] > 1 && (fread(start + 10, 1, 2, stream) != 2 || start[10] || start[11])) return "its header is too long";
  const size_t length = start[8] | start[9] << 8;
  header[length] = 0;
  return fread(header, 1, length, stream) == length ? NULL : "it is truncated";
}

static const char *parse_shape(const char *text, int64_t *shape, int32_t *rank, size_t *count) {
  if (*text++ != '(') return "its header has no shape";
  double elements = 1;
  for (*rank = 0; *(text += strspn(text, " ,")) != ')'; ++*rank) {
    char *end;
    if (*rank == MOST_RANK || *text < '0' || *text > '9') return "its shape is malformed";
    shape[*rank] = strtoll(text, &end, 10);
    elements *= shape[*rank];
    text = end;
  }
  if (!(elements < SIZE_MAX / 16)) return "its shape is too large";
  *count = elements;
  return NULL;
}

/* Where the nth element of a column-major array lies in a row-major one. */
static size_t transposed(size_t n, const int64_t *shape, int32_t rank) {
  size_t place = 0;
  for (int axis = 0; axis < rank; n /= shape[axis++]) place = place * shape[axis] + n % shape[axis];
  return place;
}

/* The caller frees the tensor's data, whatever the outcome. `shape` has room for MOST_RANK sizes. */
static const char *read_npy(FILE *stream, const rushlight_port *port, rushlight_tensor *tensor, int64_t *shape) {
  char header[MOST_HEADER_BYTES];
  size_t count;
  const char *problem = read_header(stream, header);
  if (problem || (problem = parse_shape(after_key(header, "'shape'"), shape, &tensor->rank, &count))) return problem;
  const char *const descr = after_key(header, "'descr'"), *const order = after_key(header, "'fortran_order'");
  if (strlen(descr) < 5 || descr[4] != '\'' || !strchr("<>|=", descr[1]) || !strchr("1248", descr[3]) ||
      !strchr("biuf", descr[2]) || (*order != 'T' && *order != 'F'))
    return "it does not hold plain numbers";
  const element_type from = {descr[2], descr[3] - '0'}, to = type_of(port);
  const long start = ftell(stream);
  if (fseek(stream, 0, SEEK_END) || (size_t)(ftell(stream) - start) / from.bytes < count || fseek(stream, start, SEEK_SET))
    return "it is truncated";
  char *const data = tensor->data = malloc(count * to.bytes + 1);
  if (!data) return "there is no memory for it";
  if (from.kind == to.kind && from.bytes == to.bytes && to.kind != 'b' && descr[1] != '>' && *order == 'F')
    return fread(data, to.bytes, count, stream) == count ? NULL : "it is truncated";
  for (size_t n = 0; n < count && !problem; n++) {
    uint64_t bits = 0;
    if (fread(&bits, from.bytes, 1, stream) != 1) return "it is truncated";
    if (descr[1] == '>') bits = __builtin_bswap64(bits) >> (64 - 8 * from.bytes);
    problem = convert(bits, from, to, data + to.bytes * (*order == 'T' ? transposed(n, shape, tensor->rank) : n));
  }
  return problem;
}

static int write_npy(FILE *stream, const rushlight_port *port, const rushlight_tensor *tensor) {
  const element_type type = type_of(port);
  char header[128 + 24 * MOST_RANK * 2];
  int length = sprintf(header, "{'descr': '<%c%d', 'fortran_order': False, 'shape': (", type.kind, type.bytes);
  size_t count = 1;
  for (int axis = 0; axis < tensor->rank; count *= tensor->shape[axis++])
    length += sprintf(header + length, "%lld, ", (long long)tensor->shape[axis]);
  length += sprintf(header + length, "), }%*s\n", 63 - (length + 14) % 64, "");
  const unsigned char start[] = {0x93, 'N', 'U', 'M', 'P', 'Y', 1, 0, length & 255, length >> 8};
  return fwrite(start, sizeof start, 1, stream) && fwrite(header, length, 1, stream) &&
         (!count || fwrite(tensor->data, type.bytes, count, stream) == count);
}
