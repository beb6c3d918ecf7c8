#include "plan/cell_packing.hpp"

#include <algorithm>
#include <cmath>

#include "graph/operations.hpp"

namespace recurra::detail {
namespace {

using kernels::CellKind;
using kernels::Function;

CellKind kind_of(const Node& node) {
  if (node.op == "rnn") return CellKind::rnn;
  if (node.op == "mgu") return CellKind::mgu;
  if (node.op == "lstm") return CellKind::lstm;
  return word(node, "reset") == "after" ? CellKind::gru_reset_after : CellKind::gru_reset_before;
}

// How many gates can share each vector of the last block, if that saves more multiply-adds than
// it costs to move the gates apart again.
Index gates_per_vector(const Node& node, Index units, Index gates, Index lanes) {
  constexpr Index kLeastSaving = 16;
  const Index rest = std::max(units - (units - 1) / lanes * lanes, kernels::kLeastSharedLanes);
  const Index sharing = gates > 2 && 4 * rest <= lanes ? 4 : 2 * rest <= lanes ? 2 : 1;
  const auto terms =
      static_cast<Index>(node.weights.at("w_ih").shape()[1] + node.weights.at("w_hh").shape()[1]);
  return terms * (gates - divide_up(gates, sharing)) >= kLeastSaving ? sharing : 1;
}

// The units in each stair of a recurrent matrix, for the lookahead kernel; 0 if stairs do not pay.
// More stairs save more reading, but each one has to wait for its gates.
Index stair_units(const kernels::Matrix& matrix, Index gates, Index lanes) {
  const Index bytes = packed_bytes(matrix, lanes);
  const bool fits_l2 = bytes <= Index{512} << 10;
  const Index units = matrix.inputs;
  // Batches pay for each integer segment, so there are few: the same on every instruction set.
  if (matrix.rounded_bytes != 0)
    return fits_l2 ? 0 : round_up(divide_up(units, kernels::kMostSegments), 64);
  const Index least = divide_up(units, fits_l2 ? 4 : 8);
  // A stair is whole panels; or half as many blocks, which still divides a thread's share.
  const Index grain = gates == kernels::kPanelVectors   ? 1
                      : gates > 1 && least <= 2 * lanes ? 2
                                                        : kernels::kPanelVectors;
  const Index stair = round_up(least, grain * lanes);
  return bytes < Index{96} << 10 || divide_up(units, stair) < (fits_l2 ? 3 : 2) ? 0 : stair;
}

void cut_into_stairs(kernels::Matrix& matrix, Index element_bytes, Index gates, Index lanes) {
  const Index units = stair_units(matrix, gates, lanes);
  if (units == 0) return;
  matrix.stair_vectors = units / lanes * gates;
  matrix.split = units * element_bytes / Index{sizeof(float)};
}

}  // namespace

kernels::Cell pack_cell(Node& node, PackedWeights& weights) {
  const int gates = gate_count(node);
  kernels::Cell cell = {};
  cell.kind = kind_of(node);
  const auto units = static_cast<Index>(node.weights.at("w_ih").shape()[0]) / gates;
  cell.gates = gates;
  cell.blocks = divide_up(units, weights.lanes());
  cell.sharing = gates_per_vector(node, units, gates, weights.lanes());
  cell.input = weights.add_matrix(node, "w_ih", "b_ih", gates, cell.sharing);
  if (cell.kind == CellKind::mgu || cell.kind == CellKind::gru_reset_before) {
    const auto halves = weights.add_matrices(node, "w_hh", "b_hh", {gates - 1, 1}, cell.sharing);
    cell.recurrent = halves[0];
    cell.second = halves[1];
  } else {
    kernels::Matrix* recurrent = weights.add_matrix(node, "w_hh", "b_hh", gates, cell.sharing);
    const auto element_bytes = static_cast<Index>(node.weights.at("w_hh").element_bytes());
    if (find_weight(node, "w_hr") == nullptr)
      cut_into_stairs(*recurrent, element_bytes, gates, weights.lanes());
    cell.recurrent = recurrent;
  }

  cell.candidate = activation(node, "activation");
  cell.gate = gates > 1 ? activation(node, "gate_activation")
                        : kernels::Activation{Function::sigmoid, 0, 0};
  cell.output = cell.candidate;
  cell.clip = static_cast<float>(number(node, "clip"));
  cell.update_takes_candidate =
      node.op == "mgu" || (node.op == "gru" && word(node, "update") == "candidate");
  if (cell.kind == CellKind::lstm) {
    cell.output = activation(node, "output_activation");
    cell.coupled = integer(node, "coupled") != 0;
    if (find_weight(node, "w_hr") != nullptr) cell.second = weights.add_matrix(node, "w_hr", "");
    if (const Tensor* peepholes = find_weight(node, "peepholes")) {
      cell.peepholes = weights.add_vector(peepholes, static_cast<Index>(peepholes->shape()[1]), 3);
    }
  }
  cell.standard = cell.gate.function == Function::sigmoid &&
                  cell.candidate.function == Function::tanh &&
                  cell.output.function == Function::tanh && std::isinf(cell.clip) &&
                  cell.peepholes == nullptr && !cell.coupled;
  return cell;
}

}  // namespace recurra::detail
