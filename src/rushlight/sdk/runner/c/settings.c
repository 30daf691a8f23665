/* The environment's variables, which mean what they do to Python. */

/* The system would search for a bare name anywhere but here. */
static const char *library_in(const char *name, char *path) {
  const char *const named = variable(name);
  if (!named || strpbrk(named, "/\\") || check_access(named, F_OK)) return named;
  spell_path(path, "./%s", named);
  return path;
}

static const char *make_cache_folder(char *path) {
  const char *root;
  if ((root = variable("RUSHLIGHT_CACHE_DIR")))
    spell_path(path, "%s/vulkan", root);
  else if ((root = variable("XDG_CACHE_HOME")))
    spell_path(path, "%s/rushlight/vulkan", root);
  else if ((root = variable(HOME)))
    spell_path(path, "%s/.cache/rushlight/vulkan", root);
  else
    return NULL;
  make_folders(path);
  return check_access(path, W_OK) ? NULL : path;
}

static void read_settings(rushlight_options *options) {
  static char xnnpack[PATH_BYTES], vulkan[PATH_BYTES], cache[PATH_BYTES];
  options->xnnpack_library = library_in("RUSHLIGHT_XNNPACK", xnnpack);
  options->vulkan_library = library_in("RUSHLIGHT_VULKAN_LIBRARY", vulkan);
  options->vulkan_device = variable("RUSHLIGHT_VULKAN_DEVICE");
  if (OPENS_LIBRARIES && options->allow_native == RUSHLIGHT_ALLOW_NATIVE)
    options->cache_folder = make_cache_folder(cache);
}
