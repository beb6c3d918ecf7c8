// Feeds a chunk to a cell's kernel: the input products of many steps at once, then the steps.
#include <algorithm>
#include <cstring>

#include "runtime/chunk.hpp"
#include "runtime/threads.hpp"

namespace recurra::detail {
namespace {

// A small cell computes input products of up to this many multiply-add instructions while it
// waits for its gates, which makes them free.
constexpr Index kFreeInstructions = 128;

// One thread's pass over a span of steps.
class SpanRunner {
 public:
  SpanRunner(const CellStep& step, const Chunk& chunk, Workspace& work, const kernels::Team& team)
      : step_(step), chunk_(chunk), work_(work), team_(team) {}

  void run(Index begin, Index end) {
    const kernels::Cell& cell = step_.cell;
    const kernels::Matrix& input = *cell.input;
    const bool alone = team_.size == 1;
    first_block_ = alone ? 0 : share_edge(cell.blocks, team_.index, team_.size);
    end_block_ = alone ? cell.blocks : share_edge(cell.blocks, team_.index + 1, team_.size);
    base_frame_ = chunk_.first_frame(begin);
    const Index frames = chunk_.first_frame(end) - base_frame_;
    projects_ = is_small(chunk_.rows) && input.rounded_bytes == 0 &&
                (frames == 1 || input.words * input.vectors <= kFreeInstructions);
    if (projects_) {
      input_ = chunk_.out(step_.x, base_frame_);
    } else {
      input_ = {work_.projected, input.vectors * chunk_.plan.kernels.lanes};
      chunk_.call(input.multiply, input,
                  kernels::Product{chunk_.in(step_.x, base_frame_), input_, frames,
                                   first_block_ * cell.gates,
                                   std::min(end_block_ * cell.gates, input.vectors), work_.backward,
                                   nullptr, rounded()});
    }

    chunk_.turn.wait();

    // The kernel takes stretches of steps that have the same rows and, with a mask, skip none.
    const Index direction = step_.reverse ? -1 : 1;
    const Index stop = step_.reverse ? begin - 1 : end;
    for (Index t = step_.reverse ? end - 1 : begin; t != stop;) {
      const Index rows = chunk_.active_rows(t);
      Index next = chunk_.offsets == nullptr && !step_.mask.exists() ? stop : t;
      while (next != stop && chunk_.active_rows(next) == rows && skipped_rows(next) == 0)
        next += direction;
      if (next == t) {
        run_masked(t, rows);
        next += direction;
      } else {
        call_kernel(t, (next - t) * direction, rows);
      }
      t = next;
    }
  }

 private:
  void* rounded() const { return (&work_)[team_.index].rounded; }

  void call_kernel(Index t, Index steps, Index rows) const {
    const Index frame = chunk_.first_frame(t);
    const Index frames_per_step = step_.reverse ? -rows : rows;
    const auto over_time = [&](kernels::Rows at) {
      return kernels::Steps{at.data, at.stride, frames_per_step * at.stride};
    };
    const kernels::CellCall call = {
        rows,
        steps,
        over_time({input_.data + (frame - base_frame_) * input_.stride, input_.stride}),
        over_time(chunk_.out(step_.h, frame)),
        over_time(step_.c.exists() ? chunk_.out(step_.c, frame) : kernels::Rows{}),
        chunk_.state_at(step_.state),
        chunk_.state_at(step_.state + step_.h_width),
        projects_,
        work_.backward != (t % 2 != 0),
        first_block_,
        end_block_,
        work_.cell_scratch,
        rounded(),
        team_,
        work_.lookahead + step_.lookahead,
        chunk_.upcoming};
    chunk_.call(kernel_for(rows, steps), step_.cell, call);
  }

  Index recurrent_bytes() const {
    return packed_bytes(*step_.cell.recurrent, chunk_.plan.kernels.lanes);
  }

  // The small kernel reads the weights once per row, which beats tiles for a few rows from L1.
  bool is_small(Index rows) const {
    if (step_.run_small == nullptr || team_.size > 1) return false;
    return rows == 1 || (rows <= 4 && recurrent_bytes() <= 32 << 10);
  }

