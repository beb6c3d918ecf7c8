#include "plan/packing.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "graph/operations.hpp"

namespace recurra::detail {
namespace {

constexpr Index kWord = 4;
// With fewer inputs, the extra addition of a split sum costs more than its shorter chain saves.
constexpr Index kLeastSplitWords = 12;

Tensor private_copy(const Tensor& tensor) {
  std::vector<char> bytes(tensor.bytes());
  tensor.read(0, tensor.count(), bytes.data());
  return {tensor.type(), tensor.shape(), bytes.data()};
}

}  // namespace

std::vector<kernels::Matrix*> PackedWeights::add_matrices(Node& node, const std::string& weight,
                                                          const std::string& bias,
                                                          const std::vector<int>& gate_counts,
                                                          Index sharing) {
  const Tensor& tensor = node.weights.at(weight);
  const Index lanes = isa_.floats->lanes;
  const auto rows = static_cast<Index>(tensor.shape()[0]);
  const auto element = static_cast<Index>(tensor.element_bytes());
  const Index inputs = static_cast<Index>(tensor.count()) / rows;
  const Index units = rows / std::accumulate(gate_counts.begin(), gate_counts.end(), 0);
  Packing& packing =
      packings_.emplace_back(Packing{&node, weight, bias, units, sharing, inputs * element, {}});

  Index first_gate = 0;
  for (const int gates : gate_counts) {
    kernels::Matrix matrix = {};
    matrix.inputs = inputs;
    matrix.words = divide_up(packing.row_bytes, kWord);
    matrix.vectors = (divide_up(units, lanes) - 1) * gates + divide_up(gates, sharing);
    matrix.split = matrix.words;
    if (tensor.type() == Tensor::Type::float32) {
      matrix.multiply = isa_.floats->multiply;
      if (matrix.vectors <= kernels::kSplitVectors && matrix.words >= kLeastSplitWords) {
        matrix.split = divide_up(matrix.words, 2);
      }
    } else {
      matrix.multiply = element == 1 ? isa_.integers->multiply_int8 : isa_.integers->multiply_int16;
      const Index input_bytes = element == 1 ? isa_.integers->int8_input_bytes : element;
      matrix.rounded_bytes = round_up(round_up(inputs, lanes) * input_bytes, kCacheLine) +
                             kernels::kRoundedHeader * kWord;
      most_rounded_bytes_ = std::max(most_rounded_bytes_, matrix.rounded_bytes);
    }
    packing.parts.push_back({matrix, first_gate, gates, matrix_bytes_});
    matrix_bytes_ += round_up(packed_bytes(matrix, lanes), kCacheLine);
    first_gate += gates;
  }
  std::vector<kernels::Matrix*> matrices;
  matrices.reserve(packing.parts.size());
  for (Part& part : packing.parts) matrices.push_back(&part.matrix);
  return matrices;
}

float* PackedWeights::allocate(Index floats) {
  const Index bytes = (floats + isa_.floats->lanes) * kWord;
  return reinterpret_cast<float*>(vectors_.emplace_back(bytes, Memory::Use::weights).data());
}

Index PackedWeights::interleaved(Index unit, Index gate, Index gates, Index sharing) const {
  const Index lanes = isa_.floats->lanes;
  return unit / lanes * gates * lanes + gate * lanes / sharing + unit % lanes;
}

const float* PackedWeights::add_vector(const Tensor* tensor, Index units, int gates, float fill) {
  float* packed = allocate(round_up(units, isa_.floats->lanes) * gates);
  const std::vector<float> values =
      tensor != nullptr ? tensor->values<float>() : std::vector<float>(units * gates, fill);
  for (Index gate = 0; gate < gates; ++gate) {
    for (Index unit = 0; unit < units; ++unit) {
      packed[interleaved(unit, gate, gates)] = values[gate * units + unit];
    }
  }
  return packed;
}

const float* PackedWeights::add_table(Node& node, const std::string& weight) {
  Tensor& tensor = node.weights.at(weight);
  float* table = allocate(static_cast<Index>(tensor.count()));
  tensor.read(0, tensor.count(), table);
  tensor =
      Tensor(tensor.type(), tensor.shape(),
             [self = shared_from_this(), table](std::size_t first, std::size_t bytes, void* to) {
               std::memcpy(to, reinterpret_cast<const char*>(table) + first, bytes);
             });
  served_.push_back(&tensor);
  return table;
}

PackedWeights::Slot PackedWeights::slot_of(const Packing& packing, Index row) const {
  const Index gate = row / packing.units;
  const Part* part = packing.parts.data();
  while (gate >= part->first_gate + part->gates) ++part;
  const Index lanes = isa_.floats->lanes;
  const Index unit = row % packing.units;
  const Index output = interleaved(unit, gate - part->first_gate, part->gates,
                                   unit / lanes == packing.units / lanes ? packing.sharing : 1);
  const Index panel_outputs = kernels::kPanelVectors * lanes;
  const Index outputs = part->matrix.vectors * lanes;
  const Index stair =
      part->matrix.stair_vectors != 0 ? part->matrix.stair_vectors * lanes : outputs;
  const Index before = output - output % stair % panel_outputs;
  const Index width = std::min({panel_outputs, stair - before % stair, outputs - before});
  char* panel = panels_.data() + part->offset + before * part->matrix.words * kWord;
  return {part, output, panel + (output - before) * kWord, width * kWord};
}

void PackedWeights::flip_offset(const Packing& packing, char* weights, Index bytes) const {
  const bool is_int8 = packing.row_bytes == packing.parts[0].matrix.inputs;
  const auto offset = static_cast<char>(isa_.integers->int8_offset);
  if (!is_int8 || offset == 0) return;
  for (Index i = 0; i < bytes; ++i) weights[i] = static_cast<char>(weights[i] ^ offset);
}

void PackedWeights::fill(Packing& packing) {
  Tensor& tensor = packing.node->weights.at(packing.weight);
  const auto rows = static_cast<Index>(tensor.shape()[0]);
  const auto per_row = [&](const std::string& name) {
    const Tensor* found = find_weight(*packing.node, name);
    return found != nullptr ? found->values<float>() : std::vector<float>(rows);
  };
  const std::vector<float> biases = per_row(packing.bias);
  const std::vector<float> scales = per_row(packing.weight + "_scale");
  const Index inputs = packing.parts[0].matrix.inputs;
  const Index rows_per_read = std::max<Index>(1, (Index{64} << 10) / packing.row_bytes);
  std::vector<char> source(std::min(rows, rows_per_read) * packing.row_bytes);

  for (Part& part : packing.parts) {
    const bool narrow = part.matrix.rounded_bytes != 0;
    const Index outputs = part.matrix.vectors * isa_.floats->lanes;
    float* bias = allocate(outputs * (narrow ? 2 : 1));
    float* scale = narrow ? bias + outputs : nullptr;
    part.matrix.panels = panels_.data() + part.offset;
    part.matrix.bias = bias;
    part.matrix.scales = scale;

    const Index begin = part.first_gate * packing.units;
    const Index end = begin + part.gates * packing.units;
    for (Index row = begin; row < end; ++row) {
      const Index buffered = (row - begin) % rows_per_read;
      if (buffered == 0) {
        tensor.read(row * inputs, std::min(rows_per_read, end - row) * inputs, source.data());
        flip_offset(packing, source.data(), static_cast<Index>(source.size()));
      }
      const char* from = source.data() + buffered * packing.row_bytes;
      const Slot slot = slot_of(packing, row);
      const Index whole = packing.row_bytes / kWord;
      for (Index k = 0; k < whole; ++k)
        std::memcpy(slot.first + k * slot.step, from + k * kWord, kWord);
      if (const Index rest = packing.row_bytes % kWord; rest != 0) {
        std::memcpy(slot.first + whole * slot.step, from + whole * kWord, rest);
      }
      bias[slot.output] = biases[row];
      if (narrow) scale[slot.output] = scales[row];
    }
  }
  tensor =
      Tensor(tensor.type(), tensor.shape(),
             [self = shared_from_this(), &packing](std::size_t first, std::size_t bytes, void* to) {
               self->unpack(packing, static_cast<Index>(first), static_cast<Index>(bytes),
                            static_cast<char*>(to));
               self->flip_offset(packing, static_cast<char*>(to), static_cast<Index>(bytes));
             });
  served_.push_back(&tensor);
}

void PackedWeights::unpack(const Packing& packing, Index first_byte, Index bytes, char* to) const {
  Index row = first_byte / packing.row_bytes;
  Index at = first_byte % packing.row_bytes;
  for (; bytes > 0; ++row, at = 0) {
    const Slot slot = slot_of(packing, row);
    const Index end = std::min(packing.row_bytes, at + bytes);
    bytes -= end - at;
    while (at < end) {
      const char* from = slot.first + at / kWord * slot.step + at % kWord;
      if (at % kWord == 0 && at + kWord <= end) {
        std::memcpy(to, from, kWord);
        to += kWord;
        at += kWord;
      } else {
        *to++ = *from;
        ++at;
      }
    }
  }
}

void PackedWeights::pack(Graph& graph) {
  panels_ = Memory(matrix_bytes_, Memory::Use::weights);
  for (Packing& packing : packings_) {
    fill(packing);
    for (Part& part : packing.parts) part.matrix.model_bytes = matrix_bytes_;
  }
  std::sort(served_.begin(), served_.end());
  for (Node& node : graph.nodes) {
    for (auto& [name, tensor] : node.weights) {
      if (!std::binary_search(served_.begin(), served_.end(), &tensor))
        tensor = private_copy(tensor);
    }
  }
  if (graph.test_vector) {
    for (Tensor& tensor : graph.test_vector->inputs) tensor = private_copy(tensor);
    for (Tensor& tensor : graph.test_vector->outputs) tensor = private_copy(tensor);
  }
}

}  // namespace recurra::detail
