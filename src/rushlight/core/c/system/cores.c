/* How many cores a process can keep busy: its affinity, cut to its control groups' quotas. */

enum { PATH_BYTES = 1024 };

__attribute__((format(printf, 2, 3))) static void spell_path(char *path, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  rl_format(path, PATH_BYTES, format, arguments);
  va_end(arguments);
}

/* Empty if it cannot be read. */
static void read_setting(const char *folder, const char *name, char *text, int64_t room) {
  char path[PATH_BYTES];
  spell_path(path, "%s/%s", folder, name);
  const int descriptor = rl_open_file(path);
  const int64_t count = descriptor < 0 ? 0 : rl_read_file(descriptor, text, room - 1, 0);
  text[rl_max(count, 0)] = 0;
  if (descriptor >= 0) rl_close_file(descriptor);
}

/* 0 for anything else, such as "max" or "-1". */
static int64_t leading_number(const char *text) {
  int64_t number = 0;
  for (; *text >= '0' && *text <= '9' && number < INT64_C(1) << 50; text++)
    number = 10 * number + (*text - '0');
  return number;
}

/* Rounded up. Version 2 gives both numbers in one file, and version 1 has a file for each. */
static int64_t quota_of(const char *group) {
  char quota[64], own_period[64];
  read_setting(group, "cpu.max", quota, sizeof quota);
  const char *period = strchr(quota, ' ');
  if (period) {
    period++;
  } else {
    read_setting(group, "cpu.cfs_quota_us", quota, sizeof quota);
    read_setting(group, "cpu.cfs_period_us", own_period, sizeof own_period);
    period = own_period;
  }
  const int64_t time = leading_number(quota), whole = leading_number(period);
  return time && whole ? (time + whole - 1) / whole : RL_MOST_THREADS;
}

/* A parent's quota binds too, and in a container the path's first folders are out of sight. */
static int64_t least_quota(const char *root, const char *controllers, char *group) {
  int64_t least = RL_MOST_THREADS;
  for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
    char folder[PATH_BYTES];
    *end = 0;
    spell_path(folder, "%s/sys/fs/cgroup/%s%s", root, controllers, group);
    least = rl_min(least, quota_of(folder));
  }
  return least;
}

int32_t rl_usable_cores_under(const char *root) {
  int64_t cores = rl_min(rl_count_cores(), RL_MOST_THREADS);
  char groups[4096];
  read_setting(root, "proc/self/cgroup", groups, sizeof groups);
  /* Each line is NUMBER:CONTROLLERS:GROUP, and version 2 names no controllers. */
  for (char *line = groups, *end; (end = strchr(line, '\n')); line = end + 1) {
    *end = 0;
    char *const controllers = strchr(line, ':');
    char *const group = controllers ? strchr(controllers + 1, ':') : NULL;
    if (!group) continue;
    *group = 0;
    if (!controllers[1] || strstr(controllers, "cpu"))
      cores = rl_min(cores, least_quota(root, controllers + 1, group + 1));
  }
  return (int32_t)rl_max(cores, 1);
}

int32_t rushlight_usable_cores(void) { return rl_usable_cores_under(""); }
