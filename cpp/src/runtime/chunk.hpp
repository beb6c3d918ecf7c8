// A chunk: some steps of a band of rows, gathered into a workspace's buffers.
//
// Masked frames are never gathered, so no kernel knows of them. Rows are sorted by how many steps
// they have: those still active at a step are always the first few.
#pragma once

#include <atomic>
#include <functional>
#include <vector>

#include "runtime/float_mode.hpp"
#include "runtime/threads.hpp"
#include "runtime/workspace.hpp"

namespace recurra::detail {

// Lets a long run be stopped from the thread that called it.
struct Interrupt {
  bool (*should_stop)(void*);
  void* context;
  const FloatMode* mode = nullptr;  // The calling thread's.
  std::atomic<bool> stopped{false};

  bool poll(bool on_calling_thread) {
    if (on_calling_thread && !stopped) {
      mode->leave();
      stopped = should_stop(context);
      mode->enter();
    }
    return stopped;
  }
};

// In a relay, what must happen before a chunk touches a stage's state.
struct Turn {
  const Progress* previous = nullptr;
  Index count = 0;

  void wait() const {
    if (previous != nullptr) previous->wait_for(count);
  }
};

using Calls = std::vector<std::function<void()>>;

struct Chunk {
  const Plan& plan;
  Workspace* work;  // Followed by threads - 1 more, whose cell scratch a step may use.
  int threads;
  Interrupt* interrupt;  // May be null.
  bool on_calling_thread;
  kernels::Rows state = {};  // One padded row per row.
  Index rows = 0;
  Index steps = 0;
  // Row r of step t is frame offsets[t] + r. Null if every row has every step.
  const Index* offsets = nullptr;
  Calls* recording = nullptr;  // See tape.hpp.
  Turn turn = {};
  kernels::ConstRows upcoming = {};  // As in kernels::CellCall.

  // Whatever touches the values in the buffers goes through here, holding no reference to a local.
  template <class Call>
  void call(const Call& touch) const {
    if (recording != nullptr) {
      recording->emplace_back(touch);
    } else {
      touch();
    }
  }
  template <class... Parameters, class... Arguments>
  void call(void (*kernel)(Parameters...), const Arguments&... arguments) const {
    if (recording != nullptr) {
      recording->emplace_back([=] { kernel(arguments...); });
    } else {
      kernel(arguments...);
    }
  }

  Index first_frame(Index t) const { return offsets != nullptr ? offsets[t] : t * rows; }
  Index active_rows(Index t) const {
    return offsets != nullptr ? offsets[t + 1] - offsets[t] : rows;
  }

  kernels::Rows out(Place place, Index frame) const {
    const kernels::Rows& buffer = work->buffers[place.buffer];
    return {buffer.data + place.column + frame * buffer.stride, buffer.stride};
  }
  kernels::ConstRows in(Place place, Index frame) const {
    const kernels::Rows rows_at = out(place, frame);
    return {rows_at.data, rows_at.stride};
  }
  kernels::Rows state_at(Index offset, Index row = 0) const {
    return {state.data + row * state.stride + offset, state.stride};
  }

  bool should_stop() const { return interrupt != nullptr && interrupt->poll(on_calling_thread); }
  bool was_stopped() const { return interrupt != nullptr && interrupt->stopped; }

  // For a member of a team that works on its own.
  Chunk alone(const kernels::Team& team) const {
    Chunk own = *this;
    own.threads = 1;
    own.on_calling_thread = team.index == 0;
    return own;
  }
};

inline kernels::ConstRows as_input(kernels::Rows rows) { return {rows.data, rows.stride}; }

// Runs a plan's steps on the whole chunk.
void run_steps(const std::vector<Step>& steps, const Chunk& chunk);
// The same for some of them. Workspace::backward is left for the caller to flip.
void run_stage(const Step* first, const Step* last, const Chunk& chunk);

// Runs steps [begin, end) of a cell, with the cell scratch of `work`.
void run_cell(const CellStep& step, const Chunk& chunk, Workspace& work, Index begin, Index end);

// How many threads pay for the outputs of one product, and for the units of one cell.
int threads_for_product(const kernels::Matrix& matrix, const Chunk& chunk, Index rows);
int threads_for_units(const CellStep& step, const Chunk& chunk, Index frames);

// A member's share of `count` things, in whole panels.
inline Index share_edge(Index count, int member, int members) {
  const Index edge =
      divide_up(count, kernels::kPanelVectors) * member / members * kernels::kPanelVectors;
  return edge < count ? edge : count;
}

// About how long a product takes, in multiply-adds. Reading a matrix from the outer caches takes
// as long as multiplying it by several rows.
inline Index product_cost(const Plan& plan, const kernels::Matrix& matrix, Index rows) {
  return matrix.words * matrix.vectors * plan.kernels.lanes * (rows < 3 ? 3 : rows);
}

// The same for the products of one time step of a cell that depend on its state.
inline Index recurrence_cost(const Plan& plan, const CellStep& step, Index rows) {
  const kernels::Cell& cell = step.cell;
  return product_cost(plan, *cell.recurrent, rows) +
         (cell.second != nullptr ? product_cost(plan, *cell.second, rows) : 0);
}

// Whether a thread's share of a cell's recurrent weights may be too large for its L2 cache.
inline bool outgrows_caches(const Plan& plan, const CellStep& step, int threads) {
  return packed_bytes(*step.cell.recurrent, plan.kernels.lanes) / threads > own_cache_bytes() / 2;
}

// What a time step takes however small its products are.
constexpr Index kStepLatency = 4000;

// Starting and joining a team takes about as long as a fifth of this.
constexpr Index kLeastCostPerThread = 600'000;

}  // namespace recurra::detail
