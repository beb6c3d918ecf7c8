// What Eigen lacks: dot products of int16 pairs and int8 quadruples into int32 lanes.
//
// Every variant is exact. Sums wrap, which is harmless because the final sum always fits.
#pragma once

#include "kernels/simd.hpp"

#ifdef __SSE2__
#include <immintrin.h>
#endif

namespace recurra::kernels::RECURRA_TARGET {

using Ints = VectorOf<std::int32_t, kLanes>::Type;
using Unsigneds = VectorOf<std::uint32_t, kLanes>::Type;
using Shorts = VectorOf<std::int16_t, 2 * kLanes>::Type;
using UnsignedShorts = VectorOf<std::uint16_t, 2 * kLanes>::Type;

template <class To, class From>
RECURRA_INLINE To bits(From from) {
  return __builtin_bit_cast(To, from);
}

RECURRA_INLINE Ints wrapping_add(Ints a, Ints b) {
  return bits<Ints>(bits<Unsigneds>(a) + bits<Unsigneds>(b));
}

// The low bits of each lane.
template <class Element>
RECURRA_INLINE auto narrow(Ints x) {
#ifdef __AVX512F__
  // gcc takes three times the instructions for these.
  if constexpr (sizeof(Element) == 1) {
    return _mm512_cvtepi32_epi8(bits<__m512i>(x));
  } else {
    return _mm512_cvtepi32_epi16(bits<__m512i>(x));
  }
#else
  // gcc narrows to a quarter lane by lane, but to a half at once.
  const auto halved = __builtin_convertvector(x, VectorOf<std::int16_t, kLanes>::Type);
  return __builtin_convertvector(halved, typename VectorOf<Element, kLanes>::Type);
#endif
}

RECURRA_INLINE Ints broadcast(std::int32_t x) { return Ints{} + x; }

// Int16 and Int8 below say how a rounded input is stored and how it meets a vector of weights.
// This is what they share.
template <class Element, int Sums>
struct Elements {
  static constexpr int kSums = Sums;
  static constexpr bool kWeightsInMemory = false;
  static constexpr Index kPerWord = sizeof(std::int32_t) / sizeof(Element);
  static constexpr Index kInputWords = 1;  // For each word of weights.
  static constexpr int kWeightOffset = 0;
  // If so, a row's sums start from the total of start_term() over its inputs.
  static constexpr bool kHasStart = false;

  // Stores inputs i to i + kLanes.
  static RECURRA_INLINE void put(std::int32_t* row, Index i, Ints x) {
    const auto elements = narrow<Element>(x);
    __builtin_memcpy(reinterpret_cast<Element*>(row) + i, &elements, sizeof elements);
  }
  static RECURRA_INLINE Ints input(const std::int32_t* row, Index k) { return broadcast(row[k]); }
  static RECURRA_INLINE Ints weights(const std::int32_t* from, int) {
    Ints words;
    __builtin_memcpy(&words, from, sizeof words);
    return words;
  }
};

#if defined(__AVX512VNNI__) || defined(__AVXVNNI__)

// As assembly because gcc copies each sum twice around the intrinsics.
#ifdef __AVX512VNNI__
#define RECURRA_VNNI(name, sum, x, w) asm(name " %2, %1, %0" : "+v"(sum) : "v"(x), "v"(w))
#else
#define RECURRA_VNNI(name, sum, x, w) \
  asm("%{vex%} " name " %2, %1, %0" : "+x"(sum) : "x"(x), "x"(w))
#endif

struct Int16 : Elements<std::int16_t, kRegisters * 3 / 4> {
  static RECURRA_INLINE Ints add(Ints sum, Ints x, Ints w) {
    RECURRA_VNNI("vpdpwssd", sum, x, w);
    return sum;
  }
};

// The instruction takes one unsigned operand. That is the weights: what their offset adds to a sum
// then depends on the input alone, and needs no table.
struct Int8 : Elements<std::int8_t, kRegisters * 3 / 4> {
  static constexpr int kWeightOffset = 128;
  static constexpr bool kHasStart = true;

  static RECURRA_INLINE Vec start_term(Vec x) { return x * splat(-kWeightOffset); }
  static RECURRA_INLINE Ints add(Ints sum, Ints x, Ints w) {
    RECURRA_VNNI("vpdpbusd", sum, w, x);
    return sum;
  }
};

#elif defined(__AVX2__) && !defined(__AVX512F__)

// A product needs a register before it joins its sum. That leaves room for twelve sums only if the
// weights stay in memory, which takes assembly.
template <class Element>
struct Avx2Elements : Elements<Element, 12> {
  static constexpr bool kWeightsInMemory = true;

