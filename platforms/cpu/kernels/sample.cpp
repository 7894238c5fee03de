#include "generated/ops/sample.h"

#include "platforms/cpu/parallel.h"
#include "platforms/cpu/sampler.h"

namespace opyard::OPYARD_TARGET {
namespace {

template <class T>
void sample_row(const Sample& op, int64_t row) {
  SampleSettings settings{op.temperature.as<float>()[row]};
  if (op.top_k.present) settings.top_k = op.top_k.as<int32_t>()[row];
  if (op.top_p.present) settings.top_p = op.top_p.as<float>()[row];
  if (op.min_p.present) settings.min_p = op.min_p.as<float>()[row];
  const SampleNoise noise(op.seeds.as<int64_t>()[row], op.positions.as<int64_t>()[row]);
  op.out.as<int64_t>()[row] = Sampler<T>(op.logits.row<T>(row), op.V, settings).sample(noise);
}

void run(const Sample& op, const Context& context) {
  with_float_type(op.logits.dtype, [&](auto type) {
    parallel_for(threads_for(context, op.T * op.V), op.T,
                 [&](int64_t row) { sample_row<decltype(type)>(op, row); });
  });
}

}  // namespace

const Kernel sample = kernel_of<Sample, run>();

}  // namespace opyard::OPYARD_TARGET
