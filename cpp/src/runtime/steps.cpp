// Executes the plan's steps: each finds its rows in the chunk and calls a kernel.
#include <algorithm>

#include "runtime/chunk.hpp"
#include "runtime/threads.hpp"

namespace recurra::detail {
namespace {

// Runs steps on the time steps [begin, end) of a chunk.
class StepRunner {
 public:
  StepRunner(const Chunk& chunk, Index begin, Index end)
      : chunk_(chunk),
        kernels_(chunk.plan.kernels),
        begin_(begin),
        end_(end),
        frame_(chunk.first_frame(begin)),
        frames_(chunk.first_frame(end) - frame_) {}

  // NOLINTNEXTLINE(misc-no-recursion): loops do not nest.
  void run(const Step* step, const Step* last) const {
    for (; step != last; ++step) {
      if (const auto* cell = std::get_if<CellStep>(step)) {
        if (cell->pairs_with_next && run_together(*cell, *std::get_if<CellStep>(step + 1))) {
          ++step;
        } else {
          run_cell(*cell, chunk_, *chunk_.work, begin_, end_);
        }
      } else if (const auto* loop = std::get_if<LoopStep>(step)) {
        for (Index t = begin_; t < end_ && (t % 256 != 255 || !chunk_.should_stop()); ++t) {
          StepRunner(chunk_, t, t + 1).run(step + 1, step + 1 + loop->count);
          chunk_.work->backward = !chunk_.work->backward;
        }
        if ((end_ - begin_) % 2 != 0) chunk_.work->backward = !chunk_.work->backward;
        step += loop->count;
      } else {
        std::visit(*this, *step);
      }
    }
  }

  void operator()(const ProductStep& step) const {
    const kernels::Matrix& matrix = *step.matrix;
    const bool linear = step.activation.function == kernels::Function::linear;
    kernels::Product product = {in(step.x),
                                out(step.y),
                                frames_ * step.rows_per_frame,
                                0,
                                matrix.vectors,
                                chunk_.work->backward,
                                linear ? nullptr : &step.activation,
                                chunk_.work->rounded};
    if (step.rows_per_frame > 1) {
      product.x.stride = matrix.inputs;
      product.y.stride = matrix.vectors * kernels_.lanes;
    }
    const int threads = threads_for_product(matrix, chunk_, product.rows);
    if (threads == 1) return chunk_.call(matrix.multiply, matrix, product);
    in_team(threads, [&](const kernels::Team& team) {
      kernels::Product share = product;
      share.first_vector = share_edge(matrix.vectors, team.index, team.size);
      share.end_vector = share_edge(matrix.vectors, team.index + 1, team.size);
      share.scratch = chunk_.work[team.index].rounded;
      matrix.multiply(matrix, share);
    });
  }

  void operator()(const UnaryStep& step) const {
    chunk_.call(kernels_.unary, step.activation, in(step.x), out(step.y), frames_, step.size);
  }

  void operator()(const BinaryStep& step) const {
    chunk_.call(kernels_.binary, step.binary, in(step.left), in(step.right), out(step.y), frames_);
  }

  void operator()(const GroupedStep& step) const {
    chunk_.call(kernels_.grouped, step.grouped, in(step.x), out(step.y), frames_);
  }

  void operator()(const CopyStep& step) const {
    chunk_.call(kernels_.copy, in(step.x), out(step.y), frames_, step.size);
  }

  void operator()(const GatherStep& step) const {
    chunk_.call(kernels_.gather, step.indices.data(), in(step.x), out(step.y), frames_,
                static_cast<Index>(step.indices.size()));
    if (step.zeros.empty()) return;
    chunk_.call([&step, y = out(step.y), rows = frames_] {
      for (Index row = 0; row < rows; ++row) {
        for (const std::int32_t position : step.zeros) y.data[row * y.stride + position] = 0;
      }
    });
  }

