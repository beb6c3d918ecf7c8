// The model's weights in the kernels' layouts. A matrix is kept once: packing leaves, in its node,
// a tensor that reads the same values back out of the panels.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "kernels/dispatch.hpp"
#include "plan/memory.hpp"
#include "recurra/graph.hpp"

namespace recurra::detail {

inline Index packed_bytes(const kernels::Matrix& matrix, Index lanes) {
  return matrix.words * matrix.vectors * lanes * Index{sizeof(float)};
}

class PackedWeights : public std::enable_shared_from_this<PackedWeights> {
 public:
  explicit PackedWeights(const kernels::InstructionSet& isa) : isa_(isa) {}

  // The matrices of a node's weight, whose rows are gate after gate: one for each entry of
  // `gate_counts`, interleaving that many gates, with `sharing` as in Cell. pack() fills them.
  std::vector<kernels::Matrix*> add_matrices(Node& node, const std::string& weight,
                                             const std::string& bias,
                                             const std::vector<int>& gate_counts, Index sharing);
  kernels::Matrix* add_matrix(Node& node, const std::string& weight, const std::string& bias,
                              int gates = 1, Index sharing = 1) {
    return add_matrices(node, weight, bias, {gates}, sharing)[0];
  }

  Index lanes() const { return isa_.floats->lanes; }

  // A copy of `gates` rows of `units` values, interleaved like a matrix's outputs and followed by
  // a spare vector. Without a tensor, every value is `fill`.
  const float* add_vector(const Tensor* tensor, Index units, int gates = 1, float fill = 0);

  // An embedding's rows, as they are.
  const float* add_table(Node& node, const std::string& weight);

  // Fills the matrices, and leaves no tensor of the graph reading from where it came from.
  void pack(Graph& graph);

  Index matrix_bytes() const { return matrix_bytes_; }
  Index most_rounded_bytes() const { return most_rounded_bytes_; }

 private:
  struct Part {
    kernels::Matrix matrix;
    Index first_gate;
    Index gates;
    Index offset;  // Of its panels, in bytes.
  };
  struct Packing {
    Node* node;
    std::string weight;
    std::string bias;
    Index units;
    Index sharing;
    Index row_bytes;
    std::vector<Part> parts;
  };
  // Where a row of the source tensor lies: word k is at first + k * step.
  struct Slot {
    const Part* part;
    Index output;
    char* first;
    Index step;
  };

  Index interleaved(Index unit, Index gate, Index gates, Index sharing = 1) const;
  Slot slot_of(const Packing& packing, Index row) const;
  // Adds IntegerKernels::int8_offset to int8 weights, or takes it away again.
  void flip_offset(const Packing& packing, char* weights, Index bytes) const;
  void fill(Packing& packing);
  void unpack(const Packing& packing, Index first_byte, Index bytes, char* to) const;
  float* allocate(Index floats);

  const kernels::InstructionSet& isa_;
  std::deque<Packing> packings_;
  std::vector<Memory> vectors_;
  std::vector<const Tensor*> served_;  // Tensors that read from here.
  Memory panels_;
  Index matrix_bytes_ = 0;
  Index most_rounded_bytes_ = 0;
};

}  // namespace recurra::detail
