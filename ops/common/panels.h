// A packed layout that a platform may adopt, with its own kind of piece.
//
// A panel is 64 rows of a weight matrix, called columns here after the outputs that they make. A
// gated panel has 32 of the gate and the matching 32 of up, so SwiGLU needs no other panel. A
// panel's records follow one another, one for each group, so a GEMM reads one stream of memory:
//
//   | 64 scales | 64 zeros | piece 0 of columns 0..63 | piece 1 of columns 0..63 | ...
//
// A piece holds the next channels of a column.
#pragma once

#include "generated/formats.h"
#include "ops/common/wna16.h"

namespace opyard {

constexpr int kGateWidth = kPanelWidth / 2;

template <int kPieceBytes>
struct Panels {
  struct alignas(kPieceBytes) Piece {
    uint8_t bytes[kPieceBytes];
  };

  // Pieces fill the rest of the record.
  struct Record {
    uint16_t scales[kPanelWidth];
    uint8_t zeros[kPanelWidth];

    OPYARD_HOST_DEVICE Piece* pieces() { return reinterpret_cast<Piece*>(this + 1); }
  };

  uint8_t* data;
  int64_t count, groups, record_bytes;  // count: of panels for each expert

  explicit Panels(const Tensor& packed)
      : data(packed.as<uint8_t>()),
        count(packed.shape[1]),
        groups(packed.shape[2]),
        record_bytes(packed.shape[3] * packed.item_size()) {}

  OPYARD_HOST_DEVICE Record& record(int64_t expert, int64_t panel, int64_t group) const {
    return *reinterpret_cast<Record*>(data +
                                      ((expert * count + panel) * groups + group) * record_bytes);
  }
};

// Moves weights between the two layouts, a row at a time. Rows may be moved in parallel.
// `Layout` has kPieceBytes; kPairsRows, for a panel that is not gated to hold its even rows and
// then its odd ones; and kShuffles, for `place(v, bit)` to say where a piece keeps its value v.
template <class Layout>
class PanelRows {
  static constexpr int kPieceBytes = Layout::kPieceBytes;

 public:
  template <class Op>  // PackExperts or UnpackExperts
  explicit PanelRows(const Op& op)
      : plain_(op.qweight, op.scales, op.qzeros, op.bit),
        panels_(op.packed),
        order_(op.order.template as<int32_t>()),
        channels_(op.K),
        group_pieces_(op.group_size * op.bit / 8 / kPieceBytes),
        gated_(op.gated) {}

  // Counts the rows that pad the last panel.
  OPYARD_HOST_DEVICE int64_t rows_per_expert() const { return panels_.count * kPanelWidth; }

  OPYARD_HOST_DEVICE void pack(int64_t expert, int64_t n) const {
    const bool real = n < plain_.rows;
    for (int64_t group = 0; group < panels_.groups; ++group) {
      const Column column = column_of(expert, n, group);
      *column.scale = real ? plain_.scale(expert, n, group) : 0;
      *column.zero = real ? plain_.zero(expert, n, group) : 0;
      for (int64_t p = 0; p < group_pieces_; ++p) {
        column.pieces[p * kPanelWidth] =
            real ? read(expert, n, group * group_pieces_ + p) : Piece{};
      }
    }
  }

  OPYARD_HOST_DEVICE void unpack(int64_t expert, int64_t n) const {
    if (n >= plain_.rows) return;
    for (int64_t at = 0; !verbatim() && at < plain_.row_bytes; ++at) plain_.row(expert, n)[at] = 0;
    for (int64_t group = 0; group < panels_.groups; ++group) {
      const Column column = column_of(expert, n, group);
      plain_.scale(expert, n, group) = *column.scale;
      // At 4 bits an even row writes the byte that it shares with its neighbour.
      if (plain_.qzeros && (plain_.bit == 8 || n % 2 == 0)) {
        plain_.zero_byte(expert, n, group) =
            column.zero[0] | (plain_.bit == 4 ? *column_of(expert, n + 1, group).zero << 4 : 0);
      }
      for (int64_t p = 0; p < group_pieces_; ++p) {
        write(expert, n, group * group_pieces_ + p, column.pieces[p * kPanelWidth]);
      }
    }
  }

 private:
  using Piece = typename Panels<kPieceBytes>::Piece;

  struct Column {
    uint16_t* scale;
    uint8_t* zero;
    Piece* pieces;
  };

  OPYARD_HOST_DEVICE Column column_of(int64_t expert, int64_t n, int64_t group) const {
    if (gated_) {
      const int64_t inner = plain_.rows / 2, i = n % inner;
      n = i / kGateWidth * kPanelWidth + n / inner * kGateWidth + i % kGateWidth;
    } else if (Layout::kPairsRows) {
      n = n / kPanelWidth * kPanelWidth + n % 2 * kGateWidth + n % kPanelWidth / 2;
    }
    auto& record = panels_.record(expert, n / kPanelWidth, group);
    const int column = n % kPanelWidth;
    return {record.scales + column, record.zeros + column, record.pieces() + column};
  }

  OPYARD_HOST_DEVICE bool verbatim() const { return !order_ && !Layout::kShuffles; }

  // Calls `visit(place within the piece, its channel)`.
  template <class Visit>
  OPYARD_HOST_DEVICE void for_channels(int64_t expert, int64_t piece, Visit visit) const {
    const int values = kPieceBytes * 8 / plain_.bit;
    for (int v = 0; v < values; ++v) {
      const int64_t at = piece * values + v,
                    channel = order_ ? order_[expert * channels_ + at] : at;
      if (0 <= channel && channel < channels_) visit(Layout::place(v, plain_.bit), channel);
    }
  }

  OPYARD_HOST_DEVICE void copy_value(const uint8_t* from, int64_t i, uint8_t* to, int64_t j) const {
    to[j * plain_.bit / 8] |= plain_.field(from[i * plain_.bit / 8], i) << (j * plain_.bit & 7);
  }

  OPYARD_HOST_DEVICE Piece read(int64_t expert, int64_t n, int64_t at) const {
    const uint8_t* row = plain_.row(expert, n);
    if (verbatim()) return reinterpret_cast<const Piece*>(row)[at];
    Piece piece{};
    for_channels(expert, at, [&](int v, int64_t k) { copy_value(row, k, piece.bytes, v); });
    return piece;
  }

  OPYARD_HOST_DEVICE void write(int64_t expert, int64_t n, int64_t at, const Piece& piece) const {
    uint8_t* row = plain_.row(expert, n);
    if (verbatim()) return void(reinterpret_cast<Piece*>(row)[at] = piece);
    for_channels(expert, at, [&](int v, int64_t k) { copy_value(piece.bytes, v, row, k); });
  }

  Wna16 plain_;
  Panels<kPieceBytes> panels_;
  const int32_t* order_;
  int64_t channels_, group_pieces_;
  bool gated_;
};

}  // namespace opyard