  void operator()(const EmbeddingStep& step) const {
    chunk_.call([&step, copy = kernels_.copy, ids = in(step.ids), y = out(step.y), rows = frames_] {
      for (Index row = 0; row < rows; ++row) {
        const auto id = static_cast<Index>(ids.data[row * ids.stride]);
        copy({step.table + id * step.size, 0}, {y.data + row * y.stride, 0}, 1, step.size);
      }
    });
  }

  void operator()(const MaskStep& step) const {
    chunk_.call(kernels_.differs, step.value, in(step.x), out(step.y), frames_, step.size);
  }

  void operator()(const RecallStep& step) const {
    for (Index t = begin_; t < end_;) {
      // Without ragged rows, all steps after the first are one shifted copy.
      const Index next = t > 0 && chunk_.offsets == nullptr ? end_ : t + 1;
      const kernels::ConstRows from = t == 0 ? as_input(chunk_.state_at(step.state))
                                             : chunk_.in(step.x, chunk_.first_frame(t - 1));
      const Index frame = chunk_.first_frame(t);
      chunk_.call(kernels_.copy, from, chunk_.out(step.y, frame), chunk_.first_frame(next) - frame,
                  step.size);
      t = next;
    }
  }

  void operator()(const KeepStep& step) const {
    if (step.only_first) {
      for (Index row = 0; row < chunk_.rows; ++row) {
        chunk_.call([copy = kernels_.copy, x = chunk_.in(step.x, row),
                     kept = chunk_.state_at(step.state, row), size = step.size] {
          if (kept.data[size] == 0) copy(x, kept, 1, size);
          kept.data[size] = 1;
        });
      }
      return;
    }
    // Going back in time, the rows that appear at a step are those that end there.
    Index done = 0;
    for (Index t = end_ - 1; done < chunk_.rows; --t) {
      const Index rows = chunk_.active_rows(t);
      chunk_.call(kernels_.copy, chunk_.in(step.x, chunk_.first_frame(t) + done),
                  chunk_.state_at(step.state, done), rows - done, step.size);
      done = rows;
    }
  }

  // run() takes these two itself, since they involve the steps that follow.
  void operator()(const CellStep&) const {}
  void operator()(const LoopStep&) const {}

 private:
  kernels::ConstRows in(Place place) const { return chunk_.in(place, frame_); }
  kernels::Rows out(Place place) const { return chunk_.out(place, frame_); }

  // Gives each of two independent cells, such as two directions, a thread, if that pays best.
  bool run_together(const CellStep& first, const CellStep& second) const {
    if (chunk_.threads == 1 || threads_for_units(first, chunk_, frames_) > 2) return false;
    const auto cost = [&](const CellStep& step) {
      return product_cost(chunk_.plan, *step.cell.input, frames_) +
             (recurrence_cost(chunk_.plan, step, chunk_.rows) + kStepLatency) * (end_ - begin_);
    };
    if (std::min(cost(first), cost(second)) < kLeastCostPerThread) return false;
    in_team(2, [&](const kernels::Team& team) {
      const Chunk own = chunk_.alone(team);
      for (int which = team.index; which < 2; which += team.size) {
        run_cell(which == 0 ? first : second, own, chunk_.work[team.index], begin_, end_);
      }
    });
    return true;
  }

  const Chunk& chunk_;
  const kernels::FloatKernels& kernels_;
  Index begin_, end_;
  Index frame_, frames_;
};

}  // namespace

int threads_for_product(const kernels::Matrix& matrix, const Chunk& chunk, Index rows) {
  if (chunk.threads == 1) return 1;
  const Index paying = std::min(matrix.vectors / kernels::kPanelVectors,
                                product_cost(chunk.plan, matrix, rows) / kLeastCostPerThread);
  return static_cast<int>(std::clamp<Index>(paying, 1, chunk.threads));
}

void run_stage(const Step* first, const Step* last, const Chunk& chunk) {
  StepRunner(chunk, 0, chunk.steps).run(first, last);
}

void run_steps(const std::vector<Step>& steps, const Chunk& chunk) {
  run_stage(steps.data(), steps.data() + steps.size(), chunk);
  chunk.work->backward = !chunk.work->backward;
}

}  // namespace recurra::detail
