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

// The cost of one time step.
struct Costs {
  Index total = 0;
  Index longest = 0;  // Of the parts that no two chunks can be in at once.
  double gain_from_units = 1;
};

Costs measure(const Chunk& chunk, Index steps) {
  const Plan& plan = chunk.plan;
  const auto in_bulk = [&](const kernels::Matrix& matrix) {
    return product_cost(plan, matrix, chunk.rows * steps) / steps;
  };
  Costs costs;
  const Step* last = plan.steps.data() + plan.steps.size();
  for (const Step* step = plan.steps.data(); step != last;) {
    const bool loops = std::holds_alternative<LoopStep>(*step);
    Index serial = 0;
    for (const Step* end = stage_end(step, last); step != end; ++step) {
      Index bulk = 0;
      if (const auto* product = std::get_if<ProductStep>(step)) {
        bulk = in_bulk(*product->matrix) * product->rows_per_frame;
      } else if (const auto* cell = std::get_if<CellStep>(step)) {
        bulk = in_bulk(*cell->cell.input);
        serial += recurrence_cost(plan, *cell, chunk.rows) + kStepLatency;
        // Splitting units wins outright where it spreads the weights over several caches.
        const int threads = threads_for_units(*cell, chunk, chunk.rows * steps);
        const double efficiency = outgrows_caches(plan, *cell, threads) ? 1 : 0.6;
        costs.gain_from_units = std::max(costs.gain_from_units, threads * efficiency);
      }
      if (loops) {
        serial += 3 * bulk + kStepLatency;
      } else {
        costs.total += bulk;
      }
    }
    costs.total += serial;
    costs.longest = std::max(costs.longest, serial);
  }
  return costs;
}

}  // namespace

Relay::Relay(const Chunk& chunk, Index steps, Index most)
    : steps_(chunk.plan.steps), chunk_steps_(most) {
  // Each chunk reads all the weights, so it needs enough frames; but the first and last chunk run
  // partly alone, so there should be several.
  constexpr Index kLeastFrames = 24;
  const Index least = std::clamp<Index>(most, 1, divide_up(kLeastFrames, chunk.rows));
  if (chunk.plan.has_reverse || steps < 2 * least) return;
  const Costs costs = measure(chunk, steps);
  const double whole = static_cast<double>(costs.total) * static_cast<double>(steps);
  const Index affordable = static_cast<Index>(std::min(whole / kLeastCostPerThread, 1e3));
  const Index threads = std::min({Index{std::min(chunk.threads, kMostThreads)}, steps / least,
                                  affordable, divide_up(costs.total, costs.longest + 1)});
  if (threads < 2) return;
  const Index rounds =
      std::max(divide_up(steps, most * threads), std::min<Index>(steps / (least * threads), 3));
  const Index length = divide_up(steps, rounds * threads);
  const Index steady = std::max(costs.longest, costs.total / threads);
  const Index time = steady + (costs.total - steady) / (rounds * threads);
  constexpr double kLeastGain = 1.2;
  if (static_cast<double>(costs.total) / static_cast<double>(time) <
          std::max(kLeastGain, costs.gain_from_units) ||
      length * costs.total < kLeastCostPerThread / 4)
    return;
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
