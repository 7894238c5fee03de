// Writes weights in Marlin's layout, for both repack operators.
#pragma once

#include "platforms/cpu/parallel.h"

namespace opyard::OPYARD_TARGET {

// Marlin's tiles hold 1024 values, 32 for each thread of a warp, as its MMA fragments want them.
constexpr int kTile = 1024;

struct Place {
  uint8_t k, n;  // within the tile
};

// Where the value in field `field` of the tile's word `word` comes from.
inline Place source_of(int word, int field, int fields, bool is_a_8bit) {
  const int pairs_apart = field % (fields / 2) * 2 + field / (fields / 2);
  const int quads_apart = fields == 8 ? field % 2 * 4 + field / 2 : field;
  const int value = word * fields + (is_a_8bit ? quads_apart : pairs_apart);
  const int thread = value / 32, v = value % 32, run = is_a_8bit ? 4 : 2;
  // A thread has two runs of neighbouring channels of output n, then two of output n + 8.
  const int k = (v / run % 2 * 4 + thread % 4) * run + v % run;
  const int n = v / run / 2 * 8 + thread / 4;
  return {uint8_t(k), uint8_t(n)};
}

// `value_at(k, n)` gives a weight in its low bits, with anything above them.
template <class Op, class ValueAt>
void write_marlin(const Op& op, const Context& context, ValueAt value_at) {
  const int bits = op.num_bits, fields = 32 / bits;
  const int height = op.is_a_8bit ? 32 : 16, width = kTile / height;
  Place places[kTile];
  for (int i = 0; i < kTile; ++i) {
    places[i] = source_of(i / fields, i % fields, fields, op.is_a_8bit);
  }

  const int64_t values = op.size_k * op.size_n, across = op.size_n / width;
  parallel_for(threads_for(context, values), values / kTile, [&](int64_t tile) {
    const int64_t k = tile / across * height, n = tile % across * width;
    uint32_t* out = op.out.template as<uint32_t>() + tile * (kTile / fields);
    for (const Place* place = places; place < places + kTile; ++out) {
      uint32_t word = 0;
      for (int shift = 0; shift < 32; shift += bits, ++place) {
        word |= (value_at(k + place->k, n + place->n) & ((1 << bits) - 1)) << shift;
      }
      *out = word;
    }
  });
}

}  // namespace opyard::OPYARD_TARGET
