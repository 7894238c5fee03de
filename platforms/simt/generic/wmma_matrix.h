// Matrix, as matrix_tiles.h describes it, through CUDA's wmma calls, which hide the lanes. The
// platform has named their namespace `wmma`.
#pragma once

#include <type_traits>

namespace opyard::OPYARD_TARGET {

template <class T, class VendorBFloat16>
struct WmmaMatrix {
  using Number = std::conditional_t<std::is_same_v<T, Float16>, Float16, VendorBFloat16>;
  using Left = wmma::fragment<wmma::matrix_a, 16, 16, 16, Number, wmma::row_major>;
  template <bool kTransposed>
  using Right = wmma::fragment<wmma::matrix_b, 16, 16, 16, Number,
                               std::conditional_t<kTransposed, wmma::col_major, wmma::row_major>>;
  using Sums = wmma::fragment<wmma::accumulator, 16, 16, 16, float>;

  __device__ static void clear(Sums& sums) { wmma::fill_fragment(sums, 0.f); }

  __device__ static Left load_left(const T* from, int stride) { return load<Left>(from, stride); }
  template <bool kTransposed>
  __device__ static Right<kTransposed> load_right(const T* from, int stride) {
    return load<Right<kTransposed>>(from, stride);
  }

  template <class EitherRight>
  __device__ static void multiply_add(Sums& sums, const Left& left, const EitherRight& right) {
    wmma::mma_sync(sums, left, right, sums);
  }

  __device__ static void store(float* to, int stride, const Sums& sums) {
    wmma::store_matrix_sync(to, sums, stride, wmma::mem_row_major);
  }

 private:
  template <class Fragment>
  __device__ static Fragment load(const T* from, int stride) {
    Fragment fragment;
    wmma::load_matrix_sync(fragment, reinterpret_cast<const Number*>(from), stride);
    return fragment;
  }
};

}  // namespace opyard::OPYARD_TARGET
