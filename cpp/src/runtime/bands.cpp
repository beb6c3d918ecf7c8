// Takes a job through the plan a band of rows at a time, and each band a chunk of steps at a time:
// frames in, steps, frames out. A chunk's inputs are all read before its outputs are written,
// which is why an output may be an input's buffer.
#include <algorithm>
#include <cstring>
#include <utility>

#include "runtime/job.hpp"
#include "runtime/relay.hpp"

namespace recurra::detail {
namespace {

// `count` frames that start at (row, t) in the buffers of the caller, and at `frame` in the chunk.
struct Stretch {
  Index row, t, count;
  bool across_rows;  // Otherwise along time.
  Index frame, frame_step;
};

class BandRunner {
 public:
  BandRunner(const Job& job, Chunk& chunk)
      : job_(job),
        plan_(job.plan),
        chunk_(chunk),
        work_(*chunk.work),
        state_stride_(static_cast<Index>(plan_.initial_state.size())) {}

  // Rows [first, first + rows), every step of which is valid.
  void run_dense(Index first, Index rows) {
    const auto steps = static_cast<Index>(job_.block.steps);
    const bool in_place = job_.resident_state != nullptr;
    chunk_.state = {in_place ? job_.resident_state + first * state_stride_ : work_.state,
                    state_stride_};
    chunk_.rows = rows;
    chunk_.offsets = nullptr;
    if (!in_place) load_state(first, 0, rows);
    const Index most = rows * steps <= work_.capacity ? steps : work_.capacity / rows;
    if (chunk_.threads == 1 || !run_relay(first, steps, most)) {
      for (Index t = 0; t < steps && !chunk_.should_stop(); t += most)
        run_chunk(first, t, std::min(most, steps - t), [&] { run_steps(plan_.steps, chunk_); });
    }
    if (chunk_.was_stopped()) return;
    if (!in_place) store_state(first, 0, rows);
    summarise(rows, [&](Index r) { return first + r; });
  }

  // Takes the next band from rows [next, end), skipping masked frames; returns where it stopped.
  Index run_ragged(Index next, Index end) {
    const Index rows = recruit(next, end);
    chunk_.state = {work_.state, state_stride_};
    for (Index r = 0; r < rows; ++r) load_state(work_.rows[r], r, 1);
    for (Index active = rows;;) {
      while (active > 0 && work_.remaining[active - 1] == 0) --active;
      if (active == 0) break;
      if (chunk_.should_stop()) return end;
      lay_out_chunk(active);
      for (Index r = 0; r < active; ++r) walk(r, [&](const Stretch& stretch) { load(stretch); });
      run_steps(plan_.steps, chunk_);
      for (Index r = 0; r < active; ++r) {
        work_.cursors[r] = walk(r, [&](const Stretch& stretch) { store(stretch); });
        work_.remaining[r] -= std::min(work_.remaining[r], chunk_.steps);
      }
    }
    for (Index r = 0; r < rows; ++r) store_state(work_.rows[r], r, 1);
    summarise(rows, [&](Index r) { return work_.rows[r]; });
    return next;
  }

 private:
  // Steps [t, t + steps) of the dense rows from `first`.
  template <class Run>
  void run_chunk(Index first, Index t, Index steps, Run run) {
    const Index rows = chunk_.rows;
    chunk_.steps = steps;
    const auto for_stretches = [&](auto transfer) {
      if (steps >= rows) {
        for (Index r = 0; r < rows; ++r) transfer(Stretch{first + r, t, steps, false, r, rows});
      } else {
        for (Index s = 0; s < steps; ++s) transfer(Stretch{first, t + s, rows, true, s * rows, 1});
      }
    };
    for_stretches([&](const Stretch& stretch) { load(stretch); });
    chunk_.upcoming = steps == 1 ? input_at(first, t + 1) : kernels::ConstRows{};
    if (steps > 1 || rows == 1 || !plan_.has_direct_output || job_.block.outputs[0] == nullptr) {
      run();
      return for_stretches([&](const Stretch& stretch) { store(stretch); });
    }
    // A step of a batch goes straight to the caller, so that arithmetic hides its cache misses.
    const Port& port = plan_.outputs[0];
    kernels::Rows& buffer = work_.buffers[port.place.buffer];
    const kernels::Rows own =
        std::exchange(buffer, {job_.block.outputs[0] + job_.outputs.at(first, t) * port.size,
                               job_.outputs.row * port.size});
    run();
    buffer = own;
  }

