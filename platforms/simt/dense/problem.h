// `linear` and `batched_linear` as one problem: for each head, out = input weight' + bias.
#pragma once

#include "platforms/simt/device.h"

namespace opyard::OPYARD_TARGET {

struct DenseGemm {
  int64_t rows, heads, N, K;
  Tensor input, out;  // the first head's
  int64_t input_head_stride, out_head_stride;
  const void* weight;
  int64_t weight_head_stride, weight_row_stride;
  const void* bias;  // may be null
  bool batch_invariant;

  template <class Op>
  static DenseGemm of_linear(const Op& op) {
    DenseGemm gemm{op.rows, /*heads=*/1, op.N, op.K, op.input, op.out};
    gemm.weight = op.weight.data;
    gemm.weight_row_stride = op.weight.strides[0];
    gemm.bias = op.bias.data;
    gemm.batch_invariant = op.batch_invariant;
    return gemm;
  }

  template <class Op>
  static DenseGemm of_batched(const Op& op) {
    DenseGemm gemm{op.T, op.heads, op.N, op.K, first_head(op.input), first_head(op.out)};
    gemm.input_head_stride = op.input.strides[1];
    gemm.out_head_stride = op.out.strides[1];
    gemm.weight = op.weight.data;
    gemm.weight_head_stride = op.weight.strides[0];
    gemm.weight_row_stride = op.weight.strides[1];
    gemm.batch_invariant = op.batch_invariant;
    return gemm;
  }

  // These two give null past the last row.
  template <class T>
  __device__ const T* input_row(int64_t head, int64_t row) const {
    return row < rows ? input.row<T>(row) + head * input_head_stride : nullptr;
  }
  template <class T>
  __device__ const T* weight_row(int64_t head, int64_t n) const {
    if (n >= N) return nullptr;
    return static_cast<const T*>(weight) + head * weight_head_stride + n * weight_row_stride;
  }

  __device__ int64_t out_offset(int64_t head, int64_t row) const {
    return out.row_offset(row) + head * out_head_stride;
  }

  // Adds the bias, and writes output `n` of the row at `offset`.
  template <class T>
  __device__ void finish(int64_t offset, int64_t n, float sum) const {
    if (bias) sum += to_float(static_cast<const T*>(bias)[n]);
    if (out.dtype == DType::float32) {
      out.as<float>()[offset + n] = sum;
    } else {
      out.as<T>()[offset + n] = from_float<T>(sum);
    }
  }

 private:
  static Tensor first_head(Tensor tensor) {
    tensor.rank = 2;
    tensor.shape[1] = tensor.shape[2];
    tensor.strides[1] = tensor.strides[2];
    return tensor;
  }
};

}  // namespace opyard::OPYARD_TARGET
