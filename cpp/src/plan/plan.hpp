// Everything that is worked out once per model: packed weights, schedule and buffer layout.
#pragma once

#include <memory>
#include <vector>

#include "graph/validate.hpp"
#include "plan/packing.hpp"
#include "plan/steps.hpp"
#include "recurra/recurra.hpp"

namespace recurra::detail {

// Frame f starts at float slot * capacity + f * stride of a scratch that holds `capacity` frames.
struct Buffer {
  Index stride;
  Index slot;
  const float* constant;  // If set, this is every frame, and stride is 0.
};

struct Port {
  Place place;
  Index size;
  Kind kind;
  Index id_count;  // For ids: the rows of the smallest embedding that reads them.
};

// Floats [offset, offset + size) of the state that callers see lie at `padded` in a row's own.
struct StatePart {
  Index offset, padded, size;
};

struct Plan {
  explicit Plan(Graph graph);  // Throws Error.

  Graph graph;
  Analysis analysis;
  const kernels::FloatKernels& kernels;
  std::shared_ptr<PackedWeights> weights;

  std::vector<Buffer> buffers;
  Index frame_floats = 0;  // Of all slots together.
  std::vector<Port> inputs, outputs;
  std::vector<Step> steps;    // For each chunk.
  std::vector<Step> summary;  // Once at the end, on one frame per row.

  std::vector<float> initial_state;  // One row, padded.
  std::vector<StatePart> state_parts;
  std::vector<StateSlice> state_layout;
  Index state_size = 0;
  // What `first` remembers. Only a stream with an endless window shows this, after the state.
  std::vector<StatePart> first_parts;

  // The most that any cell needs, in floats per row.
  Index projected_floats = 0;
  Index cell_scratch_floats = 0;
  Index masked_state_floats = 0;

  Index lookahead_floats = 0;     // Of all cells together.
  Index most_rows_per_frame = 1;  // Of any product.
  Index frame_cost = 0;           // Roughly the time of one frame, in multiply-adds.
  Index lone_row_cost = 0;        // The part of that which threads can share with only one row.
  bool has_reverse = false;
  bool has_direct_output = false;  // Its last step can write straight to a caller's buffer.
  bool has_ids = false;
  bool has_summary_output = false;
};

}  // namespace recurra::detail
