/* CRC-32. Every byte of a file passes through here before its first result, so it must keep up with
 * memory. A remainder holds x^0 in its highest bit. */

static const uint32_t POLYNOMIAL = 0xedb88320, ONE = 0x80000000;

static uint32_t times_x(uint32_t remainder) {
  return remainder >> 1 ^ (remainder & 1 ? POLYNOMIAL : 0);
}

static uint32_t multiply(uint32_t a, uint32_t b) {
  uint32_t product = 0;
  for (; a; a <<= 1, b = times_x(b))
    if (a & ONE) product ^= b;
  return product;
}

static uint32_t power_of_x(uint64_t exponent) {
  uint32_t power = ONE;
  for (uint32_t square = times_x(ONE); exponent; exponent >>= 1, square = multiply(square, square))
    if (exponent & 1) power = multiply(power, square);
  return power;
}

static uint32_t by_bits(uint32_t remainder, const uint8_t *data, size_t bytes) {
  for (size_t n = 0; n < bytes; n++) {
    remainder ^= data[n];
    for (int bit = 0; bit < 8; bit++) remainder = times_x(remainder);
  }
  return remainder;
}

/* These three take a whole number of rounds, and at least one. */
enum { ROUND_BYTES = 64 };

static uint32_t by_tables(uint32_t remainder, const uint8_t *data, size_t bytes) {
  uint32_t tables[8][256]; /* for a byte that has so many after it in its word */
  for (uint32_t byte = 0; byte < 256; byte++) tables[0][byte] = by_bits(byte, (uint8_t[]){0}, 1);
  for (int after = 1; after < 8; after++)
    for (int byte = 0; byte < 256; byte++)
      tables[after][byte] = tables[after - 1][byte] >> 8 ^ tables[0][tables[after - 1][byte] & 255];
  for (uint64_t word; bytes; data += sizeof word, bytes -= sizeof word) {
    memcpy(&word, data, sizeof word);
    word ^= remainder;
    remainder = 0;
    for (int n = 0; n < 8; n++) remainder ^= tables[7 - n][word >> 8 * n & 255];
  }
  return remainder;
}

#if defined(__x86_64__)
static const feature_set FOR_INSTRUCTIONS = {[LEAF_1_ECX] = 1 << 1};
typedef long long halves __attribute__((vector_size(16), aligned(1), may_alias));

/* Folds the first round into the second, and so on, which leaves the remainder as it was. */
__attribute__((target("pclmul"))) static uint32_t by_instructions(uint32_t remainder,
                                                                  const uint8_t *data,
                                                                  size_t bytes) {
  const halves factors = {(long long)power_of_x(8 * ROUND_BYTES + 32) << 1,
                          (long long)power_of_x(8 * ROUND_BYTES - 32) << 1};
  halves round[ROUND_BYTES / sizeof(halves)];
  memcpy(round, data, ROUND_BYTES);
  round[0][0] ^= remainder;
  for (size_t done = ROUND_BYTES; done < bytes; done += ROUND_BYTES)
#pragma GCC unroll 4
    for (size_t n = 0; n < sizeof round / sizeof *round; n++)
      round[n] = __builtin_ia32_pclmulqdq128(round[n], factors, 0x00) ^
                 __builtin_ia32_pclmulqdq128(round[n], factors, 0x11) ^
                 ((const halves *)(data + done))[n];
  return by_bits(0, (const uint8_t *)round, ROUND_BYTES);
}
#elif defined(__aarch64__)
static const feature_set FOR_INSTRUCTIONS = {[HWCAP] = HWCAP_FOR_CRC};

static uint32_t by_instructions(uint32_t remainder, const uint8_t *data, size_t bytes) {
  for (uint64_t word; bytes; data += sizeof word, bytes -= sizeof word) {
    memcpy(&word, data, sizeof word);
    __asm__(".arch_extension crc\ncrc32x %w0, %w0, %x1" : "+r"(remainder) : "r"(word));
  }
  return remainder;
}
#else
static const feature_set FOR_INSTRUCTIONS = {0};
#define by_instructions by_tables
#endif

enum { MOST_PARTS = 64, LEAST_PART_BYTES = 4 << 20 };

typedef struct checksum_job {
  const uint8_t *data;
  size_t bytes, part_bytes;
  uint32_t (*divide)(uint32_t remainder, const uint8_t *data, size_t bytes);
  uint32_t *remainders;
} checksum_job;

static size_t bytes_in_part(const checksum_job *job, size_t part) {
  const size_t rest = job->bytes - part * job->part_bytes;
  return rest < job->part_bytes ? rest : job->part_bytes;
}

static void divide_part(const void *shared, int64_t part) {
  const checksum_job *const job = shared;
  const uint8_t *const data = job->data + (size_t)part * job->part_bytes;
  const size_t bytes = bytes_in_part(job, (size_t)part), whole = bytes - bytes % ROUND_BYTES;
  const uint32_t remainder = whole ? job->divide(0, data, whole) : 0;
  job->remainders[part] = by_bits(remainder, data + whole, bytes - whole);
}

uint32_t rl_checksum(const void *data, size_t bytes, rushlight_pool *pool) {
  uint32_t remainders[MOST_PARTS], remainder = UINT32_MAX;
  /* In a virtual machine, asking the CPU is slow. */
  const int has_instructions = bytes >= ROUND_BYTES && cpu_has(FOR_INSTRUCTIONS);
  const checksum_job job = {data, bytes, bytes / MOST_PARTS + LEAST_PART_BYTES,
                            has_instructions ? by_instructions : by_tables, remainders};
  const size_t parts = bytes / job.part_bytes + 1;
  rl_pool_parallel_for(parts > 1 ? pool : NULL, divide_part, &job, (int64_t)parts);
  for (size_t part = 0; part < parts; part++) {
    const uint32_t shift = power_of_x(8 * (uint64_t)bytes_in_part(&job, part));
    remainder = multiply(remainder, shift) ^ remainders[part];
  }
  return ~remainder;
}
