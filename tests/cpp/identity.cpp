// The output's bits do not depend on chunks, batches, masks, layout or threads.
#include <sched.h>

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "support.hpp"

using namespace test;

namespace {

bool is_small(const Model& model) { return model.input_size() + model.output_size() <= 12; }
bool carries_state(const Model& model) { return stream_options(model, 1).window == 0; }

std::ptrdiff_t thread_count() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

const std::ptrdiff_t kThreadsAtStart = thread_count();

}  // namespace

TEST(any_chunks_give_what_run_gives) {
  for_each_model([](const Model& model) {
    if (!carries_state(model)) return;
    const size_t steps = is_small(model) ? 230 : 11;  // The first crosses the engine's own chunks.
    for (const size_t batch : {1, 2}) {
      const Signals x = random_inputs(model, batch, steps);
      std::vector<float> state(batch * model.state_size());
      const Signals whole = run(model, x, {batch, nullptr, state.data()});
      Stream stream(model, {batch});
      for (size_t t = 0, chunk = 0; t < steps; t += chunk, chunk = 2 * chunk + 1) {
        chunk = std::min(chunk, steps - t);
        CHECK(process(stream, steps_of(x, t, chunk)) == steps_of(whole, t, chunk));
      }
      CHECK(same_bits(state_of(stream), state));
    }
  });
}

TEST(any_batch_gives_what_its_parts_give) {
  for_each_model([](const Model& model) {
    const size_t batch = is_small(model) ? 53 : 15;
    const Signals x = random_inputs(model, batch, 2);
    const Signals whole = run(model, x);
    for (size_t row = 0, rows = 1; row < batch; row += rows++) {
      rows = std::min(rows, batch - row);
      CHECK(run(model, rows_of(x, row, rows)) == rows_of(whole, row, rows));
    }
  });
}

TEST(masked_steps_and_padding_are_as_if_deleted) {
  // Row 0 keeps steps 1 and 2, row 1 none, and row 2 steps 0 to 2.
  const std::uint8_t mask[] = {0, 1, 1, 0, 1, 1, 1, 1, 1, 1, 1, 1};
  const std::int32_t lengths[] = {4, 0, 3};
  const size_t first[] = {1, 0, 0};
  const size_t count[] = {2, 0, 3};
  for_each_model([&](const Model& model) {
    const Signals x = random_inputs(model, 3, 4);
    Call call(model, x, Call::For::run);
    call.block.mask = mask;
    call.block.lengths = lengths;
    if (!model.input_is_ids()) *call.inputs[0].frame(0, 0) = *call.inputs[0].frame(2, 3) = NAN;
    std::vector<float> states(3 * model.state_size());
    CHECK(model.run(call.block, {3, nullptr, states.data()}) == Status::ok);
    for (size_t row = 0; row < 3; ++row) {
      std::vector<float> state(model.state_size());
      const Signals kept = steps_of(rows_of(x, row, 1), first[row], count[row]);
      const Signals alone = run(model, kept, {1, nullptr, state.data()});
      CHECK(std::equal(state.begin(), state.end(), states.data() + row * state.size()));
      const Signals got = rows_of(call.outputs, row, 1);
      if (model.output_is_summary()) {
        CHECK(got == alone);
        continue;
      }
      CHECK(steps_of(got, first[row], count[row]) == alone);
      for (const Signal& last : steps_of(got, 3, 1)) {
        CHECK(last.values == std::vector<float>(last.size, 0));
      }
    }
  });
}

TEST(a_window_gives_the_last_step_of_a_run_on_it) {
  for (const char* name :
       {"bidirectional_8.float32", "classifier_reverse.float32", "tagger.float32", "stack.int8"}) {
    now_testing(name);
    const Model model = load(name);
    const Signals x = random_inputs(model, 2, 6);
    Stream stream(model, {2, 1, 4});
    const Signals streamed = process(stream, x);
    for (size_t t = 0; t < 6; ++t) {
      const size_t frames = std::min<size_t>(t + 1, 4);
      const Signals y = run(model, steps_of(x, t + 1 - frames, frames));
      CHECK(steps_of(streamed, t, 1) == steps_of(y, y[0].steps - 1, 1));
    }
  }
}

TEST(time_major_and_in_place_buffers_give_the_same) {
  const Model model = random_cell("gru", 5, 5);
  Signals x = random_inputs(model, 3, 250);
  const auto transposed = [](Signals signals) {
    std::vector<float> values;
    for (size_t t = 0; t < signals[0].steps; ++t) {
      for (size_t row = 0; row < 3; ++row) {
        values.insert(values.end(), signals[0].frame(row, t), signals[0].frame(row, t + 1));
      }
    }
    return values;
  };
  const Signals expected = run(model, x);

  std::vector<float> buffer = transposed(x);
  const recurra::Input in(buffer.data());
  float* const out = buffer.data();
  recurra::Block block = {&in, 1, &out, 1, 250};
  block.time_major = true;
  CHECK(Stream(model, {3}).process(block) == Status::ok);
  CHECK(same_bits(buffer, transposed(expected)));

  CHECK(model.run(x[0].values.data(), x[0].values.data(), 250, {3}) == Status::ok);
  CHECK(x == expected);
}

TEST(threads_give_what_one_thread_gives) {
  // In turn these split a layer's units, the batch's rows, the two directions and the steps.
  const std::tuple<const char*, size_t, size_t, size_t, bool> cases[] = {
      {"lstm", 370, 1, 5, false},
      {"mgu", 450, 2, 3, false},
      {"gru", 97, 9, 6, false},
      {"gru", 97, 1, 50, true},
      {"gru", 40, 1, 400, false}};
  for (const auto& [op, hidden, batch, steps, bidirectional] : cases) {
    const Model source = random_cell(op, 90, hidden, bidirectional);
    for (const Precision precision : kPrecisions) {
      now_testing(op + std::to_string(hidden));
      const Model model = source.with_precision(precision);
      const Signals x = random_inputs(model, batch, steps);
      const Signals expected = run(model, x);
      CHECK(run(model, x, {batch, nullptr, nullptr, 3}) == expected);
      if (bidirectional) continue;
      Stream stream(model, {batch, 2});
      CHECK(process(stream, x) == expected);
    }
  }
  cpu_set_t cpus;
  CHECK(sched_getaffinity(0, sizeof cpus, &cpus) == 0);
  if (RECURRA_TEST_OPENMP && CPU_COUNT(&cpus) > 1) CHECK(thread_count() > kThreadsAtStart);
}
