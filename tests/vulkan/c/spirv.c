/* What a shader needs of a device, once its constants are chosen. */

/* clang-format off */
enum {
  OP_EXECUTION_MODE = 16, OP_CAPABILITY = 17, OP_TYPE_BOOL = 20, OP_TYPE_INT = 21,
  OP_TYPE_FLOAT = 22, OP_TYPE_VECTOR = 23, OP_TYPE_ARRAY = 28, OP_TYPE_POINTER = 32,
  OP_CONSTANT = 43, OP_SPEC_CONSTANT = 50, OP_SPEC_CONSTANT_COMPOSITE = 51,
  OP_SPEC_CONSTANT_OP = 52, OP_VARIABLE = 59, OP_DECORATE = 71, OP_I_ADD = 128, OP_F_ADD = 129,
  OP_F_SUB = 131, OP_I_MUL = 132, OP_S_DIV = 135, OP_ATOMIC_COMPARE_EXCHANGE = 230,
  LOCAL_SIZE = 17, SPEC_ID = 1, WORKGROUP_STORAGE = 4, DEVICE_SCOPE = 1,
  SHADER = 1, FLOAT16 = 9, GROUP_NON_UNIFORM = 61, PRESERVING_NAN = 4466, MEMORY_MODEL = 5345,
  COOPERATIVE_MATRIX = 6022,
  VERSION_WORD = 1, BOUND_WORD = 3, HEADER_WORDS = 5, SPIRV_1_3 = 0x10300,
};
/* clang-format on */

typedef struct needs {
  uint32_t abilities; /* a bit for each of ABILITIES */
  uint32_t invocations, shared_bytes;
  int has_device_scope;
} needs;

static uint32_t ability_for(uint32_t capability) {
  switch (capability) {
    case SHADER:
    case GROUP_NON_UNIFORM: return 0;
    case FLOAT16: return bit_of("shaderFloat16");
    case PRESERVING_NAN: return bit_of(FLOAT_CONTROLS);
    case MEMORY_MODEL: return bit_of("vulkanMemoryModel");
    case COOPERATIVE_MATRIX: return bit_of("cooperativeMatrix");
    default: return complain("a shader has the capability %u", capability), 0;
  }
}

/* No constant is chosen to be 0 if a size depends on it, so that stands for none. */
static uint32_t chosen_value(const VkSpecializationInfo *chosen, uint32_t id) {
  for (uint32_t n = 0; chosen && n < chosen->mapEntryCount; n++)
    if (chosen->pMapEntries[n].constantID == id)
      return *(const uint32_t *)((const char *)chosen->pData + chosen->pMapEntries[n].offset);
  return 0;
}

static uint32_t fold(const uint32_t *operation, const uint32_t *values) {
  switch (operation[0]) {
    case OP_I_ADD: return values[operation[1]] + values[operation[2]];
    case OP_I_MUL: return values[operation[1]] * values[operation[2]];
    case OP_S_DIV: return values[operation[1]] / values[operation[2]];
    default: return 1 << 20; /* too much for any size that depends on it */
  }
}

static needs needs_of(uint32_t *words, size_t count, const VkSpecializationInfo *chosen) {
  uint32_t *const values = calloc(words[BOUND_WORD], sizeof *values); /* for a type, its bytes */
  needs own = {0};
  DEMAND(words[VERSION_WORD] <= SPIRV_1_3);
  for (uint32_t *x = words + HEADER_WORDS; x < words + count; x += *x >> 16) switch (*x & 0xffff) {
      case OP_CAPABILITY: own.abilities |= ability_for(x[1]); break;
      case OP_EXECUTION_MODE: own.invocations += x[2] == LOCAL_SIZE ? x[3] * x[4] * x[5] : 0; break;
      case OP_DECORATE: values[x[1]] += x[2] == SPEC_ID ? chosen_value(chosen, x[3]) : 0; break;
      case OP_TYPE_BOOL: values[x[1]] = 4; break;
      case OP_TYPE_INT:
      case OP_TYPE_FLOAT: values[x[1]] = x[2] / 8; break;
      case OP_TYPE_VECTOR: values[x[1]] = values[x[2]] * x[3]; break;
      case OP_TYPE_ARRAY: values[x[1]] = values[x[2]] * values[x[3]]; break;
      case OP_TYPE_POINTER: values[x[1]] = values[x[3]]; break;
      case OP_CONSTANT:
      case OP_SPEC_CONSTANT: values[x[2]] = values[x[2]] ? values[x[2]] : x[3]; break;
      case OP_SPEC_CONSTANT_OP: values[x[2]] = fold(x + 3, values); break;
      case OP_SPEC_CONSTANT_COMPOSITE: own.invocations = values[x[3]]; break;
      case OP_VARIABLE: own.shared_bytes += x[3] == WORKGROUP_STORAGE ? values[x[1]] : 0; break;
      case OP_ATOMIC_COMPARE_EXCHANGE: own.has_device_scope |= values[x[4]] == DEVICE_SCOPE; break;
      default: break;
    }
  free(values);
  return own;
}

static void miscompile(uint32_t *words, size_t count) {
  for (uint32_t *x = words + HEADER_WORDS; x < words + count; x += *x >> 16)
    if ((*x & 0xffff) == OP_F_ADD) *x += OP_F_SUB - OP_F_ADD;
}
