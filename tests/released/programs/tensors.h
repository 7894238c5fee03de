/* What the programs share. Each line that they print is a name and its values. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "declarations.h" /* the release's own, from its folder in stored/ */

#define TENSOR(dtype, ...) tensor(dtype, (int64_t[]){__VA_ARGS__, 0})
#define CHECK(call)                               \
  if ((call) != OPYARD_OK) {                      \
    fprintf(stderr, "%s\n", opyard_last_error()); \
    exit(1);                                      \
  }
/* Asks for the operator's workspace, then calls it. */
#define RUN(operator, ...)                                                           \
  {                                                                                  \
    opyard_options options = {.platform = "cpu", .has_slot = true, .slot = 0};       \
    CHECK(operator##_workspace_size(__VA_ARGS__, &options, &options.workspace_size)) \
    options.workspace = malloc(options.workspace_size);                              \
    CHECK(operator(__VA_ARGS__, &options))                                           \
    free(options.workspace);                                                         \
  }

static const DLDataType kUint8 = {kDLUInt, 8, 1}, kInt32 = {kDLInt, 32, 1};
static const DLDataType kBFloat16 = {kDLBfloat, 16, 1}, kFloat32 = {kDLFloat, 32, 1};

static size_t count_of(const DLTensor* tensor) {
  size_t count = 1;
  for (int axis = 0; axis < tensor->ndim; ++axis) count *= tensor->shape[axis];
  return count;
}

/* A tensor of zeros. A size of 0 ends the shape. */
static DLTensor* tensor(DLDataType dtype, const int64_t* shape) {
  DLTensor* made = malloc(sizeof *made);
  *made = (DLTensor){.device = {kDLCPU, 0}, .dtype = dtype, .shape = calloc(4, sizeof *shape)};
  for (; shape[made->ndim]; ++made->ndim) made->shape[made->ndim] = shape[made->ndim];
  made->data = calloc(count_of(made), dtype.bits / 8);
  return made;
}

/* Random bytes, or floats of either sign and up to `limit`, the same on every machine. */
static DLTensor* randomized(DLTensor* tensor, float limit) {
  static uint32_t state = 1;
  for (size_t at = 0; at < count_of(tensor); ++at) {
    state = state * 1664525 + 1013904223;
    const uint8_t byte = state >> 24;
    const float value = (byte - 128) * limit / 128;
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    if (tensor->dtype.bits == 8) ((uint8_t*)tensor->data)[at] = byte;
    if (tensor->dtype.bits == 16) ((uint16_t*)tensor->data)[at] = bits >> 16;
    if (tensor->dtype.bits == 32) ((float*)tensor->data)[at] = value;
  }
  return tensor;
}

static void print(const char* name, const DLTensor* tensor) {
  printf("%s", name);
  for (size_t at = 0; at < count_of(tensor); ++at) {
    const bool is_half = tensor->dtype.bits == 16;
    const uint32_t bits =
        is_half ? (uint32_t)((uint16_t*)tensor->data)[at] << 16 : ((uint32_t*)tensor->data)[at];
    float value;
    memcpy(&value, &bits, sizeof value);
    printf(" %g", tensor->dtype.code == kDLInt ? (int32_t)bits : value);
  }
  printf("\n");
}
