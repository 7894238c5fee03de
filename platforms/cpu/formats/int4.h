#pragma once

#include "platforms/cpu/gemm/decoder.h"

namespace opyard::OPYARD_TARGET {

template <>
class VectorDecoder<Int4> {
 public:
  static constexpr bool kDecodesPairs = true;
  static constexpr int kLargestByte = 15;

  VectorDecoder(Headers<Int4> headers, int column)
      : zeros_(load_bytes(headers.group->zero + column)) {}

  Floats value(Codes codes) const { return code_minus_zero<4>(codes, zeros_); }
  Words bytes(Codes codes) const { return codes.nibbles(); }
  Floats zero() const { return to_floats(Ints(zeros_)); }

  template <class T>
  static Floats scale(Headers<Int4> headers, int column) {
    return load_halves<T>(headers.group->scale + column);
  }

#ifdef __AVX512BF16__
  // One subtraction of bytes serves two steps. The low 5 bits of a difference index a table.
  Words pair(Words words, int step) const {
    using Halves = uint16_t __attribute__((vector_size(64)));
    // 0 to 15 and then -16 to -1, in bfloat16.
    constexpr Halves kTable = {0x0000, 0x3F80, 0x4000, 0x4040, 0x4080, 0x40A0, 0x40C0, 0x40E0,
                               0x4100, 0x4110, 0x4120, 0x4130, 0x4140, 0x4150, 0x4160, 0x4170,
                               0xC180, 0xC170, 0xC160, 0xC150, 0xC140, 0xC130, 0xC120, 0xC110,
                               0xC100, 0xC0E0, 0xC0C0, 0xC0A0, 0xC080, 0xC040, 0xC000, 0xBF80};
    const int nibble = step % 2, byte = step / 2;
    const Words codes = (words >> (4 * nibble)) & 0x0F0F0F0F,
                zero_in_each_byte = zeros_ * 0x01010101;
    const Words differences = Words(_mm512_sub_epi8(__m512i(codes), __m512i(zero_in_each_byte)));
    return Words(_mm512_permutexvar_epi16(__m512i(differences >> (8 * byte)), __m512i(kTable)));
  }
#endif

 private:
  Words zeros_;
};

}  // namespace opyard::OPYARD_TARGET
