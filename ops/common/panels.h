// The packed layout of quantised weights. Each platform adopts it with its own kind of piece.
//
// A panel holds the weights of 64 outputs, one output in each of its columns. A gated panel has 32
// outputs of the gate and the matching 32 of up, so SwiGLU needs no other panel. A panel is a run
// of records, one for each group of input channels, so a GEMM reads one stream of memory:
//
//   | header of columns 0..63 | piece 0 of columns 0..63 | piece 1 of columns 0..63 | ...
//
// The format defines the header. A piece holds a column's codes for its next few channels.
#pragma once

#include "core/tensor.h"
#include "generated/formats.h"

namespace opyard {

constexpr int kGateWidth = kPanelWidth / 2;

// The channels that a main loop may take under one header, whatever the format's group size is.
template <class Format>
constexpr int kStepChannels = Format::kGroupMultiple % 32 == 0 ? 32 : 16;

template <int kBytes>
struct alignas(kBytes) Piece {
  uint8_t bytes[kBytes];
};

template <class Format, int kBytesOfPiece>
struct Record {
  static constexpr int kPieceBytes = kBytesOfPiece;
  static constexpr int kPieceChannels = 8 * kPieceBytes / Format::kBits;
  static_assert(Format::kBits == 4 || Format::kBits == 8, "the main loops read 4 or 8 bits");
  static_assert(Format::kGroupMultiple % 16 == 0, "the main loops take 16 channels or more");

  using Piece = opyard::Piece<kPieceBytes>;

  typename Format::Header header;

  // Piece `number` of all the columns. The pieces follow the header.
  OPYARD_HOST_DEVICE Piece* pieces(int64_t number = 0) {
    return reinterpret_cast<Piece*>(this + 1) + number * kPanelWidth;
  }
};

// A view of a packed tensor, in any format.
struct Panels {
  uint8_t* data;
  int64_t count;  // of panels in each expert
  int64_t groups, record_bytes;

  explicit Panels(const Tensor& packed)
      : data(packed.as<uint8_t>()),
        count(packed.shape[1]),
        groups(packed.shape[2]),
        record_bytes(packed.shape[3] * packed.item_size()) {}

  OPYARD_HOST_DEVICE uint8_t* address(int64_t expert, int64_t panel, int64_t group = 0) const {
    return data + ((expert * count + panel) * groups + group) * record_bytes;
  }

  template <class Record>
  OPYARD_HOST_DEVICE Record& record(int64_t expert, int64_t panel, int64_t group) const {
    return *reinterpret_cast<Record*>(address(expert, panel, group));
  }
};

}  // namespace opyard
