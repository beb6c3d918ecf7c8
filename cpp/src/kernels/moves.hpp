// Data movement. These touch exactly the floats that they name, so they may face callers' buffers.
#pragma once

#include "kernels/simd.hpp"

namespace recurra::kernels::RECURRA_TARGET {

// Copies in the largest pieces that fit; a row's last piece overlaps the one before.
template <Index Piece>
RECURRA_INLINE void copy_in_pieces(ConstRows x, Rows y, Index rows, Index size) {
  if constexpr (Piece > 1) {
    if (size < Piece) return copy_in_pieces<Piece / 2>(x, y, rows, size);
  }
  const auto move = [&](Index i) {
    typename VectorOf<float, Piece>::Type piece;
    // Processors start loads early by themselves, but not stores to rows that lie far apart.
    if constexpr (Piece == kLanes) __builtin_prefetch(y.data + 2 * y.stride + i);
    __builtin_memcpy(&piece, x.data + i, sizeof piece);
    __builtin_memcpy(y.data + i, &piece, sizeof piece);
  };
  for (Index row = 0; row < rows; ++row, x.data += x.stride, y.data += y.stride) {
    if constexpr (Piece == kLanes) {
      for (Index i = 0; i + Piece < size; i += Piece) move(i);
    } else if constexpr (Piece > 1) {
      move(0);
    }
    move(size - Piece);
  }
}

inline void copy(ConstRows x, Rows y, Index rows, Index size) {
  copy_in_pieces<kLanes>(x, y, rows, size);
}

// y[i] = x[indices[i]]. Scalar moves beat the gather instructions of most processors.
inline void gather(const std::int32_t* indices, ConstRows x, Rows y, Index rows, Index size) {
  for (Index row = 0; row < rows; ++row, x.data += x.stride, y.data += y.stride) {
#pragma GCC unroll 4
    for (Index i = 0; i < size; ++i) y.data[i] = x.data[indices[i]];
  }
}

inline void differs(float value, ConstRows x, Rows y, Index rows, Index size) {
  for (Index row = 0; row < rows; ++row, x.data += x.stride, y.data += y.stride) {
    Index i = 0;
    while (i < size && x.data[i] == value) ++i;
    y.data[0] = i < size ? 1.0F : 0.0F;
  }
}

}  // namespace recurra::kernels::RECURRA_TARGET
