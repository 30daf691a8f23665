/* A small library that exercises each part of the kernel ABI. VERSION and GAIN come from -D. */

#include <stdint.h>

#include "operator_abi.h"
#include "kernel_abi.h"

float exp2f(float); /* left undefined, as in generated libraries */

static void scale_one(const void *arguments, int64_t index) {
  const rl_context *context = arguments;
  const float *x = context->inputs[0], *weight = context->parameters[0];
  ((float *)context->blocks[0].data)[index] = x[index] * exp2f(*weight) * GAIN;
}

/* y = x * 2^weight * GAIN, by way of the arena and the pool. */
static int32_t scale(rl_context *context) {
  int64_t n = context->sizes[0];
  if (context->blocks[0].capacity < 4 * n && context->reserve(context, 0, 4 * n))
    return RL_OUT_OF_MEMORY;
  if (((uintptr_t)context->blocks[0].data | (uintptr_t)context->parameters[0]) % 64) return -9;
  context->parallel_for(context->pool, scale_one, context, n);
  for (int64_t i = 0; i < n; i++)
    ((float *)context->outputs[0])[i] = ((float *)context->blocks[0].data)[i];
  return RL_OK;
}

/* The values of x above a scalar, then their count as a scalar. A NaN is failure 1. */
static int32_t above(rl_context *context) {
  const float *x = context->inputs[0];
  int64_t n = context->sizes[0], count = 0;
  if (context->blocks[1].capacity < 4 * n && context->reserve(context, 1, 4 * n))
    return RL_OUT_OF_MEMORY;
  float *kept = context->outputs[0] = context->blocks[1].data;
  for (int64_t i = 0; i < n; i++) {
    if (x[i] != x[i]) return context->details[0] = i, context->details[1] = n, 1;
    if (x[i] > *(const double *)context->inputs[1]) kept[count++] = x[i];
  }
  *(int64_t *)context->outputs[1] = context->sizes[1] = count;
  return RL_OK;
}

static int32_t increment(rl_context *context) {
  for (int i = 0; i < 4; i++) ((float *)context->inputs[0])[i] += i;
  return RL_OK;
}

static int32_t greedy(rl_context *context) { return context->reserve(context, 0, INT64_MAX / 2); }

static int32_t report(rl_context *context, int64_t level) {
  int64_t facts[] = {level, context->threads, (intptr_t)context->pool, context->seed};
  for (int i = 0; i < 4; i++) ((int64_t *)context->outputs[0])[i] = facts[i];
  return RL_OK;
}
static int32_t report_wide(rl_context *context) { return report(context, 2); }
static int32_t report_narrow(rl_context *context) { return report(context, 1); }

#define ID(method) "toy@" VERSION "/" method "#00"

static const rl_kernel kernels[] = {
    {ID("scale"), "narrow", scale},         {ID("above"), "narrow", above},
    {ID("increment"), "narrow", increment}, {ID("greedy"), "narrow", greedy},
    {ID("report"), "wide", report_wide},    {ID("report"), "narrow", report_narrow},
};

__attribute__((visibility("default"))) const rl_library EXPORTED_NAME = {
    ABI, sizeof kernels / sizeof *kernels, kernels};
