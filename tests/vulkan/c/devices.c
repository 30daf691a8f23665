/* Extensions and features: what is reported, and that no more is enabled. */

/* Khronos's headers before 1.3.255 lack cooperative matrices. */
#define MATRICES "VK_KHR_cooperative_matrix"
enum { MATRIX_FEATURES = 1000506000, MATRIX_SHAPE, MATRIX_PROPERTIES };
typedef struct matrix_shape {
  uint32_t type;
  void *next;
  uint32_t sides[3], types[4], saturates, scope;
} matrix_shape;

#define TYPE(name) VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##name
#define FLOAT_CONTROLS VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME
#define SUBGROUP_SIZES VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME

/* Each extension that the core may use, and after it all the features in its structure. */
static const struct ability {
  const char *name;
  uint32_t features, properties;
} ABILITIES[] = {
    {FLOAT_CONTROLS, 0, TYPE(FLOAT_CONTROLS_PROPERTIES)},
    {"VK_KHR_portability_subset"},
    {VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME, TYPE(SHADER_FLOAT16_INT8_FEATURES)},
    {"shaderFloat16"},
    {"shaderInt8"},
    {VK_KHR_VULKAN_MEMORY_MODEL_EXTENSION_NAME, TYPE(VULKAN_MEMORY_MODEL_FEATURES)},
    {"vulkanMemoryModel"},
    {"vulkanMemoryModelDeviceScope"},
    {"vulkanMemoryModelAvailabilityVisibilityChains"},
    {SUBGROUP_SIZES, TYPE(SUBGROUP_SIZE_CONTROL_FEATURES), TYPE(SUBGROUP_SIZE_CONTROL_PROPERTIES)},
    {"subgroupSizeControl"},
    {"computeFullSubgroups"},
    {MATRICES, MATRIX_FEATURES, MATRIX_PROPERTIES},
    {"cooperativeMatrix"},
    {"cooperativeMatrixRobustBufferAccess"},
};
typedef const struct ability ability;

typedef struct features {
  VkBaseOutStructure head;
  VkBool32 has[4];
} features;

static uint32_t reported;             /* a bit for each of ABILITIES */
static VkPhysicalDeviceLimits limits; /* of the device that was opened last */

static uint32_t bit_of(const char *name) {
  for (uint32_t n = 0; n < COUNT_OF(ABILITIES); n++)
    if (!strcmp(ABILITIES[n].name, name)) return 1u << n;
  return 0;
}

static int is_enabled(VkDevice device, const char *name) {
  return (find(device)->enabled & bit_of(name)) != 0;
}

static int is_feature(ability *own) {
  return own < ABILITIES + COUNT_OF(ABILITIES) && strncmp(own->name, "VK_", 3) != 0;
}

/* The extension that has this structure, which must have been reported. */
static ability *extension_with(uint32_t type) {
  for (ability *own = ABILITIES; own < ABILITIES + COUNT_OF(ABILITIES); own++)
    if (type && (own->features == type || own->properties == type) && reported & bit_of(own->name))
      return own;
  complain("the structure %u is not of Vulkan 1.1, nor of an extension that was reported", type);
  return NULL;
}

static int really_has(const adapter *own, const char *extension) {
  static _Thread_local VkExtensionProperties all[512];
  uint32_t count = COUNT_OF(all);
  real.EnumerateDeviceExtensionProperties(own->real, NULL, &count, all);
  while (count && strcmp(all[count - 1].extensionName, extension) != 0) count--;
  return count > 0;
}

static int is_pretence(const adapter *own, const char *extension) {
  return driver.claims_matrices && !strcmp(extension, MATRICES) && !really_has(own, MATRICES);
}

static VkResult EnumerateDeviceExtensionProperties(adapter *own, const char *layer, uint32_t *room,
                                                   VkExtensionProperties *to) {
  VkExtensionProperties offered[COUNT_OF(ABILITIES)] = {0};
  uint32_t count = 0;
  DEMAND(!layer);
  if (fails()) return VK_ERROR_OUT_OF_HOST_MEMORY;
  for (uint32_t n = 0; !driver.is_baseline && n < COUNT_OF(ABILITIES); n++) {
    const char *const name = ABILITIES[n].name;
    if (is_feature(&ABILITIES[n]) || !strcmp(name, driver.lacks)) continue;
    if (!really_has(own, name) && !is_pretence(own, name)) continue;
    strcpy(offered[count++].extensionName, name);
    reported |= bit_of(name);
  }
  return give(offered, count, sizeof *offered, room, to);
}

static void GetPhysicalDeviceFeatures2(adapter *own, VkPhysicalDeviceFeatures2 *to) {
  to->features = (VkPhysicalDeviceFeatures){strcmp(driver.lacks, "robustBufferAccess") != 0};
  for (features *link = to->pNext; link; link = (features *)link->head.pNext) {
    ability *const extension = extension_with(link->head.sType);
    if (!extension) continue;
    features own_link = {{link->head.sType}, {VK_TRUE}};
    VkPhysicalDeviceFeatures2 all = {TYPE(FEATURES_2), &own_link};
    if (!is_pretence(own, extension->name)) real.GetPhysicalDeviceFeatures2(own->real, &all);
    for (int n = 0; is_feature(extension + 1 + n); n++) {
      const char *const name = extension[1 + n].name;
      link->has[n] = own_link.has[n] && strcmp(name, driver.lacks) != 0;
      if (link->has[n]) reported |= bit_of(name);
    }
  }
}

