// Steps one row of a large cell while reading only about half of its recurrent weights.
//
// Such a step is bound by the caches, not by arithmetic. So the units are computed one stair (a
// group of them) at a time, and the matrix is cut along a staircase on its diagonal:
//
//     lower[s] = U[stair s, stairs <= s] h        upper[s] = U[stair s, stairs > s] h
//
// Going up the stairs, the new h is known for the stairs below s, which is what the next step's
// lower[s] needs: one reading of those weights serves both steps. That next step then lacks only
// upper[s]; going down the stairs, it serves two steps in the same way. The general kernel adds the
// same two sums (Matrix::stair_vectors), so the bits agree.
#pragma once

#include <type_traits>

#include "kernels/cells.hpp"
#include "kernels/moves.hpp"
#include "kernels/product.hpp"

namespace recurra::kernels::RECURRA_TARGET {

// What a call leaves for the next, in CellCall::lookahead.
struct Lookahead {
  RECURRA_INLINE Lookahead(const Cell& cell, float* memory)
      : known(memory),
        sums(memory + kLanes),
        size(cell.recurrent->vectors * kLanes),
        width(cell.blocks * kLanes) {}

  enum Half { kLower = 1, kUpper = 2 };

  // The half that this step computes lies at sums, and the next step's lies at ahead(half).
  RECURRA_INLINE float* ahead(int half) const { return sums + half * size; }
  // The h that ahead(half) was computed from.
  RECURRA_INLINE float* h(int half) const { return sums + 3 * size + (half - 1) * width; }