  // The caller's first input at step t, if there is such a step and it holds features.
  kernels::ConstRows input_at(Index row, Index t) const {
    if (t == static_cast<Index>(job_.block.steps) || plan_.has_ids) return {};
    const Index size = plan_.inputs[0].size;
    return {static_cast<const float*>(job_.block.inputs[0].data) + job_.inputs.at(row, t) * size,
            job_.inputs.row * size};
  }

  bool run_relay(Index first, Index steps, Index most) const {
    Relay relay(chunk_, steps, most);
    if (relay.threads() == 1) return false;
    const Index length = relay.chunk_steps();
    in_team(relay.threads(), [&](const kernels::Team& team) {
      Chunk own = chunk_.alone(team);
      own.work += team.index;
      BandRunner runner(job_, own);
      for (Index index = team.index; index * length < steps; index += team.size) {
        if (own.should_stop()) return relay.leave(index, team);
        runner.run_chunk(first, index * length, std::min(length, steps - index * length),
                         [&] { relay.run(own, index, team); });
      }
    });
    return true;
  }

  // Fills the band, longest row first, and clears the outputs of the frames that it leaves out.
  Index recruit(Index& next, Index end) {
    const bool idle_rows_matter = job_.resident_state == nullptr && !job_.skips_idle_rows;
    Index rows = 0;
    for (; rows < work_.band; ++next) {
      if (!idle_rows_matter) next = skip_idle_step(next, end);
      if (next == end) break;
      const Index steps = job_.valid_steps(next);
      if (steps < static_cast<Index>(job_.block.steps)) clear_skipped(next, steps == 0);
      if (steps == 0 && !idle_rows_matter) continue;
      Index r = rows++;
      work_.cursors[r] = 0;
      for (; r > 0 && work_.remaining[r - 1] < steps; --r) {
        work_.remaining[r] = work_.remaining[r - 1];
        work_.rows[r] = work_.rows[r - 1];
      }
      work_.remaining[r] = steps;
      work_.rows[r] = next;
    }
    return rows;
  }

  // In one step of a pool most rows may be idle, so each run of them is passed and cleared whole.
  Index skip_idle_step(Index first, Index end) const {
    if (job_.block.steps != 1 || job_.block.mask == nullptr || job_.inputs.row != 1 ||
        job_.outputs.row != 1 || plan_.has_summary_output)
      return first;
    const auto* flags = job_.block.mask + job_.inputs.at(first, 0);
    const Index count =
        std::find_if(flags, flags + (end - first), [](auto flag) { return flag != 0; }) - flags;
    for (std::size_t i = 0; count > 0 && i < plan_.outputs.size(); ++i) {
      const Index size = plan_.outputs[i].size;
      if (float* out = job_.block.outputs[i])
        std::fill_n(out + job_.outputs.at(first, 0) * size, count * size, 0.0F);
    }
    return first + count;
  }

  void clear_skipped(Index row, bool idle) const {
    const auto steps = static_cast<Index>(job_.block.steps);
    for (std::size_t i = 0; i < plan_.outputs.size(); ++i) {
      float* out = job_.block.outputs[i];
      const Index size = plan_.outputs[i].size;
      if (out == nullptr) continue;
      if (plan_.outputs[i].kind == Kind::summary) {
        if (idle) std::fill_n(out + job_.summaries.at(row, 0) * size, size, 0.0F);
        continue;
      }
      for (Index t = 0; t < steps; ++t) {
        if (!job_.is_valid(row, t)) std::fill_n(out + job_.outputs.at(row, t) * size, size, 0.0F);
      }
    }
  }

  // As many steps as fit.
  void lay_out_chunk(Index active) {
    chunk_.rows = active;
    chunk_.offsets = work_.offsets;
    work_.offsets[0] = 0;
    Index t = 0;
    for (; t < work_.remaining[0]; ++t) {
      while (work_.remaining[active - 1] <= t) --active;
      if (work_.offsets[t] + active > work_.capacity) break;
      work_.offsets[t + 1] = work_.offsets[t] + active;
    }
    chunk_.steps = t;
  }