static void GetPhysicalDeviceProperties2(adapter *own, VkPhysicalDeviceProperties2 *to) {
  GetPhysicalDeviceProperties(own, &to->properties);
  for (VkBaseOutStructure *link = to->pNext, *next; link; link = link->pNext = next) {
    next = link->pNext;
    const uint32_t type = link->sType;
    if (type == TYPE(MAINTENANCE_3_PROPERTIES)) {
      *(VkPhysicalDeviceMaintenance3Properties *)link =
          (VkPhysicalDeviceMaintenance3Properties){type, next, 1024, most_allocated_bytes(own)};
    } else if (type == MATRIX_PROPERTIES && extension_with(type)) {
      *(VkShaderStageFlags *)(link + 1) = VK_SHADER_STAGE_COMPUTE_BIT;
    } else if (type == TYPE(SUBGROUP_PROPERTIES) || type == TYPE(ID_PROPERTIES) ||
               extension_with(type)) {
      link->pNext = NULL;
      real.GetPhysicalDeviceProperties2(own->real,
                                        &(VkPhysicalDeviceProperties2){TYPE(PROPERTIES_2), link});
    }
  }
}

static VkResult GetPhysicalDeviceCooperativeMatrixPropertiesKHR(adapter *own, uint32_t *room,
                                                                matrix_shape *to) {
  enum { HALF = 0, SINGLE = 1, SUBGROUP = 3 };
  const matrix_shape pretended = {MATRIX_SHAPE, NULL, {8, 8, 8}, {HALF, HALF, SINGLE, SINGLE}, 0,
                                  SUBGROUP};
  if (!extension_with(MATRIX_FEATURES) || fails()) return VK_ERROR_OUT_OF_HOST_MEMORY;
  if (is_pretence(own, MATRICES)) return give(&pretended, 1, sizeof pretended, room, to);
  VkResult (*const ask)(VkPhysicalDevice, uint32_t *, matrix_shape *) =
      real_extension(own->instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
  return ask(own->real, room, to);
}

static uint32_t enable(const char *name) {
  if (!(reported & bit_of(name))) complain("%s is enabled, but was not reported", name);
  return bit_of(name);
}

static void enable_core_features(const VkPhysicalDeviceFeatures *wanted) {
  const VkPhysicalDeviceFeatures allowed = {.robustBufferAccess = wanted->robustBufferAccess};
  DEMAND(!memcmp(wanted, &allowed, sizeof allowed));
  driver.is_robust = (int32_t)wanted->robustBufferAccess;
}

/* The real device is asked for a copy of the settings, less what is only pretended. */
static VkResult CreateDevice(adapter *own, const VkDeviceCreateInfo *info,
                             const VkAllocationCallbacks *heap, VkDevice *made) {
  const char *names[COUNT_OF(ABILITIES)];
  features links[COUNT_OF(ABILITIES)] = {0}, *copy = links;
  VkDeviceCreateInfo passed = *info;
  uint32_t enabled = 0;
  passed.pNext = NULL, passed.enabledExtensionCount = 0, passed.ppEnabledExtensionNames = names;
  for (uint32_t n = 0; n < info->enabledExtensionCount; n++) {
    const char *const name = info->ppEnabledExtensionNames[n];
    enabled |= enable(name);
    if (!is_pretence(own, name)) names[passed.enabledExtensionCount++] = name;
  }
  for (const features *link = info->pNext; link; link = (features *)link->head.pNext, copy++) {
    if (link->head.sType == TYPE(FEATURES_2)) {
      passed.pEnabledFeatures = &((const VkPhysicalDeviceFeatures2 *)link)->features;
      continue;
    }
    ability *const extension = extension_with(link->head.sType);
    if (!extension) continue;
    DEMAND(enabled & bit_of(extension->name));
    for (int n = 0; is_feature(extension + 1 + n); n++)
      if ((copy->has[n] = link->has[n])) enabled |= enable(extension[1 + n].name);
    copy->head = (VkBaseOutStructure){link->head.sType, (void *)passed.pNext};
    if (!is_pretence(own, extension->name)) passed.pNext = copy;
  }
  if (passed.pEnabledFeatures) enable_core_features(passed.pEnabledFeatures);
  *made = RUBBISH;
  const VkResult result = UNLESS_IT_FAILS(real.CreateDevice(own->real, &passed, heap, made));
  if (result) return result;
  VkPhysicalDeviceProperties properties;
  GetPhysicalDeviceProperties(own, &properties);
  limits = properties.limits, driver.opened_kind = own->kind;
  object *const device = keep(NULL, *made, NULL);
  device->adapter = own, device->enabled = enabled;
  return VK_SUCCESS;
}

static void DestroyDevice(VkDevice device, const VkAllocationCallbacks *heap) {
  forget(device);
  real.DestroyDevice(device, heap);
}

static void GetDeviceQueue(VkDevice device, uint32_t family, uint32_t index, VkQueue *queue) {
  real.GetDeviceQueue(device, family, index, queue);
  keep(device, *queue, device);
}
