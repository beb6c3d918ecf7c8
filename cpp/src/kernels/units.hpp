// The hidden units that the general kernel takes through the gates at once: one vector of them.
#pragma once

#include "kernels/gate_layout.hpp"

namespace recurra::kernels::RECURRA_TARGET {

RECURRA_INLINE float* at(Rows rows, Index row, Index vector) {
  return rows.data + row * rows.stride + vector * kLanes;
}

// One block of one row.
struct BlockUnits {
  RECURRA_INLINE Vec read(Rows from) const { return load(at(from, row, block)); }
  RECURRA_INLINE void write(Rows to, Vec x) const { store(at(to, row, block), x); }
  template <int G>
  RECURRA_INLINE Vectors<G> gates(Rows outputs) const {
    return layout.load_gates<G>(at(outputs, row, 0), block);
  }

  GateLayout layout;
  Index row, block;
};

// Only these sets have vectors wide enough to share.
#ifdef __AVX__
RECURRA_INLINE __m256 join(__m128 low, __m128 high) { return _mm256_set_m128(high, low); }
#endif
#ifdef __AVX512DQ__
RECURRA_INLINE __m512 join(__m256 low, __m256 high) {
  return _mm512_insertf32x8(_mm512_castps256_ps512(low), high, 1);
}
#endif

// The last block of N rows, where each fills only an N-th of a vector (Cell::sharing). Past the
// last row, that row is repeated.
template <int N>
struct SharedUnits {
  static constexpr Index kWidth = kLanes / N;

  RECURRA_INLINE Vec read(Rows from) const { return gather<N>(from, block * kLanes); }
  RECURRA_INLINE void write(Rows to, Vec x) const {
    RECURRA_UNROLL
    for (int i = 0; i < N; ++i)
      __builtin_memcpy(start(to, i) + block * kLanes, reinterpret_cast<float*>(&x) + i * kWidth,
                       sizeof(Part<1>));
  }
  template <int G>
  RECURRA_INLINE Vectors<G> gates(Rows outputs) const {
    Vectors<G> all;
    RECURRA_UNROLL
    for (int g = 0; g < G; ++g) all.at[g] = gather<N>(outputs, block * G * kLanes + g * kWidth);
    return all;
  }

  Index row, block, last_row;

 private:
  template <int Count>
  using Part = typename VectorOf<float, Count * kWidth>::Type;

  RECURRA_INLINE float* start(Rows rows, int i) const {
    return at(rows, smaller(row + i, last_row), 0);
  }

  template <int Count>
  RECURRA_INLINE Part<Count> gather(Rows from, Index column, int first = 0) const {
    if constexpr (Count == 1) {
      Part<1> part;
      __builtin_memcpy(&part, start(from, first) + column, sizeof part);
      return part;
    } else {
      return join(gather<Count / 2>(from, column, first),
                  gather<Count / 2>(from, column, first + Count / 2));
    }
  }
};

}  // namespace recurra::kernels::RECURRA_TARGET