  float* known;  // The half that is ready, or 0.
  float* sums;
  Index size;
  Index width;
};

RECURRA_INLINE bool same_bits(const float* a, const float* b, Index size) {
  using Bits = VectorOf<std::uint32_t, kLanes>::Type;
  Bits differences = {};
  for (Index i = 0; i < size; i += kLanes) {
    differences |=
        __builtin_bit_cast(Bits, first_lanes(ei::pxor(load(a + i), load(b + i)), size - i, 0.0F));
  }
  std::uint32_t any = 0;
  for (Index lane = 0; lane < kLanes; ++lane) any |= differences[lane];
  return any == 0;
}

// Some terms of one stair, for R rows, in any precision.
template <int R>
[[gnu::noinline]] void multiply_stair(const Matrix& matrix, Index first, Index end,
                                      const Operands<FloatDot>& operands, void* scratch) {
  if (matrix.rounded_bytes == 0)
    return multiply_few<FloatDot, R>(matrix, {first, end, false}, operands);
  const ConstRows x = {operands.x, operands.x_stride};
  matrix.multiply(matrix, {x, operands.y, R, first, end, false, nullptr, scratch, &operands.terms});
}

template <class Gates, class Functions>
void run_lookahead_cell(const Cell& cell, const CellCall& call) {
  constexpr int G = Gates::kGates;
  // The smallest staircases have stairs of two blocks, and lose a tenth of their time to calls.
  // With narrower vectors they have more blocks.
  constexpr int kInlinedVectors =
      kLanes >= 16 && G > 1 && std::is_same_v<Functions, StandardFunctions> ? 2 * G : 0;
  constexpr std::integral_constant<int, 1> kOne;
  constexpr std::integral_constant<int, 2> kTwo;
  const Functions functions{cell};
  const CellPass pass(cell, call);
  const GateLayout layout(cell);
  const Matrix& matrix = *cell.recurrent;
  const Lookahead memory(cell, call.lookahead);
  const Index stair_blocks = matrix.stair_vectors / G;
  const Index stairs = divide_up(cell.blocks, stair_blocks);
  // A member's blocks of a stair are whole panels.
  constexpr Index kGrain = G == kPanelVectors ? 1 : kPanelVectors;
  const auto share = [&](int member) {
    return stair_blocks / kGrain * member / call.team.size * kGrain;
  };
  const bool alone = call.team.size == 1;
  const Index own_first = alone ? 0 : share(call.team.index);
  const Index own_end = alone ? stair_blocks : share(call.team.index + 1);

  int known = static_cast<int>(*memory.known);
  bool stale = known == 0 || !same_bits(memory.h(known), call.h.data, matrix.inputs);
  pass.meet();  // Also for the input products, whose shares differ from these.
  if (stale) {
    known = Lookahead::kUpper;
    if (call.team.index == 0) copy({call.h.data, 0}, {memory.h(known), 0}, 1, memory.width);
    pass.meet();
  }

  for (Index t = 0; t < call.steps; ++t, stale = false) {
    const bool up = known == Lookahead::kUpper;
    const int half = up ? Lookahead::kLower : Lookahead::kUpper;
    const float* h = memory.h(known);
    float* next = memory.h(half);
    const float* x = at_step(call.input, t).data;
    for (Index i = 0; i < stairs; ++i) {
      const Index stair = up ? i : stairs - 1 - i;
      const Index first = smaller(stair * stair_blocks + own_first, cell.blocks);
      const Index end = smaller(stair * stair_blocks + own_end, cell.blocks);
      const Index first_vector = smaller(first * G, matrix.vectors);
      const Index end_vector = smaller(end * G, matrix.vectors);
      const Index below = stair * matrix.split;
      const Index above = smaller(below + matrix.split, matrix.words);
      // With two rows, the second is the next step's. An integer product rounds only the words
      // before `rounded`: the earlier stairs have left the others in the scratch.
      const auto multiply = [&](auto rows, const float* from, float* to, Sum sum, Index begin,
                                Index stop, Index rounded) __attribute__((always_inline)) {
        if (begin == stop) return;
        constexpr int R = decltype(rows)::value;
        const auto operands = [&]() -> Operands<FloatDot> {
          return {from, next - h, {to, memory.ahead(half) - to}, {sum, begin, stop, stop, rounded}};
        };
        if constexpr (kInlinedVectors != 0) {
          if (end_vector - first_vector == kInlinedVectors && matrix.rounded_bytes == 0)
            return multiply_tiles<FloatDot, R, kInlinedVectors>(matrix, first_vector, operands(), 0,
                                                                1, {});
        }
        char* scratch = static_cast<char*>(call.scratch) + (from == h ? 0 : matrix.rounded_bytes);
        multiply_stair<R>(matrix, first_vector, end_vector, operands(), scratch);
      };
      const Sum diagonal = stair == 0 ? Sum::partial : Sum::continued;
      if (up) {
        multiply(kTwo, h, memory.sums, Sum::partial, 0, below, 0);
        multiply(kOne, h, memory.sums, diagonal, below, above, above);
        if (stale)
          multiply(kOne, h, memory.ahead(known), Sum::partial, above, matrix.words, matrix.words);
      } else {
        multiply(kTwo, h, memory.sums, Sum::partial, above, matrix.words,
                 smaller(above + matrix.split, matrix.words));
      }
      const float* lower = up ? memory.sums : memory.ahead(known);
      const float* upper = up ? memory.ahead(known) : memory.sums;
      for (Index block = first; block < end; ++block) {
        const Index unit = block * kLanes;
        const Vectors<G> u = layout.gates<G>(block, [&](Index v) __attribute__((always_inline)) {
          Vec sum = load(lower + v * kLanes);
          if (above < matrix.words) sum += load(upper + v * kLanes);
          return FloatDot::finish(sum, matrix.bias + v * kLanes);
        });
        Vec c = Gates::kHasCellState ? load(call.c.data + unit) : Vec{};
        const Vec value = Gates::step(functions, block, layout.load_gates<G>(x, block).at, u.at,
                                      load(h + unit), c);
        store(next + unit, value);
        store(at_step(call.h_out, t).data + unit, value);
        if constexpr (Gates::kHasCellState) {
          store(call.c.data + unit, c);
          if (call.c_out.data != nullptr) store(at_step(call.c_out, t).data + unit, c);
        }
      }
      pass.meet();
      if (up) multiply(kOne, next, memory.ahead(half), diagonal, below, above, above);
    }
    known = half;
  }
  if (call.team.index == 0) {
    copy({memory.h(known), 0}, call.h, 1, memory.width);
    *memory.known = static_cast<float>(known);
  }
  pass.meet();
}

template <class Functions>
RunCell lookahead_kernel_with(CellKind kind) {
  if (kind == CellKind::lstm) return &run_lookahead_cell<Lstm, Functions>;
  if (kind == CellKind::rnn) return &run_lookahead_cell<Rnn, Functions>;
  return &run_lookahead_cell<GruResetAfter, Functions>;
}

inline RunCell lookahead_cell_kernel(const Cell& cell) {
  if (cell.recurrent->stair_vectors == 0) return nullptr;
  return cell.standard ? lookahead_kernel_with<StandardFunctions>(cell.kind)
                       : lookahead_kernel_with<GeneralFunctions>(cell.kind);
}

}  // namespace recurra::kernels::RECURRA_TARGET