  kernels::RunCell kernel_for(Index rows, Index steps) const {
    if (is_small(rows)) return step_.run_small;
    if (rows > 1) return step_.run;
    if (step_.run_lookahead == nullptr || (steps == 1 && !work_.follows_one_row)) return step_.run;
    // Meeting at every stair costs more than it saves once each member's weights fit its L2.
    if (team_.size > 1 && !outgrows_caches(chunk_.plan, step_, team_.size)) return step_.run;
    // A team shares each stair, in whole blocks and panels.
    const kernels::Matrix& recurrent = *step_.cell.recurrent;
    const Index gates = step_.cell.gates;
    const Index shares = recurrent.stair_vectors /
                         (gates == kernels::kPanelVectors ? gates : gates * kernels::kPanelVectors);
    return shares % team_.size == 0 || shares > 4 * Index{team_.size} ? step_.run_lookahead
                                                                      : step_.run;
  }

  bool skips(Index t, Index row) const {
    return *chunk_.in(step_.mask, chunk_.first_frame(t) + row).data == 0;
  }

  Index skipped_rows(Index t) const {
    Index count = 0;
    if (!step_.mask.exists()) return count;
    for (Index row = 0; row < chunk_.active_rows(t); ++row) count += skips(t, row) ? 1 : 0;
    return count;
  }

  // Steps all the rows, then puts the skipped ones back as they were.
  void run_masked(Index t, Index rows) const {
    const Index width = step_.h_width + step_.c_width;
    const auto copy = [](float* to, const float* from, Index floats) {
      std::memcpy(to, from, floats * sizeof(float));
    };
    for (Index row = 0; row < rows; ++row) {
      if (skips(t, row))
        copy(work_.masked_state + row * width, chunk_.state_at(step_.state, row).data, width);
    }
    if (skipped_rows(t) < rows) call_kernel(t, 1, rows);
    for (Index row = 0; row < rows; ++row) {
      if (!skips(t, row)) continue;
      const float* saved = work_.masked_state + row * width;
      const auto emit = [&](Place place, const float* held, Index floats) {
        float* to = chunk_.out(place, chunk_.first_frame(t) + row).data;
        if (step_.repeats_when_masked) {
          copy(to, held, floats);
        } else {
          std::fill_n(to, floats, 0.0F);
        }
      };
      copy(chunk_.state_at(step_.state, row).data, saved, width);
      emit(step_.h, saved, step_.h_width);
      if (step_.c.exists()) emit(step_.c, saved + step_.h_width, step_.c_width);
    }
  }

  const CellStep& step_;
  const Chunk& chunk_;
  Workspace& work_;
  const kernels::Team& team_;
  kernels::Rows input_ = {};
  Index base_frame_ = 0;
  Index first_block_ = 0;
  Index end_block_ = 0;
  bool projects_ = false;
};

}  // namespace

int threads_for_units(const CellStep& step, const Chunk& chunk, Index frames) {
  if (chunk.threads == 1 || step.mask.exists()) return 1;
  // The team meets at every step, so each step must be worth that too.
  constexpr Index kLeastStepCostPerThread = 150'000;
  const kernels::Cell& cell = step.cell;
  const Index step_cost = recurrence_cost(chunk.plan, step, chunk.rows);
  const Index cost =
      product_cost(chunk.plan, *cell.input, frames) + step_cost * divide_up(frames, chunk.rows);
  const Index paying = std::min({step_cost / kLeastStepCostPerThread, cost / kLeastCostPerThread,
                                 cell.blocks / kernels::kPanelVectors});
  const auto threads = static_cast<int>(std::clamp<Index>(paying, 1, chunk.threads));
  // From its own cache, one thread with a lookahead reads no more than each of two would.
  const bool looks_ahead = step.run_lookahead != nullptr && chunk.rows == 1 && frames > 1;
  return threads == 2 && looks_ahead && !outgrows_caches(chunk.plan, step, 1) ? 1 : threads;
}

void run_cell(const CellStep& step, const Chunk& chunk, Workspace& work, Index begin, Index end) {
  const auto run_span = [&](Index from, Index to) {
    const int threads =
        threads_for_units(step, chunk, chunk.first_frame(to) - chunk.first_frame(from));
    const auto body = [&](const kernels::Team& team) {
      SpanRunner(step, chunk, work, team).run(from, to);
    };
    if (threads == 1) {
      body(kAlone);
    } else {
      in_team(threads, body);
    }
  };
  if (chunk.first_frame(end) - chunk.first_frame(begin) <= work.span) return run_span(begin, end);

  const Index span = work.span / chunk.rows;
  for (Index done = 0; done < end - begin && !chunk.should_stop(); done += span) {
    const Index steps = std::min(span, end - begin - done);
    const Index from = step.reverse ? end - done - steps : begin + done;
    run_span(from, from + steps);
  }
}

}  // namespace recurra::detail
