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

#if defined(__AVX512VNNI__) || defined(__AVXVNNI__)

constexpr bool kFusedDot = true;
// The instruction takes one unsigned operand. That is the weights: what their offset adds to a sum
// then depends on the input alone, and needs no table.
constexpr int kInt8Offset = 128;

// As assembly because gcc copies each sum twice around the intrinsics.
#ifdef __AVX512VNNI__
#define RECURRA_VNNI(name, sum, x, w) asm(name " %2, %1, %0" : "+v"(sum) : "v"(x), "v"(w))
#else
#define RECURRA_VNNI(name, sum, x, w) \
  asm("%{vex%} " name " %2, %1, %0" : "+x"(sum) : "x"(x), "x"(w))
#endif

RECURRA_INLINE Ints dot_int16(Ints sum, Ints x, Ints w) {
  RECURRA_VNNI("vpdpwssd", sum, x, w);
  return sum;
}
RECURRA_INLINE Ints dot_int8(Ints sum, Ints x, Ints w) {
  RECURRA_VNNI("vpdpbusd", sum, w, x);
  return sum;
}

#else

constexpr bool kFusedDot = false;
constexpr int kInt8Offset = 0;

// x[2i] w[2i] + x[2i + 1] w[2i + 1] over int16.
RECURRA_INLINE Ints pair_products(Ints x, Ints w) {
#if defined(__AVX512BW__)
  return bits<Ints>(_mm512_madd_epi16(bits<__m512i>(x), bits<__m512i>(w)));
#elif defined(__AVX2__)
  return bits<Ints>(_mm256_madd_epi16(bits<__m256i>(x), bits<__m256i>(w)));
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

RECURRA_INLINE Ints dot_int16(Ints sum, Ints x, Ints w) {
  return wrapping_add(sum, pair_products(x, w));
}

RECURRA_INLINE Ints dot_int8(Ints sum, Ints x, Ints w) {
#ifdef __ARM_FEATURE_DOTPROD
  return bits<Ints>(vdotq_s32(bits<int32x4_t>(sum), bits<int8x16_t>(x), bits<int8x16_t>(w)));
#elif defined(__AVX2__) && !defined(__AVX512F__)
  // With the weight's sign moved to the input, a pair is at most 2 * 128 * 127, and fits int16.
  const auto weights = bits<__m256i>(w);
  const __m256i pairs =
      _mm256_maddubs_epi16(_mm256_abs_epi8(weights), _mm256_sign_epi8(bits<__m256i>(x), weights));
  return dot_int16(sum, bits<Ints>(pairs), bits<Ints>(_mm256_set1_epi16(1)));
#else
  // Widened to int16 first: x86's byte product saturates.
  const auto odd = [](Ints v) { return bits<Ints>(bits<Shorts>(v) >> 8); };
  const auto even = [&](Ints v) { return odd(bits<Ints>(bits<UnsignedShorts>(v) << 8)); };
  return dot_int16(dot_int16(sum, even(x), even(w)), odd(x), odd(w));
#endif
}

#endif

}  // namespace recurra::kernels::RECURRA_TARGET
