// Steps a cell of any size, precision and number of rows: a product, then the gates over its
// still cached result. A team splits the units, and meets whenever a whole vector is needed.
#pragma once

#include <type_traits>

#include "kernels/gates.hpp"
#include "kernels/units.hpp"

namespace recurra::kernels::RECURRA_TARGET {

RECURRA_INLINE Rows at_step(const Steps& steps, Index t) {
  return {steps.data + t * steps.step, steps.stride};
}

// One thread's view of a call. Its scratch rows hold the recurrent product, then spare vectors.
class CellPass {
 public:
  RECURRA_INLINE CellPass(const Cell& cell, const CellCall& call) : cell_(cell), call_(call) {}

  // Part `first` of the scratch, in units of one vector per block, `width` units wide.
  RECURRA_INLINE Rows scratch(Index first, Index width) const {
    return {call_.shared + first * call_.rows * cell_.blocks * kLanes,
            width * cell_.blocks * kLanes};
  }

  RECURRA_INLINE void multiply(const Matrix& matrix, Index t, Rows x, Rows y, Index first,
                               Index end) const {
    const bool backward = call_.backward != (t % 2 != 0);
    matrix.multiply(
        matrix, {{x.data, x.stride}, y, call_.rows, first, end, backward, nullptr, call_.scratch});
  }

  RECURRA_INLINE void multiply_units(const Matrix& matrix, Index t, Rows x, Rows y,
                                     int gates) const {
    multiply(matrix, t, x, y, call_.first_block * gates,
             smaller(call_.end_block * gates, matrix.vectors));
  }

  // Calls body(units) until this thread's units are covered in every row.
  template <int G, class Functions, class Body>
  RECURRA_INLINE void for_units(Body body) const {
    // Peepholes have a weight for each lane.
    constexpr bool kMayShare =
        G > 1 && kMostSharing > 1 && std::is_same_v<Functions, StandardFunctions>;
    const GateLayout layout(cell_);
    const Index rows = call_.rows;
    const Index first = call_.first_block;
    const bool shares = kMayShare && cell_.sharing > 1 && rows > 1 &&
                        call_.end_block == cell_.blocks && first < cell_.blocks;
    const Index end = call_.end_block - (shares ? 1 : 0);
    for (Index row = 0; first < end && row < rows; ++row) {
      for (Index block = first; block < end; ++block) body(BlockUnits{layout, row, block});
    }
    if constexpr (kMayShare) {
      if (!shares) return;
      if constexpr (kMostSharing > 2 && G > 2) {
        if (cell_.sharing == 4) {
          for (Index row = 0; row < rows; row += 4) body(SharedUnits<4>{row, end, rows - 1});
          return;
        }
      }
      for (Index row = 0; row < rows; row += 2) body(SharedUnits<2>{row, end, rows - 1});
    }
  }

  RECURRA_INLINE void meet() const {
    if (call_.team.size > 1) call_.team.wait(call_.team.barrier);
  }

  // Calls step(t, h, next_h) for each step. h is read from the previous step's output, so that
  // no thread overwrites what another still reads; the state gets a copy at the end.
  template <class Step>
  RECURRA_INLINE void for_steps(Step step) const {
    Rows h = call_.h;
    for (Index t = 0; t < call_.steps; ++t) {
      const Rows next = at_step(call_.h_out, t);
      step(t, h, next);
      meet();
      h = next;
    }
    if (call_.team.index == 0) {
      const Index vectors = divide_up(cell_.recurrent->inputs, kLanes);
      const Rows state = call_.h;
      for (Index row = 0; row < call_.rows; ++row) {
        for (Index v = 0; v < vectors; ++v) store(at(state, row, v), load(at(h, row, v)));
      }
    }
    meet();
  }

