#include "runtime/relay.hpp"

#include <algorithm>
#include <limits>

namespace recurra::detail {
namespace {

bool carries_state(const Step& step) {
  return std::holds_alternative<CellStep>(step) || std::holds_alternative<LoopStep>(step) ||
         std::holds_alternative<RecallStep>(step) || std::holds_alternative<KeepStep>(step);
}

// A stage is a step or a loop, and the KeepSteps after it, which save what it recalls.
const Step* stage_end(const Step* step, const Step* last) {
  if (!carries_state(*step)) return step + 1;
  const auto* loop = std::get_if<LoopStep>(step);
  return std::find_if(step + 1 + (loop != nullptr ? loop->count : 0), last,
                      [](const Step& next) { return !std::holds_alternative<KeepStep>(next); });
}

// The cost of one time step, in chunks of `steps`.
struct Costs {
  Index total = 0;
  Index longest = 0;  // Of the parts that no two chunks can be in at once.
  Index split = 0;    // The total if, instead, each layer's units are split between threads.
};

Costs measure(const Chunk& chunk, Index steps) {
  const Plan& plan = chunk.plan;
  Costs costs;
  const Step* last = plan.steps.data() + plan.steps.size();
  for (const Step* step = plan.steps.data(); step != last;) {
    const bool loops = std::holds_alternative<LoopStep>(*step);
    const Index together = loops ? 1 : steps;
    const Index frames = chunk.rows * together;
    Index serial = 0;
    for (const Step* end = stage_end(step, last); step != end; ++step) {
      Index cost = loops ? kStepLatency : 0;
      Index recurrence = 0;
      Index threads = 1;
      if (const auto* product = std::get_if<ProductStep>(step)) {
        const Index rows = frames * product->rows_per_frame;
        cost += product_cost(plan, *product->matrix, rows) / together;
        threads = threads_for_product(*product->matrix, chunk, rows);
      } else if (const auto* cell = std::get_if<CellStep>(step)) {
        recurrence = recurrence_cost(plan, *cell, chunk.rows) + kStepLatency;
        cost += product_cost(plan, *cell->cell.input, frames) / together + recurrence;
        threads = threads_for_units(*cell, chunk, frames);
        // Meeting at every step wastes much of a team, unless it gains from having more cache.
        if (!outgrows_caches(plan, *cell, static_cast<int>(threads)))
          threads = divide_up(threads, 2);
      }
      costs.total += cost;
      costs.split += cost / threads;
      serial += loops ? cost : recurrence;
    }
    costs.longest = std::max(costs.longest, serial);
  }
  return costs;
}

}  // namespace

Relay::Relay(const Chunk& chunk, Index steps, Index most)
    : steps_(chunk.plan.steps), chunk_steps_(most) {
  // Each chunk reads all the weights, so it needs enough frames; but the first and last chunk run
  // partly alone, so each thread should get a few.
  constexpr Index kLeastFrames = 24;
  constexpr Index kEnoughRounds = 3;
  const Index least = std::clamp<Index>(most, 1, divide_up(kLeastFrames, chunk.rows));
  if (chunk.plan.has_reverse || steps < 2 * least) return;
  const Costs costs = measure(chunk, most);
  if (costs.total == 0) return;
  const Index steps_per_thread = std::max(least, divide_up(kLeastCostPerThread, costs.total));
  const Index threads =
      std::min({Index{std::min(chunk.threads, kMostThreads)}, steps / steps_per_thread,
                divide_up(costs.total, costs.longest + 1)});
  if (threads < 2) return;
  const Index chunks = threads * std::max(divide_up(steps, most * threads),
                                          std::min(steps / (least * threads), kEnoughRounds));
  const Index length = divide_up(steps, chunks);
  const Index steady = std::max(costs.longest, costs.total / threads);
  const Index relayed = steady + (costs.total - steady) / chunks;
  // The gain must be clear, and each chunk worth its handovers.
  if (relayed * 6 > costs.split * 5 || length * costs.total < kLeastCostPerThread / 4) return;
  threads_ = static_cast<int>(threads);
  chunk_steps_ = length;
}

Turn Relay::turn(Index index, Index end, const kernels::Team& team) const {
  return {&passed_[(team.index + team.size - 1) % team.size],
          (index - 1) * static_cast<Index>(steps_.size()) + end};
}

void Relay::run(Chunk& chunk, Index index, const kernels::Team& team) {
  const Step* first = steps_.data();
  const Step* last = first + steps_.size();
  for (const Step* step = first; step != last;) {
    const Step* end = stage_end(step, last);
    chunk.turn = turn(index, end - first, team);
    // A cell waits by itself, once it has multiplied its inputs.
    if (carries_state(*step) && !std::holds_alternative<CellStep>(*step)) chunk.turn.wait();
    run_stage(step, end, chunk);
    if (carries_state(*step)) passed_[team.index].reach(index * (last - first) + (end - first));
    step = end;
  }
  passed_[team.index].reach((index + 1) * (last - first));
  chunk.work->backward = !chunk.work->backward;
}

void Relay::leave(Index index, const kernels::Team& team) {
  turn(index, static_cast<Index>(steps_.size()), team).wait();
  passed_[team.index].reach(std::numeric_limits<Index>::max());
}

}  // namespace recurra::detail
