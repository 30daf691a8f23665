/* A Vulkan driver for tests. It stands between the core and the system's loader, poses as other
 * devices, goes wrong on demand, and complains of whatever a real one could object to. */

typedef enum arrangement {
  OWN_MEMORY,
  DISCRETE_MEMORY,  /* the device's own cannot be mapped */
  INCOHERENT_MEMORY /* the host sees a copy, which only a flush or an invalidation reconciles */
} arrangement;

typedef struct controls {
  /* What it poses as. Zero leaves the real device's. */
  int32_t is_baseline; /* no more than Android's baseline profile promises */
  int32_t minor_version, driver_version;
  int32_t kind_count, kinds[4]; /* a VkPhysicalDeviceType for each device to list */
  arrangement memory;
  int32_t claims_matrices; /* if the real device has none, pipelines that use them fail */
  char lacks[64];          /* a feature or an extension */
  int64_t most_bound_bytes, most_allocated_bytes, most_allocations;
  int32_t skips_validation;

  /* How it goes wrong. */
  int64_t failing_call; /* the value of `calls` at which one fails */
  int32_t loses_device; /* then only the calls that can report a loss count, and it is for good */
  int32_t hides_loss;   /* once lost, it runs nothing and reports success */
  int32_t miscompiles;  /* shaders subtract the floats that they should add */
  int32_t drops_barriers;
  int32_t delay_milliseconds; /* for each submission */
  int32_t skips_work;         /* submissions end at once, having done only their last fill */
  int32_t skips_repeats;      /* likewise, but for the first of each command buffer */

  /* What it has seen. */
  int64_t calls, objects, allocations, recordings, submissions, copies, flushes, invalidations;
  int64_t workgroups, most_workgroups; /* in all, and in one submission */
  int64_t slices;                      /* dispatches with a base */
  int64_t pipelines, pipelines_keeping_nan, pipelines_with_matrices, cached_bytes;
  int32_t opened_kind, is_robust;
  char complaints[16384]; /* its own and the validation layer's, a line each */
} controls;

extern controls driver;
