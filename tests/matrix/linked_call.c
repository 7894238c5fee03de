/* Calls slot 17 from a process with no Python in it. */
#include <opyard/opyard.h>
#include <stdio.h>

int main(void) {
  float x = 1, y = 0;
  int64_t size = 1;
  const DLTensor in = {&x, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &size, NULL, 0};
  const DLTensor out = {&y, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &size, NULL, 0};
  const opyard_options options = {.has_slot = true, .slot = 17};
  if (opyard_rms_norm(&in, &in, 7, &out, &options) != OPYARD_OK) return !puts(opyard_last_error());
  printf("%g\n", y);
  return 0;
}
