#include "graph/limits.hpp"
#include "graph/names.hpp"
#include "runtime/stream_impl.hpp"
#include "runtime/threads.hpp"

namespace recurra {

using detail::Index;

namespace detail {

StreamImpl::StreamImpl(const Model& source, const StreamOptions& options, Index steps)
    : model(source),
      plan(model.plan()),
      batch(static_cast<Index>(options.batch)),
      threads_(usable_threads(options.threads)) {
  workspaces_.reserve(threads_);
  for (int i = 0; i < threads_; ++i)
    workspaces_.emplace_back(plan, batch, steps, Workspace::Use::stream);
}

}  // namespace detail

Stream::Stream(const Model& model, const StreamOptions& options) {
  const auto refuse = [](const auto&... parts) {
    throw Error(Status::invalid_argument, detail::text(parts...));
  };
  const bool finite_window = options.window != 0 && options.window != StreamOptions::window_all;
  if (options.threads < 1) refuse("threads must be at least 1, got ", options.threads);
  if (options.batch > detail::kMaxSize || (finite_window && options.window > detail::kMaxSize)) {
    refuse("a stream's batch and window are limited to ", detail::kMaxSize);
  }
  if (model.plan().has_reverse && !finite_window) {
    refuse("a model with a reverse cell needs whole sequences: use run, or stream with window=N");
  }
  if (model.plan().has_summary_output && options.window == 0) {
    refuse(
        "a many-to-one model needs a window to stream: window=N, the length that it was trained "
        "on, or window=\"all\" to carry its state on forever");
  }
  impl_ = finite_window ? detail::make_window_stream(model, options)
                        : detail::make_state_stream(model, options);
}

Stream::Stream(Stream&& other) noexcept = default;
Stream::~Stream() = default;

Stream& Stream::operator=(Stream&& other) noexcept {
  impl_.swap(other.impl_);
  return *this;
}

Status Stream::process(const Block& block) noexcept {
  return impl_ ? impl_->process(block) : Status::invalid_argument;
}

Status Stream::process(Input in, float* out, std::size_t steps) noexcept {
  if (steps == 1 && impl_) return impl_->step(in, out);
  return process(Block{&in, 1, &out, 1, steps});
}

void Stream::reset() noexcept {
  for (std::size_t row = 0; row < batch(); ++row) reset(row);
}

Status Stream::reset(std::size_t row) noexcept {
  if (row >= batch()) return Status::invalid_argument;
  impl_->reset(static_cast<Index>(row));
  return Status::ok;
}

Status Stream::get_state(float* state) const noexcept {
  if (batch() * state_size() == 0) return Status::ok;
  if (state == nullptr) return Status::invalid_argument;
  for (Index row = 0; row < impl_->batch; ++row)
    impl_->get_state(state + row * impl_->state_size, row);
  return Status::ok;
}

Status Stream::set_state(const float* state) noexcept {
  if (batch() * state_size() == 0) return Status::ok;
  if (state == nullptr) return Status::invalid_argument;
  for (Index row = 0; row < impl_->batch; ++row) {
    if (!impl_->accepts(state + row * impl_->state_size)) return Status::invalid_argument;
  }
  for (Index row = 0; row < impl_->batch; ++row)
    impl_->set_state(state + row * impl_->state_size, row);
  return Status::ok;
}

Status Stream::get_state(float* state, std::size_t row) const noexcept {
  if (row >= batch() || (state == nullptr && state_size() != 0)) return Status::invalid_argument;
  impl_->get_state(state, static_cast<Index>(row));
  return Status::ok;
}

Status Stream::set_state(const float* state, std::size_t row) noexcept {
  if (row >= batch() || (state == nullptr && state_size() != 0) || !impl_->accepts(state)) {
    return Status::invalid_argument;
  }
  impl_->set_state(state, static_cast<Index>(row));
  return Status::ok;
}

std::size_t Stream::state_size() const noexcept { return impl_ ? impl_->state_size : 0; }
std::size_t Stream::batch() const noexcept { return impl_ ? impl_->batch : 0; }
const Model& Stream::model() const noexcept { return impl_->model; }

}  // namespace recurra
