// The packed layout of quantised weights. Each platform adopts it with its own kind of piece.
//
// A panel holds the weights of 64 outputs, one output in each of its columns. A gated panel has 32
// outputs of the gate and the matching 32 of up, so SwiGLU needs no other panel. A panel is a run
// of records, one for each group of input channels, so a GEMM reads one stream of memory:
//
//   | header of columns 0..63 | piece 0 of columns 0..63 | piece 1 of columns 0..63 | ...
//
// The format defines the header. A piece holds a column's codes for its next few channels. If the
// format has subgroups, each one's pieces follow a subheader:
//
//   | header | subheader 0 | pieces of subgroup 0 | subheader 1 | pieces of subgroup 1 | ...
#pragma once

#include "core/tensor.h"
#include "generated/formats.h"

namespace opyard {

constexpr int kGateWidth = kPanelWidth / 2;

// The channels that a main loop may take under the same headers, whatever the group size is. A
// subgroup is one step.
template <class Format>
constexpr int kStepChannels = Format::kGroupMultiple;

// Code `index` of a run of codes starts at this bit of its byte.
template <int kBits>
OPYARD_HOST_DEVICE int shift_of(uint64_t index) {
  return index % (8 / kBits) * kBits;
}

template <int kBits>
OPYARD_HOST_DEVICE int code_at(const uint8_t* codes, uint64_t index) {
  return (codes[index / (8 / kBits)] >> shift_of<kBits>(index)) & ((1 << kBits) - 1);
}

// The headers over one step. `subgroup` has no fields if the format has no subgroups.
template <class Format>
struct Headers {
  const typename Format::Header* group;
  const typename Format::Subheader* subgroup;
};

template <int kBytes>
struct alignas(kBytes) Piece {
  uint8_t bytes[kBytes];
};

template <class Format, int kBytesOfPiece>
struct Record {
  static constexpr int kPieceBytes = kBytesOfPiece;
  static constexpr int kPieceChannels = 8 * kPieceBytes / Format::kBits;
  static constexpr int kStepPieces = kStepChannels<Format> / kPieceChannels;  // of a column
  static constexpr int kStepBytes = step_bytes(Format::kFormat);

  using Piece = opyard::Piece<kPieceBytes>;
  using Subheader = typename Format::Subheader;

  typename Format::Header header;

  OPYARD_HOST_DEVICE Subheader* subheader(int64_t step) {
    return reinterpret_cast<Subheader*>(reinterpret_cast<uint8_t*>(this + 1) + step * kStepBytes);
  }
  OPYARD_HOST_DEVICE Headers<Format> headers(int64_t step) { return {&header, subheader(step)}; }

  // A step's first piece of all the columns. Its other pieces follow.
  OPYARD_HOST_DEVICE Piece* step_pieces(int64_t step) {
    return reinterpret_cast<Piece*>(subheader(step) + (Format::kHasSubgroups ? 1 : 0));
  }

  // Piece `number` of all the columns.
  OPYARD_HOST_DEVICE Piece* pieces(uint32_t number) {
    if (!Format::kHasSubgroups) return step_pieces(0) + int64_t{number} * kPanelWidth;
    return step_pieces(number / kStepPieces) + number % kStepPieces * kPanelWidth;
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