  // Visits the chunk's frames of the band's row r; returns the time after the last.
  template <class Transfer>
  Index walk(Index r, Transfer transfer) const {
    const Index row = work_.rows[r];
    const Index steps = std::min(work_.remaining[r], chunk_.steps);
    Index t = work_.cursors[r];
    for (Index s = 0; s < steps;) {
      while (!job_.is_unmasked(row, t)) ++t;
      const Index active = chunk_.active_rows(s);
      Index count = 1;
      while (s + count < steps && job_.is_unmasked(row, t + count) &&
             chunk_.active_rows(s + count) == active)
        ++count;
      transfer(Stretch{row, t, count, false, chunk_.first_frame(s) + r, active});
      s += count;
      t += count;
    }
    return t;
  }

  void load(const Stretch& stretch) const {
    const Index first = job_.inputs.at(stretch.row, stretch.t);
    const Index step = stretch.across_rows ? job_.inputs.row : job_.inputs.step;
    const Input* input = job_.block.inputs;
    for (const Port& port : plan_.inputs) {
      kernels::Rows to = chunk_.out(port.place, stretch.frame);
      to.stride *= stretch.frame_step;
      load_frames(plan_, port, *input++, first, step, stretch.count, to);
    }
  }

  void store(const Stretch& stretch) const {
    const Index first = job_.outputs.at(stretch.row, stretch.t);
    const Index step = stretch.across_rows ? job_.outputs.row : job_.outputs.step;
    float* const* output = job_.block.outputs;
    for (const Port& port : plan_.outputs) {
      float* to = *output++;
      if (to == nullptr || port.kind == Kind::summary) continue;
      kernels::ConstRows from = chunk_.in(port.place, stretch.frame);
      from.stride *= stretch.frame_step;
      plan_.kernels.copy(from, {to + first * port.size, step * port.size}, stretch.count,
                         port.size);
    }
  }

  // From the job's rows [row, row + count) to the band's [r, r + count), and back.
  void load_state(Index row, Index r, Index count) const {
    if (state_stride_ == 0) return;
    const kernels::ConstRows whole =
        job_.resident_state != nullptr
            ? kernels::ConstRows{job_.resident_state + row * state_stride_, state_stride_}
            : kernels::ConstRows{plan_.initial_state.data(), 0};
    plan_.kernels.copy(whole, chunk_.state_at(0, r), count, state_stride_);
    if (job_.state_in == nullptr) return;
    for (const StatePart& part : plan_.state_parts) {
      plan_.kernels.copy({job_.state_in + row * plan_.state_size + part.offset, plan_.state_size},
                         chunk_.state_at(part.padded, r), count, part.size);
    }
  }

  void store_state(Index row, Index r, Index count) const {
    if (job_.resident_state != nullptr && state_stride_ != 0) {
      plan_.kernels.copy(as_input(chunk_.state_at(0, r)),
                         {job_.resident_state + row * state_stride_, state_stride_}, count,
                         state_stride_);
    }
    if (job_.state_out == nullptr) return;
    for (const StatePart& part : plan_.state_parts) {
      plan_.kernels.copy(as_input(chunk_.state_at(part.padded, r)),
                         {job_.state_out + row * plan_.state_size + part.offset, plan_.state_size},
                         count, part.size);
    }
  }

  template <class RowOf>
  void summarise(Index rows, RowOf row_of) {
    if (!plan_.has_summary_output || rows == 0) return;
    chunk_.rows = rows;
    chunk_.steps = 1;
    chunk_.offsets = nullptr;
    run_steps(plan_.summary, chunk_);
    for (std::size_t i = 0; i < plan_.outputs.size(); ++i) {
      const Port& port = plan_.outputs[i];
      float* out = job_.block.outputs[i];
      for (Index r = 0; out != nullptr && port.kind == Kind::summary && r < rows; ++r) {
        plan_.kernels.copy(chunk_.in(port.place, r),
                           {out + job_.summaries.at(row_of(r), 0) * port.size, 0}, 1, port.size);
      }
    }
  }

  const Job& job_;
  const Plan& plan_;
  Chunk& chunk_;
  Workspace& work_;
  Index state_stride_;
};

}  // namespace

void run_rows(const Job& job, Chunk& chunk, Index begin, Index end) noexcept {
  BandRunner runner(job, chunk);
  while (begin < end) {
    if (is_ragged(job.block)) {
      begin = runner.run_ragged(begin, end);
    } else {
      const Index rows = std::min(chunk.work->band, end - begin);
      runner.run_dense(begin, rows);
      begin += rows;
    }
  }
}

}  // namespace recurra::detail
