// Steps a small float32 cell row by row. Such a step is bound by its chain of dependent
// instructions, so each product is one tile, and the gates read their sums from registers.
#pragma once

#include "kernels/gate_layout.hpp"
#include "kernels/gates.hpp"
#include "kernels/tile.hpp"

namespace recurra::kernels::RECURRA_TARGET {

// The outputs of a matrix with G gates.
template <int G, int Blocks, int Sharing>
struct SmallProduct {
  static constexpr int kVectors = (Blocks - 1) * G + divide_up(G, Sharing);

  static RECURRA_INLINE Vectors<kVectors> of(const Matrix& matrix, const float* x) {
    Vectors<kVectors> y;
    sum_row<kVectors>(matrix, 0, x).for_sums([&](Vec sum, int, int v) {
      y.at[v] = FloatDot::finish(sum, matrix.bias + v * kLanes);
    });
    return y;
  }

  template <class Output>
  static RECURRA_INLINE Vectors<G> gates(int block, Output output) {
    const auto own = [&](Index i) { return output(block * G + i); };
    return block == Blocks - 1 ? spread<G, Sharing>(own) : spread<G, 1>(own);
  }
  static RECURRA_INLINE Vectors<G> gates(int block, const Vectors<kVectors>& y) {
    return gates(block, [&](Index v) { return y.at[v]; });
  }
  static RECURRA_INLINE Vectors<G> gates(int block, const float* y) {
    return gates(block, [&](Index v) { return load(y + v * kLanes); });
  }
};

template <int N>
RECURRA_INLINE void store_vectors(float* to, const Vectors<N>& vectors) {
  RECURRA_UNROLL
  for (int i = 0; i < N; ++i) store(to + i * kLanes, vectors.at[i]);
}

template <class Gates, int Blocks, int Sharing>
void run_small_cell(const Cell& cell, const CellCall& call) {
  constexpr int G = Gates::kGates;
  using Input = SmallProduct<G, Blocks, Sharing>;
  using Recurrent = SmallProduct<kResetsBefore<Gates> ? G - 1 : G, Blocks, Sharing>;
  const StandardFunctions functions{cell};
  const Matrix recurrent = *cell.recurrent;  // Stores cannot alias a local copy.

  // The processor overlaps the chains of neighbouring rows. One flat loop keeps the compiler from
  // preparing an inner one that mostly runs once.
  for (Index t = 0, row = 0; t < call.steps;) {
    const auto now = [&](const Steps& at) { return at.data + t * at.step + row * at.stride; };
    float* const h = call.h.data + row * call.h.stride;
    float* const c_state = call.c.data + row * call.c.stride;
    Vectors<Blocks> c{};
    if constexpr (Gates::kHasCellState) c = load_vectors<Blocks>(c_state);
    const float* x = now(call.input);
    alignas(Vec) float projected[Input::kVectors * kLanes];
    if (call.projects) {  // This runs in the shadow of the previous step's gates.
      store_vectors(projected, Input::of(*cell.input, x));
      x = projected;
    }
    const auto u = Recurrent::of(recurrent, h);
    float* const h_out = now(call.h_out);
    const auto emit = [&](int block, Vec next) {
      store(h + block * kLanes, next);
      store(h_out + block * kLanes, next);
    };
    if constexpr (kResetsBefore<Gates>) {
      Vectors<Blocks> z;
      alignas(Vec) float reset_h[Blocks * kLanes];
      RECURRA_UNROLL
      for (int block = 0; block < Blocks; ++block) {
        store(reset_h + block * kLanes,
              Gates::reset(functions, Input::gates(block, x).at, Recurrent::gates(block, u).at,
                           load(h + block * kLanes), z.at[block]));
      }
      const auto u_n = SmallProduct<1, Blocks, 1>::of(*cell.second, reset_h);
      RECURRA_UNROLL
      for (int block = 0; block < Blocks; ++block) {
        emit(block, Gates::finish(functions, Input::gates(block, x).at[G - 1], u_n.at[block],
                                  load(h + block * kLanes), z.at[block]));
      }
    } else {
      RECURRA_UNROLL
      for (int block = 0; block < Blocks; ++block) {
        emit(block,
             Gates::step(functions, block, Input::gates(block, x).at, Recurrent::gates(block, u).at,
                         load(h + block * kLanes), c.at[block]));
      }
    }
    if constexpr (Gates::kHasCellState) {
      store_vectors(c_state, c);
      if (call.c_out.data != nullptr) store_vectors(now(call.c_out), c);
    }
    if (++row == call.rows) {
      row = 0;
      ++t;
    }
  }
}

template <class Gates, int Blocks = smaller(4, FloatDot::kSums / Gates::kGates)>
RunCell small_kernel_for(const Cell& cell) {
  if constexpr (Blocks == 0) {
    return nullptr;
  } else {
    if (cell.blocks != Blocks) return small_kernel_for<Gates, Blocks - 1>(cell);
    if constexpr (kMostSharing > 2 && Gates::kGates > 2) {
      if (cell.sharing == 4) return &run_small_cell<Gates, Blocks, 4>;
    }
    if constexpr (kMostSharing > 1 && Gates::kGates > 1) {
      if (cell.sharing == 2) return &run_small_cell<Gates, Blocks, 2>;
    }
    return &run_small_cell<Gates, Blocks, 1>;
  }
}

inline RunCell small_cell_kernel(const Cell& cell) {
  const auto is_plain = [](const Matrix* matrix) {
    return matrix == nullptr || (matrix->rounded_bytes == 0 && matrix->stair_vectors == 0);
  };
  if (!cell.standard || !is_plain(cell.recurrent) || !is_plain(cell.second)) return nullptr;
  switch (cell.kind) {
    case CellKind::rnn:
      return small_kernel_for<Rnn>(cell);
    case CellKind::gru_reset_after:
      return small_kernel_for<GruResetAfter>(cell);
    case CellKind::gru_reset_before:
      return small_kernel_for<ResetBefore<3>>(cell);
    case CellKind::mgu:
      return small_kernel_for<ResetBefore<2>>(cell);
    case CellKind::lstm:
      return cell.second == nullptr ? small_kernel_for<Lstm>(cell) : nullptr;
  }
  return nullptr;
}

}  // namespace recurra::kernels::RECURRA_TARGET
