#include "runtime/tape.hpp"

#include <algorithm>

namespace recurra::detail {

bool Tape::suits(const Plan& plan, const Workspace& work, Index batch, int threads) {
  const auto reads_a_mask = [](const Step& step) {
    const auto* cell = std::get_if<CellStep>(&step);
    return cell != nullptr && cell->mask.exists();
  };
  const bool team_may_pay =
      threads > 1 && plan.frame_cost > kLeastCostPerThread / std::max<Index>(batch, 3);
  return batch > 0 && batch <= work.band && !team_may_pay && !plan.has_summary_output &&
         std::none_of(plan.steps.begin(), plan.steps.end(), reads_a_mask);
}

Tape::Tape(const Plan& plan, Workspace& work, kernels::Rows state, Index batch)
    : chunk_{plan, &work, 1, nullptr, true, state, batch, 1} {
  for (int pass = 0; pass < 2; ++pass) {
    chunk_.recording = &calls_[work.backward ? 1 : 0];
    run_steps(plan.steps, chunk_);
  }
  chunk_.recording = nullptr;
  if (plan.inputs.size() != 1 || plan.outputs.size() != 1 || plan.has_ids) return;
  input_ = chunk_.out(plan.inputs[0].place, 0);
  output_ = chunk_.in(plan.outputs[0].place, 0);
  input_size_ = plan.inputs[0].size;
  output_size_ = plan.outputs[0].size;
}

inline void Tape::replay() noexcept {
  const FloatMode mode;
  bool& backward = chunk_.work->backward;
  for (const auto& call : calls_[backward ? 1 : 0]) call();
  backward = !backward;
}

Status Tape::play(Input in, float* out) noexcept {
  if (input_.data == nullptr || in.data == nullptr || in.is_ids || out == nullptr)
    return play(Block{&in, 1, &out, 1, 1});
  const auto copy = chunk_.plan.kernels.copy;
  copy({static_cast<const float*>(in.data), input_size_}, input_, chunk_.rows, input_size_);
  replay();
  copy(output_, {out, output_size_}, chunk_.rows, output_size_);
  return Status::ok;
}

Status Tape::play(const Block& block) noexcept {
  const Plan& plan = chunk_.plan;
  if (!has_every_port(plan, block)) return Status::invalid_argument;
  if (plan.has_ids) {
    const Grid grid = Grid::of(block, chunk_.rows);
    const Status status = check({plan, block, chunk_.rows, grid, grid, grid});
    if (status != Status::ok) return status;
  }
  const Input* input = block.inputs;
  for (const Port& port : plan.inputs) {
    if (!fits(port, *input)) return Status::invalid_argument;
    load_frames(plan, port, *input++, 0, 1, chunk_.rows, chunk_.out(port.place, 0));
  }
  replay();
  float* const* output = block.outputs;
  for (const Port& port : plan.outputs) {
    float* to = *output++;
    if (to != nullptr)
      plan.kernels.copy(chunk_.in(port.place, 0), {to, port.size}, chunk_.rows, port.size);
  }
  return Status::ok;
}

}  // namespace recurra::detail
