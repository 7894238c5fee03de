// Moves weights between the plain layout and the packed one. It only moves codes and headers, and
// does not know what they mean, so it serves every format.
#pragma once

#include <type_traits>

#include "ops/common/panels.h"
#include "ops/common/plain_weights.h"

namespace opyard {

// Whether a packing has `split_codes(bytes, pieces, high bits)`, which is a quicker way to pack a
// step of codes that have 5 or 6 bits.
template <class Packing, class = void>
constexpr bool kHasSplitCodes = false;
template <class Packing>
constexpr bool kHasSplitCodes<Packing, std::void_t<decltype(&Packing::split_codes)>> = true;

// Works on one output at a time, and different outputs may be moved in parallel.
//
// A platform describes its packing with:
//   Record          its kind of record
//   kSplitsParity   whether a panel that is not gated holds its even outputs and then its odd ones
//   kShuffles       whether `place` is anything but the identity
//   place(channel)  which of a piece's codes belongs to this channel of the piece
//   high_place(channel)  where a subheader's word has the high bits of this channel of the step
template <class Format, class Packing>
class Packer {
 public:
  template <class Op>  // PackWeights or UnpackWeights
  Packer(const Op& op, bool gated)
      : plain_(op.qweight, op.scales, op.qzeros, op.minimums, op.subscales, op.subminimums),
        panels_(op.packed),
        order_(op.order.template as<int32_t>()),
        channels_(op.K),
        group_steps_(op.K / op.G / kStep),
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
      for (int64_t step = 0; step < group_steps_; ++step) {
        const Step found = is_padding ? Step{} : read_step(expert, n, group * group_steps_ + step);
        put(found, record, step, column);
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
      for (int64_t step = 0; step < group_steps_; ++step) {
        write_step(expert, n, group * group_steps_ + step, get(record, step, column));
      }
    }
  }

 private:
  using Plain = PlainWeights<Format>;
  using Record = typename Packing::Record;
  using Piece = typename Record::Piece;

  static constexpr int kStep = kStepChannels<Format>, kStepPieces = Record::kStepPieces;
  static constexpr int kBits = Format::kBits, kLowMask = (1 << kBits) - 1;
  static constexpr int kHighMask = (1 << Format::kHighBits) - 1;

  // All that one column has for one step.
  struct Step {
    Piece pieces[kStepPieces];
    uint32_t high_bits;
    uint8_t subscale, subminimum;
  };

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
              << shift_of<Plain::kBits>(i);
    }
    plain_.zero_byte(expert, n, group) = byte;
  }

  OPYARD_HOST_DEVICE static void put(const Step& from, Record& record, int64_t step, int column) {
    for (int i = 0; i < kStepPieces; ++i) {
      record.step_pieces(step)[i * kPanelWidth + column] = from.pieces[i];
    }
    [[maybe_unused]] auto* subheader = record.subheader(step);
    if constexpr (Format::kHighBits > 0) subheader->high_bits[column] = from.high_bits;
    if constexpr (Format::kHasSubscale) subheader->subscale[column] = from.subscale;
    if constexpr (Format::kHasSubminimum) subheader->subminimum[column] = from.subminimum;
  }

  OPYARD_HOST_DEVICE static Step get(Record& record, int64_t step, int column) {
    Step to{};
    for (int i = 0; i < kStepPieces; ++i) {
      to.pieces[i] = record.step_pieces(step)[i * kPanelWidth + column];
    }
    [[maybe_unused]] const auto* subheader = record.subheader(step);
    if constexpr (Format::kHighBits > 0) to.high_bits = subheader->high_bits[column];
    if constexpr (Format::kHasSubscale) to.subscale = subheader->subscale[column];
    if constexpr (Format::kHasSubminimum) to.subminimum = subheader->subminimum[column];
    return to;
  }

  // Whether a piece is a plain copy of some bytes of its output's row.
  OPYARD_HOST_DEVICE bool is_verbatim() const {
    return !order_ && !Packing::kShuffles && Format::kHighBits == 0;
  }

  // Calls `visit(piece, place in the piece, place of the high bits, channel)` for each code of a
  // column's step `number`.
  template <class Visit>
  OPYARD_HOST_DEVICE void for_codes(int64_t expert, int64_t number, Visit visit) const {
    for (int i = 0; i < kStep; ++i) {
      const int64_t packed_channel = number * kStep + i;
      const int64_t channel = order_ ? order_[expert * channels_ + packed_channel] : packed_channel;
      if (channel < 0 || channel >= channels_) continue;
      visit(i / Record::kPieceChannels, Packing::place(i % Record::kPieceChannels),
            Packing::high_place(i), channel);
    }
  }

  // The code's bits in `codes` must be clear.
  template <int kBitsOfCode>
  OPYARD_HOST_DEVICE static void set_code(uint8_t* codes, uint64_t index, int code) {
    codes[index / (8 / kBitsOfCode)] |= code << shift_of<kBitsOfCode>(index);
  }

  OPYARD_HOST_DEVICE Step read_step(int64_t expert, int64_t n, int64_t number) const {
    Step step{};
    const int64_t subgroup = plain_.first_subgroup(expert, n) + number;
    if (Format::kHasSubscale) step.subscale = plain_.subscales[subgroup];
    if (Format::kHasSubminimum) step.subminimum = plain_.subminimums[subgroup];
    const uint8_t* row = plain_.row(expert, n);
    if (is_verbatim()) {
      const Piece* pieces = reinterpret_cast<const Piece*>(row) + number * kStepPieces;
      for (int i = 0; i < kStepPieces; ++i) step.pieces[i] = pieces[i];
      return step;
    }
    if constexpr (kHasSplitCodes<Packing> && Format::kHighBits > 0) {
      if (!order_) {
        Packing::split_codes(row + number * kStep, step.pieces, step.high_bits);
        return step;
      }
    }
    for_codes(expert, number, [&](int piece, int place, int high_place, int64_t channel) {
      const int code = code_at<Plain::kBits>(row, channel);
      set_code<kBits>(step.pieces[piece].bytes, place, code & kLowMask);
      step.high_bits |= uint32_t((code >> kBits) & kHighMask) << high_place;
    });
    return step;
  }

  OPYARD_HOST_DEVICE void write_step(int64_t expert, int64_t n, int64_t number,
                                     const Step& step) const {
    const int64_t subgroup = plain_.first_subgroup(expert, n) + number;
    if (plain_.subscales) plain_.subscales[subgroup] = step.subscale;
    if (plain_.subminimums) plain_.subminimums[subgroup] = step.subminimum;
    uint8_t* row = plain_.row(expert, n);
    if (is_verbatim()) {
      Piece* pieces = reinterpret_cast<Piece*>(row) + number * kStepPieces;
      for (int i = 0; i < kStepPieces; ++i) pieces[i] = step.pieces[i];
      return;
    }
    for_codes(expert, number, [&](int piece, int place, int high_place, int64_t channel) {
      const int low = code_at<kBits>(step.pieces[piece].bytes, place);
      const int high = (step.high_bits >> high_place) & kHighMask;
      set_code<Plain::kBits>(row, channel, high << kBits | low);
    });
  }

  Plain plain_;
  Panels panels_;
  const int32_t* order_;  // may be null
  int64_t channels_, group_steps_;
  bool gated_;
};

}  // namespace opyard
