// Finds the gates of one block of units among a product's output vectors (see Cell).
#pragma once

#include <utility>

#include "kernels/simd.hpp"

namespace recurra::kernels::RECURRA_TARGET {

constexpr Index kMostSharing = kLanes / kLeastSharedLanes;

// Compilers make one shuffle of this.
template <Index By, Index... Lane>
RECURRA_INLINE Vec rotate(Vec x, std::integer_sequence<Index, Lane...>) {
  return Vec{x[(Lane + By) % kLanes]...};
}

template <Index Sharing, class Output, int... Gate>
RECURRA_INLINE Vectors<sizeof...(Gate)> spread(Output output, std::integer_sequence<int, Gate...>) {
  return {{rotate<Gate % Sharing * kLanes / Sharing>(
      output(Gate / Sharing), std::make_integer_sequence<Index, kLanes>{})...}};
}

// Gives each of G gates a vector of its own. output(i) is the block's i-th vector.
template <int G, Index Sharing, class Output>
RECURRA_INLINE Vectors<G> spread(Output output) {
  return spread<Sharing>(output, std::make_integer_sequence<int, G>{});
}

// The same for any block of a cell. Held by value, it stays in registers across stores.
class GateLayout {
 public:
  RECURRA_INLINE explicit GateLayout(const Cell& cell)
      : shared_block_(cell.sharing > 1 ? cell.blocks - 1 : -1), sharing_(cell.sharing) {}

  // output(v) is the product's v-th vector.
  template <int G, class Output>
  RECURRA_INLINE Vectors<G> gates(Index block, Output output) const {
    const auto own = [&](Index i) __attribute__((always_inline)) { return output(block * G + i); };
    if constexpr (G > 1 && kMostSharing > 1) {
      if (block == shared_block_) {
        return kMostSharing > 2 && sharing_ > 2 ? spread<G, 4>(own) : spread<G, 2>(own);
      }
    }
    return spread<G, 1>(own);
  }

  template <int G>
  RECURRA_INLINE Vectors<G> load_gates(const float* outputs, Index block) const {
    return gates<G>(block, [&](Index v) { return load(outputs + v * kLanes); });
  }

 private:
  Index shared_block_;
  Index sharing_;
};

}  // namespace recurra::kernels::RECURRA_TARGET
