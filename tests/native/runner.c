/* Runs a library's first kernel on two threads, for CPUs that only an emulator has.
 *
 * Arguments: the library, the numbers of weights and inputs, a file for each, and then each
 * output's size in bytes. The outputs go to standard output. */

#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernel_abi.h"

static void *allocate(int64_t bytes) { return aligned_alloc(64, bytes / 64 * 64 + 64); }

static void *read_file(const char *path) {
  FILE *file = fopen(path, "rb");
  fseek(file, 0, SEEK_END);
  const long bytes = ftell(file);
  void *data = allocate(bytes);
  rewind(file);
  fread(data, 1, bytes, file);
  fclose(file);
  return data;
}

static int32_t reserve(rl_context *context, int32_t block, int64_t bytes) {
  context->blocks[block] = (rl_block){allocate(bytes), bytes};
  return RL_OK;
}

int main(int argc, char **argv) {
  const rl_library *library = dlsym(dlopen(argv[1], RTLD_NOW), "rushlight_library");
  const int weights = atoi(argv[2]), given = weights + atoi(argv[3]), count = argc - 4;
  void **memory = allocate(count * sizeof(void *));
  for (int i = 0; i < count; i++)
    memory[i] = i < given ? read_file(argv[4 + i]) : allocate(atol(argv[4 + i]));
  rl_block arena = {0};
  rl_context context = {
      .abi_version = RL_ABI_VERSION,
      .threads = 2,
      .pool = library->create_pool(2),
      .parallel_for = library->parallel_for,
      .parameters = (const void *const *)memory,
      .inputs = memory + weights,
      .outputs = memory + given,
      .blocks = &arena,
      .reserve = reserve,
  };
  const int32_t status = library->kernels[0].run(&context);
  library->destroy_pool(context.pool);
  for (int i = given; i < count; i++) fwrite(memory[i], 1, atol(argv[4 + i]), stdout);
  return status;
}
