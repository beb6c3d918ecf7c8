#include "runtime/workspace.hpp"

#include <algorithm>
#include <cstring>
#include <limits>

namespace recurra::detail {
namespace {

constexpr Index kKiB = 1024;
constexpr Index kFloat = sizeof(float);

// More rows spread the cost of reading the weights; fewer keep a step's data in the inner cache.
Index band_rows(const Plan& plan, Index batch, Index steps) {
  const Index tile = plan.kernels.tile_rows;
  const Index weight_bytes = plan.weights->matrix_bytes();
  Index most = weight_bytes <= 32 * kKiB    ? 24
               : weight_bytes <= 640 * kKiB ? 48
                                            : kernels::kRoundedRows;
  const Index row_bytes = checked_product(plan.frame_floats * kFloat, plan.has_reverse ? steps : 1);
  most = std::clamp<Index>(32 * kKiB * kKiB / std::max<Index>(row_bytes, 1), 1, most);
  if (batch <= most) return std::max<Index>(batch, 1);
  return std::min(most, round_up(divide_up(batch, divide_up(batch, most)), tile));
}

// Each chunk reads all the weights once, so larger models get longer chunks.
Index chunk_frames(const Plan& plan, Workspace::Use use) {
  const Index weight_bytes = plan.weights->matrix_bytes();
  const bool frugal = use == Workspace::Use::stream && weight_bytes <= 1536 * kKiB;
  const Index budget = frugal ? 48 * kKiB : std::clamp(weight_bytes / 2, 24 * kKiB, 4096 * kKiB);
  const Index frames = budget / ((plan.frame_floats + plan.projected_floats) * kFloat);
  return std::clamp<Index>(frames / 6 * 6, plan.frame_floats > kKiB * kKiB ? 1 : 6, 192);
}

}  // namespace

Workspace::Workspace(const Plan& plan, Index batch, Index steps, Use use)
    : band(band_rows(plan, batch, steps)), follows_one_row(use == Use::stream && batch == 1) {
  steps = std::max<Index>(steps, 1);
  const Index chunk = chunk_frames(plan, use);
  span = band * std::clamp<Index>(chunk / band, 1, steps);
  capacity = plan.has_reverse ? checked_product(band, steps) : span;

  // The first pass adds up the sizes, the second hands out the memory.
  float* frames = nullptr;
  Index total = 0;
  const auto carve = [&](char* base) {
    total = 0;
    const auto take = [&](auto*& pointer, Index bytes) {
      if (base != nullptr)
        pointer = reinterpret_cast<std::remove_reference_t<decltype(pointer)>>(base + total);
      total += round_up(bytes, kCacheLine);
    };
    take(buffers, static_cast<Index>(plan.buffers.size() * sizeof(kernels::Rows)));
    for (Index** per_row : {&rows, &remaining, &cursors})
      take(*per_row, band * Index{sizeof(Index)});
    take(offsets, ((plan.has_reverse ? steps : span) + 1) * Index{sizeof(Index)});
    take(state, band * static_cast<Index>(plan.initial_state.size()) * kFloat);
    take(frames, checked_product(capacity, plan.frame_floats * kFloat) + kCacheLine);
    take(projected, span * plan.projected_floats * kFloat);
    take(cell_scratch, band * plan.cell_scratch_floats * kFloat);
    take(lookahead, plan.lookahead_floats * kFloat);
    take(masked_state, band * plan.masked_state_floats * kFloat);
    // A lookahead rounds two rows.
    take(rounded, std::clamp<Index>(capacity * plan.most_rows_per_frame, 2, kernels::kRoundedRows) *
                      plan.weights->most_rounded_bytes());
  };
  carve(nullptr);
  memory_ = Memory(total, Memory::Use::scratch);
  // All bits set is a NaN, which would show if padding ever leaked into a result.
  if (use == Use::stream) std::memset(memory_.data(), 0xFF, total);
  carve(memory_.data());
  for (const Step& step : plan.steps) {
    const auto* cell = std::get_if<CellStep>(&step);
    if (cell != nullptr && cell->run_lookahead != nullptr) lookahead[cell->lookahead] = 0;
  }

  for (std::size_t i = 0; i < plan.buffers.size(); ++i) {
    const Buffer& buffer = plan.buffers[i];
    // No step writes to a constant.
    float* data = buffer.constant != nullptr ? const_cast<float*>(buffer.constant)
                                             : frames + buffer.slot * capacity;
    buffers[i] = {data, buffer.stride};
  }
}

}  // namespace recurra::detail
