// Threads take the chunks of a sequence in turn, each through the whole plan in its own workspace.
// A stage that carries state waits until the previous chunk has passed it. So one chunk's second
// layer runs beside the next chunk's first, and threads meet once per stage instead of every step.
#pragma once

#include "runtime/chunk.hpp"

namespace recurra::detail {

class Relay {
 public:
  // For `steps` steps of the chunk's rows, at most `most` at a time.
  Relay(const Chunk& chunk, Index steps, Index most);

  // 1 unless a relay pays, and pays better than splitting each layer's units.
  int threads() const { return threads_; }
  Index chunk_steps() const { return chunk_steps_; }

  // Takes the place of run_steps for the sequence's chunk number `index`.
  void run(Chunk& chunk, Index index, const kernels::Team& team);
  // For a member that stops before that chunk, so that none waits for it.
  void leave(Index index, const kernels::Team& team);

 private:
  static constexpr int kMostThreads = 16;

  Turn turn(Index index, Index end, const kernels::Team& team) const;

  // The plan's steps that each member has passed, counted from the start of the first chunk.
  Progress passed_[kMostThreads];
  const std::vector<Step>& steps_;
  int threads_ = 1;
  Index chunk_steps_;
};

}  // namespace recurra::detail
