// The GEMM for unquantised weights, as the two operators' kernels see it.
#pragma once

#include "platforms/nvidia/dense/schedule.h"
#include "platforms/simt/dense/problem.h"

namespace opyard::nvidia {

void multiply_dense(const DenseGemm&, const DenseGemmSchedule&, float* partial_sums,
                    const Context&);

void multiply_streamed(const DenseGemm&, const Context&);

template <class Op, DenseGemm (*describe)(const Op&)>
struct TensorCoreGemm {
  struct Scratch {
    const Op& op;
    Workspace& workspace;
    DenseGemm gemm = describe(op);
    DenseSizes sizes{gemm.rows, gemm.heads, gemm.N, gemm.K};
    Gpu gpu = gpu_at(op.out.device.index);
    float* partial_sums = workspace.take<float>(most_partial_sums(sizes, gpu));
  };

  static void run(const Op&, const Scratch& s, const Context& context) {
    multiply_dense(s.gemm, dense_gemm_schedule(s.sizes, s.gemm.batch_invariant, s.gpu),
                   s.partial_sums, context);
  }
};

}  // namespace opyard::nvidia
