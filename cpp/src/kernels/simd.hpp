// One vector of floats for the instruction set being compiled, over Eigen's packet functions.
//
// Everything in the kernel headers lives in namespace RECURRA_TARGET, and the build renames
// Eigen's namespace likewise, so that the linker can never give one target another's code. For
// the same reason kernels use no standard containers or algorithms.
#pragma once

#include <Eigen/Core>

#include "kernels/kernels.hpp"

#define RECURRA_INLINE inline __attribute__((always_inline))
// Tiles only stay in registers if every loop over them is unrolled.
#define RECURRA_UNROLL _Pragma("GCC unroll 16")

namespace recurra::kernels::RECURRA_TARGET {

namespace ei = Eigen::internal;

using Vec = ei::packet_traits<float>::type;
constexpr Index kLanes = ei::packet_traits<float>::size;
constexpr float kInfinity = __builtin_inff();

#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int kRegisters = 32;
#else
constexpr int kRegisters = 16;
#endif

// The compiler's own vectors. gcc drops the attribute from an alias, hence the typedef.
template <class T, Index Count>
struct VectorOf {
  typedef T Type __attribute__((vector_size(Count * sizeof(T))));  // NOLINT(modernize-use-using)
};

template <class T>
constexpr T smaller(T a, T b) {
  return b < a ? b : a;
}
constexpr Index divide_up(Index a, Index b) { return (a + b - 1) / b; }

RECURRA_INLINE Vec splat(float x) { return ei::pset1<Vec>(x); }
RECURRA_INLINE Vec load(const float* from) { return ei::ploadu<Vec>(from); }
RECURRA_INLINE void store(float* to, Vec x) { ei::pstoreu(to, x); }

template <int N>
struct Vectors {
  Vec at[N];
};

template <int N>
RECURRA_INLINE Vectors<N> load_vectors(const float* from) {
  Vectors<N> vectors;
  RECURRA_UNROLL
  for (int i = 0; i < N; ++i) vectors.at[i] = load(from + i * kLanes);
  return vectors;
}

// Otherwise gcc loads a vector again for each instruction that uses it, if there are only two.
template <class Vector>
RECURRA_INLINE Vector in_register(Vector x) {
#ifdef __SSE2__
  asm("" : "+v"(x));
#endif
  return x;
}

// a * b + c. The only place where the two may fuse: kernels are built with -ffp-contract=off,
// so that the bits do not depend on the compiler's mood.
RECURRA_INLINE Vec multiply_add(Vec a, Vec b, Vec c) { return ei::pmadd(a, b, c); }

// These keep a NaN in x.
RECURRA_INLINE Vec at_most(Vec x, float bound) { return ei::pmin(x, splat(bound)); }
RECURRA_INLINE Vec at_least(Vec x, float bound) { return ei::pmax(x, splat(bound)); }
RECURRA_INLINE Vec clamp(Vec x, float low, float high) { return at_most(at_least(x, low), high); }

// These keep a NaN in either.
RECURRA_INLINE Vec minimum(Vec a, Vec b) {
  return ei::pselect(ei::pcmp_eq(b, b), ei::pmin(a, b), b);
}
RECURRA_INLINE Vec maximum(Vec a, Vec b) {
  return ei::pselect(ei::pcmp_eq(b, b), ei::pmax(a, b), b);
}

// x in the first `count` lanes, and `fill` in the others.
RECURRA_INLINE Vec first_lanes(Vec x, Index count, float fill) {
  const Vec wanted = ei::pcmp_lt(ei::plset<Vec>(0.0F), splat(static_cast<float>(count)));
  return ei::pselect(wanted, x, splat(fill));
}

// Folds map(x[0..size)) lane by lane; lanes past the end count as `identity`.
template <class Map, class Fold>
RECURRA_INLINE Vec fold_lanes(const float* x, Index size, float identity, Map map, Fold fold) {
  // Two running results halve the dependency chain.
  Vec even = splat(identity);
  Vec odd = even;
  Index i = 0;
  for (; i + 2 * kLanes <= size; i += 2 * kLanes) {
    even = fold(even, map(load(x + i)));
    odd = fold(odd, map(load(x + i + kLanes)));
  }
  for (; i < size; i += kLanes)
    even = fold(even, first_lanes(map(load(x + i)), size - i, identity));
  return fold(even, odd);
}

template <class Map>
RECURRA_INLINE float sum_of(const float* x, Index size, Map map) {
  return ei::predux(fold_lanes(x, size, 0.0F, map, [](Vec a, Vec b) { return a + b; }));
}

}  // namespace recurra::kernels::RECURRA_TARGET