  struct Weights {
    const Ints* at;
    int vector;  // Of the tile.
  };

  static RECURRA_INLINE Weights weights(const std::int32_t* from, int vector) {
    return {reinterpret_cast<const Ints*>(from), vector};
  }
};

struct Int16 : Avx2Elements<std::int16_t> {
  static RECURRA_INLINE Ints add(Ints sum, Ints x, Weights w) {
    Ints term;
    if (w.vector % 2 == 0) {  // Two registers are left, and loading all four would be the limit.
      asm("vpmaddwd %2, %1, %0" : "=x"(term) : "x"(x), "x"(*w.at));
    } else {
      asm("vpmaddwd %2, %1, %0" : "=x"(term) : "x"(x), "m"(*w.at));
    }
    asm("vpaddd %1, %0, %0" : "+x"(sum) : "x"(term));
    return sum;
  }
};

// The byte product takes one unsigned operand, and saturates unless that stays below 128. So it
// gets |x|, and a negative x inverts the bits of its weight: |x| (-w - 1) = x w - |x|. Negating
// would need no start, but takes the multipliers' turns.
struct Int8 : Avx2Elements<std::int8_t> {
  static constexpr Index kInputWords = 2;
  static constexpr bool kHasStart = true;

  struct Input {
    Ints magnitudes;
    Ints signs;  // -1 or 0.
  };

  static RECURRA_INLINE Vec start_term(Vec x) { return at_least(-x, 0.0F); }
  static RECURRA_INLINE void put(std::int32_t* row, Index i, Ints x) {
    const __m128i bytes = _mm_cvtsi64_si128(bits<std::int64_t>(narrow<std::int8_t>(x)));
    const __m128i words =
        _mm_unpacklo_epi32(_mm_abs_epi8(bytes), _mm_cmpgt_epi8(_mm_setzero_si128(), bytes));
    __builtin_memcpy(row + i / kPerWord * kInputWords, &words, sizeof words);
  }
  static RECURRA_INLINE Input input(const std::int32_t* row, Index k) {
    return {broadcast(row[2 * k]), broadcast(row[2 * k + 1])};
  }
  static RECURRA_INLINE Ints add(Ints sum, Input x, Weights w) {
    Ints term;
    asm("vpxor %4, %3, %1\n\t"
        "vpmaddubsw %1, %2, %1\n\t"
        "vpmaddwd %5, %1, %1\n\t"
        "vpaddd %1, %0, %0"
        : "+x"(sum), "=&x"(term)
        : "x"(x.magnitudes), "x"(x.signs), "m"(*w.at), "x"(_mm256_set1_epi16(1)));
    return sum;
  }
};

#else

// x[2i] w[2i] + x[2i + 1] w[2i + 1] over int16.
RECURRA_INLINE Ints pair_products(Ints x, Ints w) {
#if defined(__AVX512BW__)
  return bits<Ints>(_mm512_madd_epi16(bits<__m512i>(x), bits<__m512i>(w)));
#elif defined(__SSE2__)
  return bits<Ints>(_mm_madd_epi16(bits<__m128i>(x), bits<__m128i>(w)));
#elif defined(__aarch64__)
  const auto a = bits<int16x8_t>(x);
  const auto b = bits<int16x8_t>(w);
  return bits<Ints>(vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b)));
#else
  const auto low = [](Ints v) { return bits<Ints>(bits<Unsigneds>(v) << 16) >> 16; };
  return wrapping_add(low(x) * low(w), (x >> 16) * (w >> 16));
#endif
}

struct Int16 : Elements<std::int16_t, kRegisters / 2> {
  static RECURRA_INLINE Ints add(Ints sum, Ints x, Ints w) {
    return wrapping_add(sum, pair_products(x, w));
  }
};

struct Int8 : Elements<std::int8_t, kRegisters / 2> {
  static RECURRA_INLINE Ints add(Ints sum, Ints x, Ints w) {
#ifdef __ARM_FEATURE_DOTPROD
    return bits<Ints>(vdotq_s32(bits<int32x4_t>(sum), bits<int8x16_t>(x), bits<int8x16_t>(w)));
#else
    // Widened to int16 first: x86's byte product saturates.
    const auto odd = [](Ints v) { return bits<Ints>(bits<Shorts>(v) >> 8); };
    const auto even = [&](Ints v) { return odd(bits<Ints>(bits<UnsignedShorts>(v) << 8)); };
    return Int16::add(Int16::add(sum, even(x), even(w)), odd(x), odd(w));
#endif
  }
};

#endif

}  // namespace recurra::kernels::RECURRA_TARGET
