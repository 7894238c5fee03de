// Moves weights between the plain layout and the packed one. It only moves codes and headers, and
// does not know what they mean, so it serves every format.
#pragma once

#include "ops/common/panels.h"
#include "ops/common/plain_weights.h"

namespace opyard {

// Works on one output at a time, and different outputs may be moved in parallel.
//
// A platform describes its packing with:
//   Record          its kind of record
//   kSplitsParity   whether a panel that is not gated holds its even outputs and then its odd ones
//   kShuffles       whether `place` is anything but the identity
//   place(channel)  which of a piece's codes belongs to this channel of the piece
template <class Format, class Packing>
class Packer {
 public:
  template <class Op>  // PackWeights or UnpackWeights
  Packer(const Op& op, bool gated)
      : plain_(op.qweight, op.scales, op.qzeros, op.minimums),
        panels_(op.packed),
        order_(op.order.template as<int32_t>()),
        channels_(op.K),
        group_pieces_(op.K / op.G / Record::kPieceChannels),
        gated_(gated) {}

  // Of each expert, with those that pad its last panel.
  OPYARD_HOST_DEVICE int64_t padded_outputs() const { return panels_.count * kPanelWidth; }

  OPYARD_HOST_DEVICE void pack(int64_t expert, int64_t n) const {
    const bool is_padding = n >= plain_.outputs;
    const auto [panel, column] = position_of(n);
    for (int64_t group = 0; group < panels_.groups; ++group) {
      Record& record = panels_.record<Record>(expert, panel, group);
      record.header.scale[column] = is_padding ? 0 : plain_.scale(expert, n, group);
      if constexpr (Format::kHasZero) {
        record.header.zero[column] = is_padding ? 0 : plain_.zero(expert, n, group);
      }
      if constexpr (Format::kHasMinimum) {
        record.header.minimum[column] = is_padding ? 0 : plain_.minimum(expert, n, group);
      }
      for (int64_t piece = 0; piece < group_pieces_; ++piece) {
        record.pieces(piece)[column] =
            is_padding ? Piece{} : read_piece(expert, n, group * group_pieces_ + piece);
      }
    }
  }

  OPYARD_HOST_DEVICE void unpack(int64_t expert, int64_t n) const {
    if (n >= plain_.outputs) return;
    if (!is_verbatim()) {
      // The codes are ORed in one by one.
      for (int64_t at = 0; at < plain_.row_bytes; ++at) plain_.row(expert, n)[at] = 0;
    }
    const auto [panel, column] = position_of(n);
    for (int64_t group = 0; group < panels_.groups; ++group) {
      Record& record = panels_.record<Record>(expert, panel, group);
      plain_.scale(expert, n, group) = record.header.scale[column];
      if constexpr (Format::kHasZero) {
        if (plain_.qzeros) unpack_zeros(expert, n, group);
      }
      if constexpr (Format::kHasMinimum) {
        if (plain_.minimums) plain_.minimum(expert, n, group) = record.header.minimum[column];
      }
      for (int64_t piece = 0; piece < group_pieces_; ++piece) {
        write_piece(expert, n, group * group_pieces_ + piece, record.pieces(piece)[column]);
      }
    }
  }

 private:
  using Plain = PlainWeights<Format>;
  using Record = typename Packing::Record;
  using Piece = typename Record::Piece;

  struct Position {
    int64_t panel;
    int column;
  };

  OPYARD_HOST_DEVICE Position position_of(int64_t n) const {
    if (gated_) {
      const int64_t inner = plain_.outputs / 2, half = n / inner, within_half = n % inner;
      return {within_half / kGateWidth, int(half * kGateWidth + within_half % kGateWidth)};
    }
    const int within_panel = n % kPanelWidth;
    if (Packing::kSplitsParity) {
      return {n / kPanelWidth, within_panel % 2 * kGateWidth + within_panel / 2};
    }
    return {n / kPanelWidth, within_panel};
  }

  // Where outputs keep their zero points in one byte, the first of them writes all of it.
  OPYARD_HOST_DEVICE void unpack_zeros(int64_t expert, int64_t n, int64_t group) const {
    if (n % Plain::kCodesPerByte != 0) return;
    uint8_t byte = 0;
    for (int i = 0; i < Plain::kCodesPerByte; ++i) {
      const auto [panel, column] = position_of(n + i);
      byte |= panels_.record<Record>(expert, panel, group).header.zero[column]
              << Plain::shift_of(i);
    }
    plain_.zero_byte(expert, n, group) = byte;
  }

  // Whether a piece is a plain copy of some bytes of its output's row.
  OPYARD_HOST_DEVICE bool is_verbatim() const { return !order_ && !Packing::kShuffles; }

  // Calls `visit(place in the piece, channel)` for each code of a column's piece `number`.
  template <class Visit>
  OPYARD_HOST_DEVICE void for_codes(int64_t expert, int64_t number, Visit visit) const {
    for (int i = 0; i < Record::kPieceChannels; ++i) {
      const int64_t packed_channel = number * Record::kPieceChannels + i;
      const int64_t channel = order_ ? order_[expert * channels_ + packed_channel] : packed_channel;
      if (0 <= channel && channel < channels_) visit(Packing::place(i), channel);
    }
  }

  // The code's bits in `to` must be clear.
  OPYARD_HOST_DEVICE static void copy_code(const uint8_t* from, uint64_t from_index, uint8_t* to,
                                           uint64_t to_index) {
    const int code = Plain::code_in(from[from_index / Plain::kCodesPerByte], from_index);
    to[to_index / Plain::kCodesPerByte] |= code << Plain::shift_of(to_index);
  }

  OPYARD_HOST_DEVICE Piece read_piece(int64_t expert, int64_t n, int64_t number) const {
    const uint8_t* row = plain_.row(expert, n);
    if (is_verbatim()) return reinterpret_cast<const Piece*>(row)[number];
    Piece piece{};
    for_codes(expert, number,
              [&](int place, int64_t channel) { copy_code(row, channel, piece.bytes, place); });
    return piece;
  }

  OPYARD_HOST_DEVICE void write_piece(int64_t expert, int64_t n, int64_t number,
                                      const Piece& piece) const {
    uint8_t* row = plain_.row(expert, n);
    if (is_verbatim()) {
      reinterpret_cast<Piece*>(row)[number] = piece;
      return;
    }
    for_codes(expert, number,
              [&](int place, int64_t channel) { copy_code(piece.bytes, place, row, channel); });
  }

  Plain plain_;
  Panels panels_;
  const int32_t* order_;  // may be null
  int64_t channels_, group_pieces_;
  bool gated_;
};

}  // namespace opyard
