// Matrix, as matrix_tiles.h describes it, for a builtin that gives each of 64 lanes four numbers of
// each matrix. The vendor's Instruction says where in its matrix a lane's number `i` lies:
//
//   static Place left(lane, i), right(lane, i), sum(lane, i)
//   static FourFloats multiply_add<T>(left, right, sums)
#pragma once

namespace opyard::OPYARD_TARGET {

struct Place {
  int row, column;
};

using FourHalves = short __attribute__((vector_size(8)));  // the bits of either type
using FourFloats = float __attribute__((vector_size(16)));

template <class T, class Instruction>
struct LaneMatrix {
  static_assert(kWarpSize == 64);

  struct Sums {
    static constexpr int num_elements = 4;  // as wmma names them
    float x[num_elements];
  };

  __device__ static void clear(Sums& sums) { sums = Sums{}; }

  __device__ static FourHalves load_left(const T* from, int stride) {
    return gather</*kIsLeft=*/true>(from, stride, 1);
  }
  template <bool kTransposed>
  __device__ static FourHalves load_right(const T* from, int stride) {
    return gather</*kIsLeft=*/false>(from, kTransposed ? 1 : stride, kTransposed ? stride : 1);
  }

  __device__ static void multiply_add(Sums& sums, FourHalves left, FourHalves right) {
    const FourFloats before{sums.x[0], sums.x[1], sums.x[2], sums.x[3]};
    const FourFloats after = Instruction::template multiply_add<T>(left, right, before);
    sums = {{after[0], after[1], after[2], after[3]}};
  }

  __device__ static void store(float* to, int stride, const Sums& sums) {
    for (int i = 0; i < Sums::num_elements; ++i) {
      const Place place = Instruction::sum(threadIdx.x % kWarpSize, i);
      to[place.row * stride + place.column] = sums.x[i];
    }
  }

 private:
  template <bool kIsLeft>
  __device__ __forceinline__ static FourHalves gather(const T* from, int down, int across) {
    // With the alignment known, the compiler joins the loads of neighbours.
    const auto* bits = static_cast<const short*>(__builtin_assume_aligned(from, 16));
    const int lane = threadIdx.x % kWarpSize;
    const auto number = [&](int i) {
      const Place place = kIsLeft ? Instruction::left(lane, i) : Instruction::right(lane, i);
      return bits[place.row * down + place.column * across];
    };
    return FourHalves{number(0), number(1), number(2), number(3)};
  }
};

}  // namespace opyard::OPYARD_TARGET
