#include <iomanip>

#include "format/files.hpp"
#include "format/rcr.hpp"
#include "graph/names.hpp"
#include "graph/narrow.hpp"
#include "runtime/job.hpp"
#include "runtime/test_vector.hpp"
#include "runtime/threads.hpp"

namespace recurra {

using detail::Index;
using detail::Kind;

const char* version() noexcept { return RECURRA_VERSION; }
const char* isa() { return kernels::instruction_set().name; }

const char* describe(Status status) noexcept {
  switch (status) {
    case Status::ok:
      return "ok";
    case Status::invalid_argument:
      return "an argument is null, out of range, or does not fit the model";
    case Status::invalid_length:
      return "a length is negative or past the end of the sequence";
    case Status::invalid_id:
      return "an id is outside the embedding's table";
    case Status::invalid_model:
      return "the model is damaged or unsupported";
    case Status::io_error:
      return "a file could not be read or written";
    case Status::out_of_memory:
      return "out of memory";
    case Status::interrupted:
      return "interrupted";
    case Status::mismatch:
      return "the model does not reproduce its test vector";
  }
  return "unknown status";
}

Model::Model(Graph graph) : plan_(std::make_shared<const detail::Plan>(std::move(graph))) {}

Model Model::load(const std::string& path) {
  const detail::Source source = detail::open_file(path);
  try {
    return Model(detail::read_rcr(source));
  } catch (const Error& error) {
    if (error.status() != Status::invalid_model) throw;
    throw Error(error.status(), path + ": " + error.what());
  }
}

Model Model::from_bytes(const void* data, std::size_t size) {
  return Model(detail::read_rcr(detail::open_memory(data, size)));
}

void Model::save(const std::string& path) const {
  detail::replace_file(path,
                       [&](const detail::Sink& sink) { detail::write_rcr(plan_->graph, sink); });
}

std::vector<std::uint8_t> Model::to_bytes() const {
  std::vector<std::uint8_t> bytes;
  detail::write_rcr(plan_->graph, [&](const char* data, std::size_t size) {
    bytes.insert(bytes.end(), data, data + size);
  });
  return bytes;
}

Graph Model::graph() const { return plan_->graph; }
Precision Model::precision() const noexcept { return plan_->graph.precision; }

Model Model::with_precision(Precision wanted) const {
  if (wanted == precision()) return *this;
  if (precision() != Precision::float32) {
    throw Error(Status::invalid_argument,
                detail::text("this model is already ", detail::name_of(precision()),
                             "; start from the float32 model to get ", detail::name_of(wanted)));
  }
  Graph narrowed = graph();
  detail::narrow(narrowed, plan_->analysis, wanted);
  if (narrowed.test_vector) {
    // The vector now records the narrow model. Another instruction set's last bits can tip a
    // rounding, so it allows for a few units of the narrow type.
    TestVector& test = *narrowed.test_vector;
    test.outputs = detail::replay(Model(narrowed), test);
    test.tolerance = std::max(test.tolerance, wanted == Precision::int16 ? 2e-3 : 5e-2);
  }
  return Model(std::move(narrowed));
}

std::size_t Model::input_count() const noexcept { return plan_->inputs.size(); }
std::size_t Model::output_count() const noexcept { return plan_->outputs.size(); }
std::size_t Model::state_size() const noexcept { return plan_->state_size; }
const std::vector<StateSlice>& Model::state_layout() const noexcept { return plan_->state_layout; }

std::size_t Model::input_size(std::size_t index) const noexcept {
  return index < input_count() ? plan_->inputs[index].size : 0;
}

std::size_t Model::output_size(std::size_t index) const noexcept {
  return index < output_count() ? plan_->outputs[index].size : 0;
}

bool Model::input_is_ids(std::size_t index) const noexcept {
  return index < input_count() && plan_->inputs[index].kind == Kind::ids;
}

bool Model::output_is_summary(std::size_t index) const noexcept {
  return index < output_count() && plan_->outputs[index].kind == Kind::summary;
}

std::string Model::metadata(const std::string& key) const {
  const auto found = plan_->graph.metadata.find(key);
  if (found == plan_->graph.metadata.end()) return {};
  return std::visit([](const auto& value) { return detail::text(std::setprecision(15), value); },
                    found->second);
}

Status Model::run(const Block& block, const RunOptions& options) const noexcept {
  const auto batch = static_cast<Index>(options.batch);
  const auto steps = static_cast<Index>(block.steps);
  if (batch < 0 || options.threads < 1) return Status::invalid_argument;
  const detail::Grid grid = detail::Grid::of(block, batch);
  detail::Interrupt interrupt = {options.should_stop, options.context};
  detail::Job job = {*plan_, block, batch, grid, grid, {0, 1, 0}};
  job.state_in = options.state;
  job.state_out = options.final_state;
  if (options.should_stop != nullptr) job.interrupt = &interrupt;
  if (const Status status = check(job); status != Status::ok) return status;

  try {
    const bool worth_a_team =
        static_cast<double>(batch == 1 ? plan_->lone_row_cost : plan_->frame_cost) *
            std::max(3.0, static_cast<double>(batch) * static_cast<double>(steps)) >=
        2 * detail::kLeastCostPerThread;
    const int threads = worth_a_team ? detail::usable_threads(options.threads) : 1;
    std::vector<detail::Workspace> workspaces;
    workspaces.reserve(threads);
    for (int i = 0; i < threads; ++i)
      workspaces.emplace_back(*plan_, batch, steps, detail::Workspace::Use::run);
    execute(job, workspaces.data(), threads);
  } catch (const std::bad_alloc&) {
    return Status::out_of_memory;
  }
  return interrupt.stopped ? Status::interrupted : Status::ok;
}

Status Model::run(Input in, float* out, std::size_t steps,
                  const RunOptions& options) const noexcept {
  return run(Block{&in, 1, &out, 1, steps}, options);
}

double Model::verify() const { return detail::verify(*this); }

}  // namespace recurra
