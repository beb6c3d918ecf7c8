#include <algorithm>
#include <limits>
#include <optional>

#include "runtime/stream_impl.hpp"
#include "runtime/tape.hpp"

namespace recurra::detail {
namespace {

class StateStream final : public StreamImpl {
 public:
  StateStream(const Model& source, const StreamOptions& options)
      : StreamImpl(source, options, std::numeric_limits<Index>::max()),
        parts_(plan.state_parts),
        stride_(static_cast<Index>(plan.initial_state.size())),
        memory_(checked_product(batch, stride_ * Index{sizeof(float)}), Memory::Use::scratch),
        lengths_(plan.has_summary_output ? batch : 0) {
    parts_.insert(parts_.end(), plan.first_parts.begin(), plan.first_parts.end());
    for (const StatePart& part : parts_) state_size += part.size;
    for (Index row = 0; row < batch; ++row) reset(row);
    if (Tape::suits(plan, workspaces_[0], batch, threads_))
      tape_.emplace(plan, workspaces_[0], kernels::Rows{row_state(0), stride_}, batch);
  }

  Status process(const Block& block) noexcept override {
    const bool replays = tape_ && block.steps == 1 && !is_ragged(block);
    return replays ? tape_->play(block) : plan_and_run(block);
  }

  Status step(Input in, float* out) noexcept override {
    return tape_ ? tape_->play(in, out) : StreamImpl::step(in, out);
  }

  void reset(Index row) noexcept override {
    std::copy(plan.initial_state.begin(), plan.initial_state.end(), row_state(row));
  }

  void get_state(float* state, Index row) const noexcept override {
    for (const StatePart& part : parts_)
      std::copy_n(row_state(row) + part.padded, part.size, state + part.offset);
  }

  void set_state(const float* state, Index row) noexcept override {
    for (const StatePart& part : parts_)
      std::copy_n(state + part.offset, part.size, row_state(row) + part.padded);
  }

 private:
  float* row_state(Index row) const {
    return reinterpret_cast<float*>(memory_.data()) + row * stride_;
  }

  // Out of line, so that a replayed step does not pay for its stack frame.
  [[gnu::noinline]] Status plan_and_run(const Block& block) {
    Job job = job_for(block);
    job.resident_state = row_state(0);
    if (const Status status = check(job); status != Status::ok) return status;
    if (plan.has_summary_output) {
      summarise_each_step(job);
    } else {
      run(job);
    }
    return Status::ok;
  }

  void summarise_each_step(const Job& whole) {
    Block one = whole.block;
    one.steps = 1;
    if (one.lengths != nullptr) one.lengths = lengths_.data();
    for (Index t = 0; t < static_cast<Index>(whole.block.steps); ++t) {
      for (Index row = 0; one.lengths != nullptr && row < batch; ++row)
        lengths_[row] = t < whole.length(row) ? 1 : 0;
      const Grid grid = {whole.inputs.at(0, t), whole.inputs.row, 0};
      run({plan, one, batch, grid, grid, grid, whole.resident_state});
    }
  }

  std::vector<StatePart> parts_;
  Index stride_;
  Memory memory_;
  std::vector<std::int32_t> lengths_;
  std::optional<Tape> tape_;
};

}  // namespace

std::unique_ptr<StreamImpl> make_state_stream(const Model& model, const StreamOptions& options) {
  return std::make_unique<StateStream>(model, options);
}

}  // namespace recurra::detail
