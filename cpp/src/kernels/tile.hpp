// The register tile behind every product: R rows by V output vectors.
//
// A Dot says how one word of input meets one vector of weights (FloatDot here, the integer ones
// in integer_dot.hpp). Each sum takes its terms in the order that Matrix::split fixes, whatever
// the tile's shape: that is what makes results independent of chunking, batching and threads.
#pragma once

#include "kernels/simd.hpp"

namespace recurra::kernels::RECURRA_TARGET {

struct FloatDot {
  using Word = float;
  using Words = Vec;
  static constexpr bool kRounds = false;
  // Sums per tile. The other registers hold operands, and without FMA a temporary.
#if defined(__FMA__) || defined(__aarch64__)
  static constexpr int kSums = kRegisters * 3 / 4;
#else
  static constexpr int kSums = 8;
#endif

  static constexpr bool kWeightsInMemory = false;

  static RECURRA_INLINE Words input(const Word* x, Index k) { return splat(x[k]); }
  static RECURRA_INLINE Words weights(const Word* from, int) { return load(from); }
  static RECURRA_INLINE Words start(const Word*, Index) { return Words{}; }
  static RECURRA_INLINE Words add(Words sum, Words x, Words w) { return multiply_add(x, w, sum); }
  // The bias comes last: small terms added to it one by one would each lose their low bits.
  static RECURRA_INLINE Vec finish(Vec sum, const float* bias) { return sum + load(bias); }
};

template <class Dot, int R, int V>
class Tile {
 public:
  using Word = typename Dot::Word;
  using Words = typename Dot::Words;

  // The tile's vectors start at a panel, and end at one or at the matrix's end.
  RECURRA_INLINE Tile(const Matrix& matrix, Index first_vector)
      : panels_(static_cast<const Word*>(matrix.panels) + first_vector * matrix.words * kLanes),
        panel_size_(matrix.words * kPanelVectors * kLanes) {}

  // Calls visit(sum, r, v) for each sum.
  template <class Visit>
  RECURRA_INLINE void for_sums(Visit visit) {
    RECURRA_UNROLL
    for (int r = 0; r < R; ++r) {
      RECURRA_UNROLL
      for (int v = 0; v < V; ++v) visit(sums[r][v], r, v);
    }
  }

  RECURRA_INLINE void start(const Word* x, Index stride, Index segment = 0) {
    for_sums([&](Words& sum, int r, int) { sum = Dot::start(x + r * stride, segment); });
  }

  // Adds word k of each row. The shorter side's operands are the ones held in registers, except
  // that a Dot with kWeightsInMemory has room for one row's input only.
  RECURRA_INLINE void add(const Word* x, Index stride, Index k) {
    if constexpr (R < V && !Dot::kWeightsInMemory) {
      decltype(Dot::input(x, k)) held[R];
      RECURRA_UNROLL
      for (int r = 0; r < R; ++r) held[r] = Dot::input(x + r * stride, k);
      RECURRA_UNROLL
      for (int v = 0; v < V; ++v) {
        const Words w = R > 1 ? in_register(weights(k, v)) : weights(k, v);
        RECURRA_UNROLL
        for (int r = 0; r < R; ++r) sums[r][v] = Dot::add(sums[r][v], held[r], w);
      }
    } else {
      decltype(weights(k, 0)) held[V];
      RECURRA_UNROLL
      for (int v = 0; v < V; ++v) held[v] = weights(k, v);
      RECURRA_UNROLL
      for (int r = 0; r < R; ++r) {
        const auto word = Dot::input(x + r * stride, k);
        RECURRA_UNROLL
        for (int v = 0; v < V; ++v) sums[r][v] = Dot::add(sums[r][v], word, held[v]);
      }
    }
  }

  Words sums[R][V];

 private:
  RECURRA_INLINE auto weights(Index k, int v) const {
    const int panel = v / kPanelVectors;
    const int width = smaller(kPanelVectors, V - panel * kPanelVectors);
    return Dot::weights(panels_ + panel * panel_size_ + (k * width + v % kPanelVectors) * kLanes,
                        v);
  }

  const Word* panels_;
  Index panel_size_;
};

// The unfinished sums of one row of a matrix that is no staircase. Split halves advance side by
// side.
template <int V>
RECURRA_INLINE Tile<FloatDot, 1, V> sum_row(const Matrix& matrix, Index first_vector,
                                            const float* x) {
  Tile<FloatDot, 1, V> tile(matrix, first_vector);
  tile.start(x, 0);
  Tile<FloatDot, 1, V> rest = tile;
  const Index split = matrix.split;
  const Index pairs = V <= kSplitVectors ? matrix.words - split : 0;
  Index k = 0;
  for (; k < pairs; ++k) {
    tile.add(x, 0, k);
    rest.add(x, 0, split + k);
  }
  for (; k < split; ++k) tile.add(x, 0, k);
  if (pairs != 0) tile.for_sums([&](Vec& sum, int, int v) { sum += rest.sums[0][v]; });
  return tile;
}

}  // namespace recurra::kernels::RECURRA_TARGET
