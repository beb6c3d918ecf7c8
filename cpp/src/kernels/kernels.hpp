// What the kernels offer: plain structs, and one table of function pointers per instruction set.
//
// Kernels know nothing of graphs, never allocate, and work on whole vectors: they may read up to
// one vector past a row's size, and write up to its size rounded up to whole vectors. What lies
// in that padding never reaches a real feature.
//
// This header is compiled for every instruction set, so it must define no function.
#pragma once

#include <cstddef>
#include <cstdint>

namespace recurra::kernels {

using Index = std::ptrdiff_t;

// Row r starts at data + r * stride.
struct Rows {
  float* data;
  Index stride;
};

struct ConstRows {
  const float* data;
  Index stride;
};

enum class Function {
  linear,
  affine,
  relu,
  clip,
  hard_sigmoid,
  sigmoid,
  tanh,
  scaled_tanh,
  leaky_relu,
  thresholded_relu,
  elu,
  selu,
  softsign,
  softplus,
  gelu,
  gelu_tanh,
  silu,
  hard_swish,
  mish,
  erf,
  exp,
  log,
  sqrt,
  power,
  abs,
  neg,
  sin,
  cos,
};

struct Activation {
  Function function;
  float alpha;
  float beta;
};

enum class Operator { add, sub, mul, div, min, max };

struct Binary {
  Operator op;
  Index size;
  bool left_is_scalar;
  bool right_is_scalar;
};

enum class GroupFunction { sum, mean, max, min, softmax, log_softmax, layer_norm, l2_norm };

// A function of each of `groups` consecutive parts of a row. With several groups, a result as
// long as its input needs one spare vector at the end of each row.
struct Grouped {
  GroupFunction function;
  Index groups;
  Index length;
  float eps;
  const float* weight;  // layer_norm only, like bias.
  const float* bias;
};

// Outputs per panel, in vectors.
constexpr int kPanelVectors = 4;
// Integer products round this many rows of their input at a time.
constexpr Index kRoundedRows = 96;

struct Matrix;

enum class Sum {
  whole,      // From zero, and finished with the bias.
  partial,    // From zero.
  continued,  // From y. In float32, for one row only.
};

// y = words [begin, split) in order, plus words [split, end) in order.
struct Terms {
  Sum sum;
  Index begin, split, end;  // Only a whole sum may split before its end.
  Index rounded = end;      // Integer only: the scratch still holds the words from here on.
};

// y = activation(W x + bias) for each row, over the output vectors [first_vector, end_vector).
struct Product {
  ConstRows x;
  Rows y;
  Index rows;
  Index first_vector;  // A multiple of kPanelVectors.
  Index end_vector;    // The same, or the matrix's last.
  // Reads the panels last to first. Alternating finds the end of the previous pass still cached.
  bool backward;
  const Activation* activation;  // Or null.
  void* scratch;                 // For min(rows, kRoundedRows) rows of Matrix::rounded_bytes.
  const Terms* terms = nullptr;  // To sum only a part of one stair (see Matrix).
};

using Multiply = void (*)(const Matrix&, const Product&);

// Weights in panels of kPanelVectors output vectors; the last panel may be narrower. A panel is
// [words][vectors][lanes] of 4-byte words, each word holding the weights of consecutive inputs
// for one output: one float, two int16 or four int8.
struct Matrix {
  Multiply multiply;
  const void* panels;
  const float* bias;
  const float* scales;  // Integer only: the value of one unit, per output.
  Index inputs;
  Index words;
  Index vectors;
  Index rounded_bytes;  // Integer only: scratch per row.
  // The order of summation, which is the same for every call: words [0, split) in order, plus
  // words [split, words) in order, plus the bias. Most matrices have split == words. One too
  // narrow to fill the multiply-add pipeline splits at words / 2, rounded up.
  Index split;
  // If not 0, the matrix is a staircase (see lookahead.hpp): outputs come in stairs of this many
  // vectors, each starting a panel, and stair s splits at (s + 1) * split. An integer product
  // gives each segment of `split` words a scale of its own, and adds the segments up as floats.
  Index stair_vectors;
  Index model_bytes;  // Of all the matrices that compete with this one for the caches.
};

constexpr Index kMostSegments = 4;
// Words before a rounded row: two for each segment, in a whole cache line.
constexpr Index kRoundedHeader = 16;
static_assert(2 * kMostSegments <= kRoundedHeader);

// Matrices up to this many vectors wide may be split.
constexpr int kSplitVectors = 6;

enum class CellKind { rnn, gru_reset_after, gru_reset_before, mgu, lstm };

// Gates that share a vector each keep at least this many lanes.
constexpr Index kLeastSharedLanes = 4;

// Outputs of `input` and `recurrent` are ordered [block of units][gate][lane]. If the last block
// fills no more than a half or a quarter of its lanes, two or four of its gates share each vector.
struct Cell {
  CellKind kind;
  Index gates;
  Index blocks;             // Hidden units, in vectors.
  Index sharing;            // Gates per vector in the last block: 1, 2 or 4.
  const Matrix* input;      // Every gate.
  const Matrix* recurrent;  // Every gate, or all but the candidate where the reset comes first.
  const Matrix* second;     // That candidate, or an LSTM's projection, or null.
  const float* peepholes;   // [block][i, f, o][lane], or null.
  Activation gate;
  Activation candidate;
  Activation output;
  float clip;
  bool coupled;
  bool update_takes_candidate;
  bool standard;  // Sigmoid gates and tanh, with no clip, peepholes or coupling.
};

// The threads that share one call. `wait` is a barrier, and null when size is 1.
struct Team {
  int index;
  int size;
  void (*wait)(void* barrier);
  void* barrier;
};

// Rows over time: step t starts at data + t * step, which is negative in reverse.
struct Steps {
  float* data;
  Index stride;
  Index step;
};

struct CellCall {
  Index rows;
  Index steps;
  Steps input;  // W x + b; or x itself, if `projects`.
  Steps h_out;
  Steps c_out;  // data may be null.
  Rows h;       // The state, read and then updated.
  Rows c;
  bool projects;  // For small cells only.
  bool backward;  // As in Product, for the first step.
  // The rest is unused by small cells.
  Index first_block;  // This thread's units: multiples of kPanelVectors, or the end.
  Index end_block;
  float* shared;  // rows * kCellScratchVectors * blocks vectors, shared by the team.
  void* scratch;  // As in Product.
  Team team;
  float* lookahead;  // See kLookaheadVectors.
  // What will be read after this call, or null. The gates leave time to fetch a vector per block.
  ConstRows upcoming;
};

constexpr Index kCellScratchVectors = 5;

// A lookahead kernel keeps, from call to call, one vector that starts out as zeros, then this many
// per block of units. It checks for itself whether they still belong to the state.
constexpr Index kLookaheadVectors = 3 * 4 + 2;

using RunCell = void (*)(const Cell&, const CellCall&);

struct FloatKernels {
  int lanes;
  int tile_rows;  // Products run best on multiples of this many rows.
  Multiply multiply;
  RunCell (*cell)(const Cell&);
  // A kernel that keeps one row's step in registers, or null if the cell does not suit one.
  // Its bits are those of the general kernel.
  RunCell (*small_cell)(const Cell&);
  // The same for just one row of a cell whose recurrent matrix is a staircase.
  RunCell (*lookahead_cell)(const Cell&);
  void (*unary)(const Activation&, ConstRows x, Rows y, Index rows, Index size);
  void (*binary)(const Binary&, ConstRows left, ConstRows right, Rows y, Index rows);
  void (*grouped)(const Grouped&, ConstRows x, Rows y, Index rows);
  // These three touch exactly the floats that they name.
  void (*copy)(ConstRows x, Rows y, Index rows, Index size);
  void (*gather)(const std::int32_t* indices, ConstRows x, Rows y, Index rows, Index size);
  // y[0] = 0 if every feature equals `value`, else 1.
  void (*differs)(float value, ConstRows x, Rows y, Index rows, Index size);
};

struct IntegerKernels {
  Multiply multiply_int16;
  Multiply multiply_int8;
  std::uint8_t int8_offset;  // Added to each int8 weight in the panels: 0 or 128.
  Index int8_input_bytes;    // The scratch that each rounded input takes.
};

}  // namespace recurra::kernels
