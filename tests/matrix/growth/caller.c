/* Calls each revision of `blend`, and prints what came of it. */
#include <opyard/opyard.h>
#include <stdio.h>

static DLTensor tensor(void* data, int code, int bits, int rank) {
  static int64_t ones[] = {1, 1};
  const DLTensor made = {data, {kDLCPU, 0}, rank, {code, bits, 1}, ones, NULL, 0};
  return made;
}

int main(void) {
  int8_t code = -3;
  _Alignas(8) float total = 0;
  float more = 1;
  int64_t seed = 0;
  char workspace[1024];
  const double limit = 20;
  const opyard_options options = {.workspace = workspace, .workspace_size = sizeof workspace};
  const DLTensor codes = tensor(&code, kDLInt, 8, 2), totals = tensor(&total, kDLFloat, 32, 2);
  const DLTensor seeds = tensor(&seed, kDLInt, 64, 1), extra = tensor(&more, kDLFloat, 32, 1);

  int status = opyard_blend(&codes, &totals, &seeds, NULL, "add", 1LL << 40, NULL, &options);
  printf("%d %g %lld\n", status, total, (long long)seed);
  status = opyard_blend_v2(&codes, &totals, &seeds, NULL, "subtract", 0, &limit, 10, &options);
  printf("%d %g\n", status, total);
  status = opyard_blend_v3(&codes, &totals, &seeds, NULL, "add", 0, NULL, 1, &extra, &options);
  printf("%d %g %s\n", status, total, opyard_last_error());
  status = opyard_blend(&codes, &totals, &seeds, NULL, NULL, 0, NULL, &options);
  printf("%d %s\n", status, opyard_last_error());
  return 0;
}
