#include "plan/plan.hpp"

#include "plan/lowering.hpp"

namespace recurra::detail {
namespace {

// Whether the last step fills the only output with whole vectors, and no other step touches it.
bool ends_in_its_output(const Plan& plan) {
  if (plan.outputs.size() != 1 || plan.has_summary_output || plan.steps.empty()) return false;
  const Port& port = plan.outputs[0];
  const auto is_output = [&](Place place, Index floats) {
    return place.buffer == port.place.buffer && place.column == 0 && floats == port.size &&
           plan.buffers[place.buffer].stride == port.size;
  };
  if (const auto* cell = std::get_if<CellStep>(&plan.steps.back()))
    return is_output(cell->h, cell->h_width);
  const auto* product = std::get_if<ProductStep>(&plan.steps.back());
  return product != nullptr && product->rows_per_frame == 1 &&
         is_output(product->y, product->matrix->vectors * plan.kernels.lanes);
}

}  // namespace

Plan::Plan(Graph source)
    : graph(std::move(source)),
      analysis(validate(graph)),
      kernels(*kernels::instruction_set().floats),
      weights(std::make_shared<PackedWeights>(kernels::instruction_set())) {
  lower(*this);
  weights->pack(graph);
  has_direct_output = ends_in_its_output(*this);
  // Moving a feature through an operation, and visiting a node, each take about this long.
  constexpr Index kFeatureCost = 32;
  constexpr Index kNodeCost = 256;
  for (const Signature& node : analysis.signatures) {
    frame_cost += node.multiply_adds + (node.size + node.working_size) * kFeatureCost + kNodeCost;
    lone_row_cost += node.multiply_adds;
  }
  // In a plan of one step only the products can be shared. Several may run side by side.
  if (steps.size() > 1) lone_row_cost = frame_cost;
}

}  // namespace recurra::detail