 private:
  const Cell& cell_;
  const CellCall& call_;
};

template <class Gates, class Functions>
void run_cell(const Cell& cell, const CellCall& call) {
  constexpr int G = Gates::kGates;
  const Functions functions{cell};
  const CellPass pass(cell, call);
  const Rows u = pass.scratch(0, G);
  const Rows c = call.c;
  const ConstRows upcoming = call.upcoming;
  const Matrix* projection = cell.second;
  pass.for_steps([&](Index t, Rows h, Rows next) __attribute__((always_inline)) {
    const Rows x = at_step(call.input, t);
    const Rows hidden = projection != nullptr ? pass.scratch(G, 1) : next;
    const Rows c_out = call.c_out.data != nullptr ? at_step(call.c_out, t) : Rows{};
    pass.multiply_units(*cell.recurrent, t, h, u, G);
    pass.for_units<G, Functions>([&](auto units) __attribute__((always_inline)) {
      if (upcoming.data != nullptr)
        __builtin_prefetch(upcoming.data + units.row * upcoming.stride + units.block * kLanes, 0,
                           2);
      Vec memory = Gates::kHasCellState ? units.read(c) : Vec{};
      const Vec previous = Gates::kHasCellState ? Vec{} : units.read(h);
      units.write(hidden, Gates::step(functions, units.block, units.template gates<G>(x).at,
                                      units.template gates<G>(u).at, previous, memory));
      if constexpr (Gates::kHasCellState) {
        units.write(c, memory);
        if (c_out.data != nullptr) units.write(c_out, memory);
      }
    });
    if (projection != nullptr) {
      pass.meet();
      const Index panels = divide_up(projection->vectors, kPanelVectors);
      const auto edge = [&](Index member) {
        return smaller(projection->vectors, panels * member / call.team.size * kPanelVectors);
      };
      pass.multiply(*projection, t, hidden, next, edge(call.team.index), edge(call.team.index + 1));
    }
  });
}

template <class Gates, class Functions>
void run_reset_before(const Cell& cell, const CellCall& call) {
  constexpr int G = Gates::kGates;
  const Functions functions{cell};
  const CellPass pass(cell, call);
  const Rows u = pass.scratch(0, G - 1);
  const Rows z = pass.scratch(2, 1);
  const Rows reset_h = pass.scratch(3, 1);
  const Rows u_n = pass.scratch(4, 1);
  pass.for_steps([&](Index t, Rows h, Rows next) __attribute__((always_inline)) {
    const Rows x = at_step(call.input, t);
    pass.multiply_units(*cell.recurrent, t, h, u, G - 1);
    pass.for_units<G, Functions>([&](auto units) __attribute__((always_inline)) {
      Vec update_gate;
      units.write(reset_h,
                  Gates::reset(functions, units.template gates<G>(x).at,
                               units.template gates<G - 1>(u).at, units.read(h), update_gate));
      units.write(z, update_gate);
    });
    pass.meet();
    pass.multiply_units(*cell.second, t, reset_h, u_n, 1);
    pass.for_units<G, Functions>([&](auto units) __attribute__((always_inline)) {
      units.write(next, Gates::finish(functions, units.template gates<G>(x).at[G - 1],
                                      units.read(u_n), units.read(h), units.read(z)));
    });
  });
}

template <class Functions>
RunCell cell_kernel_with(CellKind kind) {
  switch (kind) {
    case CellKind::rnn:
      return &run_cell<Rnn, Functions>;
    case CellKind::gru_reset_after:
      return &run_cell<GruResetAfter, Functions>;
    case CellKind::gru_reset_before:
      return &run_reset_before<ResetBefore<3>, Functions>;
    case CellKind::mgu:
      return &run_reset_before<ResetBefore<2>, Functions>;
    case CellKind::lstm:
      return &run_cell<Lstm, Functions>;
  }
  return nullptr;
}

inline RunCell cell_kernel(const Cell& cell) {
  return cell.standard ? cell_kernel_with<StandardFunctions>(cell.kind)
                       : cell_kernel_with<GeneralFunctions>(cell.kind);
}

}  // namespace recurra::kernels::RECURRA_TARGET
