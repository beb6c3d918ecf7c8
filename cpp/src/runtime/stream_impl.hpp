// What stands behind a Stream: one of two ways of carrying the past from call to call.
#pragma once

#include <memory>
#include <vector>

#include "runtime/job.hpp"

namespace recurra::detail {

class StreamImpl {
 public:
  virtual ~StreamImpl() = default;

  virtual Status process(const Block& block) noexcept = 0;
  virtual Status step(Input in, float* out) noexcept { return process({&in, 1, &out, 1, 1}); }
  virtual void reset(Index row) noexcept = 0;
  virtual void get_state(float* state, Index row) const noexcept = 0;
  virtual bool accepts(const float*) const noexcept { return true; }
  virtual void set_state(const float* state, Index row) noexcept = 0;

  const Model model;
  const Plan& plan;
  const Index batch;
  Index state_size = 0;

 protected:
  // Jobs have up to `steps` steps.
  StreamImpl(const Model& source, const StreamOptions& options, Index steps);

  Job job_for(const Block& block) const {
    const Grid grid = Grid::of(block, batch);
    return {plan, block, batch, grid, grid, grid};
  }
  void run(const Job& job) { execute(job, workspaces_.data(), threads_); }

  int threads_;
  std::vector<Workspace> workspaces_;
};

// Keeps the model's state.
std::unique_ptr<StreamImpl> make_state_stream(const Model& model, const StreamOptions& options);
// Keeps the last options.window frames, and runs the model over them at each step.
std::unique_ptr<StreamImpl> make_window_stream(const Model& model, const StreamOptions& options);

}  // namespace recurra::detail
