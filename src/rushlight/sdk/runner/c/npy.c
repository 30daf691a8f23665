/* Reads and writes NumPy's .npy files. A function that fails returns the reason. */

enum { MOST_RANK = 64, MOST_HEADER_BYTES = 1 << 16 };

typedef struct npy_array {
  element_type type;
  int is_big_endian, is_column_major;
  int64_t shape[MOST_RANK];
  int32_t rank;
  size_t count;
  const char *elements;
} npy_array;

static const char *after_key(const char *header, const char *key) {
  const char *const place = strstr(header, key);
  return place ? place + strlen(key) + strspn(place + strlen(key), ": ") : "";
}

static const char *parse_type(const char *text, npy_array *array) {
  static const char known[] = "'b1'i1'i2'i4'i8'u1'u2'u4'u8'f2'f4'f8'c8'c16'";
  char order, name[8] = "'", end;
  if (sscanf(text, "'%c%3[a-z0-9]%c", &order, name + 1, &end) != 3 || end != '\'' ||
      !strchr("<>|=", order) || !strstr(known, strcat(name, "'")))
    return "it holds text, objects, records, dates or long doubles, and not plain numbers";
  array->type = (element_type){name[1], (int)strtol(name + 2, NULL, 10)};
  array->is_big_endian = order == '>';
  return NULL;
}

static const char *parse_shape(const char *text, npy_array *array) {
  if (*text++ != '(') return "its header has no shape";
  double elements = 1;
  /* Python 2 put an L after each size. */
  for (array->rank = 0; *(text += strspn(text, " ,L")) != ')'; array->rank++) {
    char *end;
    if (array->rank == MOST_RANK || *text < '0' || *text > '9') return "its shape is malformed";
    elements *= array->shape[array->rank] = strtoll(text, &end, 10);
    text = end;
  }
  if (!(elements < (double)(SIZE_MAX / 32))) return "its shape is too large";
  array->count = (size_t)elements;
  return NULL;
}

static const char *parse_npy(const char *file, size_t bytes, npy_array *array) {
  if (bytes >= 4 && !memcmp(file, "PK\3\4", 4))
    return "it is an archive, such as a .npz or a .pt. Write each input with numpy.save";
  if (bytes < 12 || memcmp(file, "\x93NUMPY", 6) != 0 || file[6] < 1 || file[6] > 3)
    return "it is not a .npy file. Write it with numpy.save";
  const size_t start = file[6] == 1 ? 10 : 12;
  uint32_t length = 0;
  memcpy(&length, file + 8, start - 8);
  if (length > bytes - start) return "it is truncated";
  if (length >= MOST_HEADER_BYTES) return "its header is too long";

  static char header[MOST_HEADER_BYTES];
  memcpy(header, file + start, length);
  header[length] = 0;
  const char *problem = parse_type(after_key(header, "'descr'"), array);
  if (problem || (problem = parse_shape(after_key(header, "'shape'"), array))) return problem;
  const char order = *after_key(header, "'fortran_order'");
  if (order != 'T' && order != 'F') return "its header has no order";
  array->is_column_major = order == 'T';
  array->elements = file + start + length;
  return (bytes - start - length) / array->type.bytes < array->count ? "it is truncated" : NULL;
}

/* Where the nth element of a column-major array lies in a row-major one. */
static size_t transposed(size_t n, const npy_array *array) {
  size_t place = 0;
  for (int axis = 0; axis < array->rank; n /= array->shape[axis++])
    place = place * array->shape[axis] + n % array->shape[axis];
  return place;
}

/* Says whether every value fits. */
static int copy_elements(const npy_array *array, element_type to, char *data) {
  const element_type from = array->type;
  const int is_plain = !array->is_big_endian && !array->is_column_major && from.kind != 'b';
  if (is_plain && from.kind == to.kind && from.bytes == to.bytes)
    return memcpy(data, array->elements, array->count * to.bytes), 1;
  for (size_t n = 0; n < array->count; n++) {
    const number value = load_number(array->elements + n * from.bytes, from, array->is_big_endian);
    const size_t place = array->is_column_major ? transposed(n, array) : n;
    if (!store_number(value, to, data + place * to.bytes)) return 0;
  }
  return 1;
}

/* Says whether all of it was written. */
static int write_npy(FILE *stream, element_type type, const rushlight_tensor *tensor) {
  char *const header = zeroed(tensor->rank + 6, 24);
  int length = sprintf(header, "{'descr': '<%c%d', 'fortran_order': False, 'shape': (", type.kind,
                       type.bytes);
  for (int axis = 0; axis < tensor->rank; axis++)
    length += sprintf(header + length, "%lld, ", (long long)tensor->shape[axis]);
  length += sprintf(header + length, "), }%*s\n", 63 - (length + 14) % 64, "");
  const unsigned char start[] = {0x93, 'N', 'U', 'M', 'P', 'Y', 1, 0, length & 255, length >> 8};
  const size_t count = element_count(tensor);
  const int is_written = fwrite(start, sizeof start, 1, stream) &&
                         fwrite(header, length, 1, stream) &&
                         (!count || fwrite(tensor->data, type.bytes, count, stream) == count);
  free(header);
  return is_written;
}
