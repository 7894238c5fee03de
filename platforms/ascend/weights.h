// Quantised weights, packed as aclnn's grouped matmul reads them.
//
// That operator takes groups of channels only for signed 4-bit weights with no zero points. So:
//
//   - Each nibble is stored with its top bit flipped, which makes it read as its value less 8.
//   - An 8-bit code is two nibbles, for which the input's channel is repeated.
//   - The zero points are weights of a second, small product, with the sums of the input's groups.
//     The 8 that each nibble lacks is the same in both products, and cancels.
#pragma once

#include "platforms/ascend/array.h"
#include "platforms/ascend/decoder.h"

namespace opyard::ascend {

// The three parts lie one after another. N is padded to whole panels, with scales of 0.
struct Weights {
  Weights(const Array& packed, Format, int64_t group_size, DType scales_dtype);
  Weights(const Array& packed, const Layout& layout)
      : Weights(packed, layout.format, layout.group_size, layout.dtype) {}

  int bits;
  Nibbles nibbles{};
  Array codes;   // uint8 [E, N, K * bits / 8]
  Array scales;  // [E, G, N]
  Array zeros;   // uint8 [E, N, G]
};

// Flips the top bit of each nibble, so a second call undoes the first. `to` may be `from`.
void flip_nibbles(const Array& from, const Array& to);

// From bytes to int32 codes, and back. At 4 bits, a byte holds two neighbours along the axis.
Array bytes_to_codes(const Array& bytes, int bits, int axis);
Array codes_to_bytes(const Array& codes, int bits, int axis);

// Calls `visit(expert, first row, rows)` for blocks of a matrix, which share their scratch.
template <class Visit>
void for_blocks_of_rows(Launcher& launcher, int64_t experts, int64_t rows, Visit visit) {
  constexpr int64_t kBlockRows = 4096;
  for (int64_t expert = 0; expert < experts; ++expert) {
    for (int64_t first = 0; first < rows; first += kBlockRows) {
      const Launcher::Scope scope(launcher);
      visit(expert, first, lesser(kBlockRows, rows - first));
    }
  }
}

// `rows` [R, K] are sorted by expert, and int64 `counts` [E] says how many each has. The result
// [R, N] has their dtype, and is undefined in the rows that no expert has.
Array grouped_matmul(const Array& rows, const Array& flipped_bytes, const Array& scales,
                     const Array& counts);

// The same for packed weights, with a result in float32.
Array project(const Array& rows, const Weights&, const Array& counts);

}  // namespace opyard::ascend
