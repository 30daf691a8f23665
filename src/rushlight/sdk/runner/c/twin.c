/* A static runner works anywhere, but can open no library. So when a load first asks for one, it
 * starts again as its twin, which is linked to glibc. The core calls these for dlopen and dlerror.
 */

static char **whole_command;

#if defined(RUNNER_IS_STATIC)
#include <sys/wait.h>

/* An emulator, or a stand-in for the system's loader, may fail only after exec has succeeded. */
static int can_start(const char *program) {
  int status = -1;
  const pid_t child = fork();
  if (!child) {
    if (freopen("/dev/null", "w", stdout) && freopen("/dev/null", "w", stderr))
      execl(program, program, "--help", (char *)NULL);
    _Exit(FAILED);
  }
  return child > 0 && waitpid(child, &status, 0) == child && !status;
}

void *runner_dlopen(const char *name, int flags) {
  static int has_tried;
  (void)name, (void)flags;
  if (model || has_tried++) return NULL;
#if defined(RUNNER_TWIN)
  char twin[PATH_BYTES];
  find_beside(whole_command[0], "../" RUNNER_TWIN, twin);
  fflush(stdout);
  if (can_start(twin)) execv(twin, whole_command);
  warn(
      "This runner is static, so it cannot open XNNPACK or Vulkan, and %s %s. With no glibc, "
      "build the SDK's " RUNNER_SOURCE " with this system's compiler.",
      twin,
      check_access(twin, F_OK)
          ? "is missing. Copy the whole SDK"
          : "cannot be started from here. Under qemu, run that instead, with -L");
#else
  warn("This runner is static, so it cannot open XNNPACK or Vulkan. Build the SDK's " RUNNER_SOURCE
       " with this system's compiler.");
#endif
  return NULL;
}

const char *runner_dlerror(void) { return "this runner is static"; }
#endif
