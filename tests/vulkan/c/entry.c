/* The one function that the core takes from a loader. */

static PFN_vkVoidFunction GetDeviceProcAddr(VkDevice device, const char *name);

static PFN_vkVoidFunction function_named(const char *name) {
#define OWN(function) {"vk" #function, (PFN_vkVoidFunction)(function)},
#define REAL(function) {"vk" #function, (PFN_vkVoidFunction)real.function},
  const struct {
    const char *name;
    PFN_vkVoidFunction function;
  } known[] = {WATCHED(OWN) PASSED_ON(REAL) OWN(GetPhysicalDeviceCooperativeMatrixPropertiesKHR)};
  for (uint32_t n = 0; n < COUNT_OF(known); n++)
    if (!strcmp(known[n].name, name)) return known[n].function;
  complain("%s is unknown. If Vulkan 1.1 has it, add it to the test driver", name);
  return NULL;
}

static PFN_vkVoidFunction GetDeviceProcAddr(VkDevice device, const char *name) {
  return real.GetDeviceProcAddr(device, name) ? function_named(name) : NULL;
}

EXPORTED PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char *name) {
  if (!real.GetInstanceProcAddr) return NULL;
  if (strstr(name, "CooperativeMatrix")) return driver.is_baseline ? NULL : function_named(name);
  return real.GetInstanceProcAddr(instance, name) ? function_named(name) : NULL;
}

/* The variable reaches the copies that tests' child processes open too. */
__attribute__((constructor)) static void open_loader(void) {
  void *const loader = dlopen("libvulkan.so.1", RTLD_NOW | RTLD_LOCAL);
  const char *const baseline = getenv("VULKAN_BASELINE");
  driver.is_baseline = baseline && *baseline;
  if (!loader) return;
#define OPEN(name) real.name = (PFN_vk##name)dlsym(loader, "vk" #name);
  WATCHED(OPEN) PASSED_ON(OPEN) OPEN(GetInstanceProcAddr) OPEN(DeviceWaitIdle)
}
