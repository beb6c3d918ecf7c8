// One step of a stream, as a list of kernel calls with their arguments worked out beforehand.
// Finding those arguments takes longer than a small model's arithmetic.
#pragma once

#include "runtime/job.hpp"

namespace recurra::detail {

class Tape {
 public:
  // Whether every unmasked step of such a stream makes the same calls.
  static bool suits(const Plan& plan, const Workspace& work, Index batch, int threads);

  // Records the calls; the workspace and the state must stay where they are.
  Tape(const Plan& plan, Workspace& work, kernels::Rows state, Index batch);

  // For a block of one step, with no mask or lengths.
  Status play(const Block& block) noexcept;
  // The same in fewer instructions, which count in a step of tens of nanoseconds.
  Status play(Input in, float* out) noexcept;

 private:
  void replay() noexcept;

  Chunk chunk_;
  // The buffers of a model with one input, of features, and one output. Otherwise null.
  kernels::Rows input_ = {};
  kernels::ConstRows output_ = {};
  Index input_size_ = 0;
  Index output_size_ = 0;
  Calls calls_[2];  // By Workspace::backward.
};

}  // namespace recurra::detail
