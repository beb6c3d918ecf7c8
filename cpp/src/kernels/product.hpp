// Covers a product with tiles. One driver serves every precision and every number of rows.
#pragma once

#include <utility>

#include "kernels/tile.hpp"

namespace recurra::kernels::RECURRA_TARGET {

// Rows of input words, and where their outputs go.
template <class Dot>
struct Operands {
  const typename Dot::Word* x;
  Index x_stride;
  Rows y;
  Terms terms;
  Index segment = 0;  // Integer only: the one that holds terms.begin.
};

// Tiles fetch `step` bytes of weights for each word that they add. A panel's only tile fetches a
// little ahead of itself. Several fetch the next panel between them, into L2: otherwise the first
// would wait for memory, and memory for the others.
struct Prefetch {
  static constexpr Index kWordBytes = kPanelVectors * sizeof(Vec);
  static constexpr Index kAhead = 3072;

  RECURRA_INLINE void advance() {
    if (step == 0) return;
    if (step == kWordBytes) {
      RECURRA_UNROLL
      for (Index line = 0; line < kWordBytes; line += 64) __builtin_prefetch(address + line);
    } else {
      RECURRA_UNROLL
      for (Index line = 0; line < kWordBytes / 2; line += 64)
        __builtin_prefetch(address + line, 0, 2);
    }
    address += step;
  }

  const char* address;
  Index step;
};

template <class Dot>
constexpr int tile_rows(int vectors) {
  return smaller(8, Dot::kSums / vectors);  // More rows would run out of address registers.
}

// An integer tile's terms are one segment, but with up to this many rows a partial or continued sum
// may span several: a call for each would cost too much.
constexpr int kSegmentedRows = 2;

// `count` tiles, one below the other. A tile of one row, or wider than a panel, comes alone.
template <class Dot, int R, int V>
RECURRA_INLINE void multiply_tiles(const Matrix& shared_matrix, Index first_vector,
                                   const Operands<Dot>& operands, Index first_row, Index count,
                                   Prefetch next) {
  const Matrix matrix = shared_matrix;  // Stores to y cannot alias a local copy.
  const Terms terms = operands.terms;
  const Index x_stride = operands.x_stride;
  const Index y_stride = operands.y.stride;
  const typename Dot::Word* x = operands.x + first_row * x_stride;
  float* y = operands.y.data + first_row * y_stride + first_vector * kLanes;
  const float* bias = matrix.bias + first_vector * kLanes;
  const auto output = [&](int r, int v) { return y + r * y_stride + v * kLanes; };

  if constexpr (R == 1 || V > kPanelVectors) count = 1;  // Spares the loop's preparations.
  for (Index i = 0; i < count; ++i, x += R * x_stride, y += R * y_stride) {
    Tile<Dot, R, V> tile(matrix, first_vector);
    const auto add = [&](Index begin, Index end) __attribute__((always_inline)) {
      for (Index k = begin; k < end; ++k) {
        if constexpr (V == kPanelVectors && R > 2) next.advance();
        tile.add(x, x_stride, k);
      }
    };
    if constexpr (Dot::kRounds) {
      alignas(Vec) static constexpr float kZeros[V * kLanes] = {};
      ConstRows addend = terms.sum == Sum::continued
                             ? ConstRows{y, y_stride}
                             : ConstRows{terms.sum == Sum::whole ? bias : kZeros, 0};
      for (Index k = terms.begin, segment = operands.segment;; ++segment) {
        const Index end = R <= kSegmentedRows ? smaller(k + matrix.split, terms.end) : terms.end;
        tile.start(x, x_stride, segment);
        add(k, end);
        Dot::scale_and_add(tile.sums, matrix.scales + first_vector * kLanes, x, x_stride, segment,
                           addend, {y, y_stride});
        if (end == terms.end) break;
        k = end;
        addend = {y, y_stride};
      }
    } else {
      const auto emit = [&](Vec sum, int r, int v) {
        store(output(r, v), Dot::finish(sum, bias + v * kLanes));
      };
      if constexpr (R == 1) {
        if (terms.sum == Sum::whole && matrix.stair_vectors == 0)
          return sum_row<V>(matrix, first_vector, x).for_sums(emit);
      }
      tile.start(x, x_stride);
      if (R == 1 && terms.sum == Sum::continued)
        tile.for_sums([&](Vec& sum, int r, int v) { sum = load(output(r, v)); });
      add(terms.begin, terms.split);
      if (terms.sum == Sum::whole && terms.split == terms.end) {
        tile.for_sums(emit);
        continue;
      }
      tile.for_sums([&](Vec sum, int r, int v) { store(output(r, v), sum); });
      if (terms.sum != Sum::whole) continue;
      tile.start(x, x_stride);
      add(terms.split, terms.end);
      tile.for_sums([&](Vec sum, int r, int v) { emit(load(output(r, v)) + sum, r, v); });
    }
  }
}

template <class Dot>
using MultiplyTiles = void (*)(const Matrix&, Index, const Operands<Dot>&, Index, Index, Prefetch);

constexpr int kWidestTile = 3 * kPanelVectors;

// Only tiles of one or two rows span more than a panel.
template <class Dot>
constexpr int widest_tile(int rows) {
  if (rows == 1) return Dot::kRounds ? 2 * kPanelVectors : kWidestTile;
  return rows == 2 && !Dot::kRounds ? smaller(2 * kPanelVectors, Dot::kSums / 2) : kPanelVectors;
}

// The tile with R rows and V vectors is entry (R - 1) * kWidestTile + V - 1.
template <class Dot, int Entry>
constexpr MultiplyTiles<Dot> tile_entry() {
  constexpr int R = Entry / kWidestTile + 1;
  constexpr int V = Entry % kWidestTile + 1;
  if constexpr (V <= widest_tile<Dot>(R) && (R == 1 || R <= tile_rows<Dot>(V))) {
    return &multiply_tiles<Dot, R, V>;
  } else {
    return nullptr;
  }
}

template <class Dot, int... Entries>
RECURRA_INLINE MultiplyTiles<Dot> find_tile(Index rows, Index vectors,
                                            std::integer_sequence<int, Entries...>) {
  static constexpr MultiplyTiles<Dot> table[] = {tile_entry<Dot, Entries>()...};
  return table[(rows - 1) * kWidestTile + vectors - 1];
}

template <class Dot>
RECURRA_INLINE MultiplyTiles<Dot> find_tile(Index rows, Index vectors) {
  return find_tile<Dot>(rows, vectors,
                        std::make_integer_sequence<int, tile_rows<Dot>(1) * kWidestTile>{});
}

// Tiles of an integer staircase, which go segment by segment.
template <class Dot>
[[gnu::noinline]] void multiply_segments(int rows, int vectors, const Matrix& matrix,
                                         Index first_vector, const Operands<Dot>& operands,
                                         Index first_row, Index count, Prefetch next) {
  const MultiplyTiles<Dot> tile = find_tile<Dot>(rows, vectors);
  const Terms terms = operands.terms;
  const Rows y = operands.y;
  Operands<Dot> part = operands;
  for (Index row = first_row; row < first_row + count * rows; row += rows) {
    Vec lower[Dot::kSums];
    const auto for_outputs = [&](auto visit) {
      Vec* held = lower;
      for (Index r = row; r < row + rows; ++r) {
        for (Index v = first_vector; v < first_vector + vectors; ++v)
          visit(y.data + r * y.stride + v * kLanes, *held++, v);
      }
    };
    part.segment = operands.segment;
    for (Index k = terms.begin; k < terms.end; k += matrix.split, ++part.segment) {
      if (k == terms.split) for_outputs([](float* at, Vec& held, Index) { held = load(at); });
      const bool starts = k == terms.split || (k == terms.begin && terms.sum != Sum::continued);
      const Index end = smaller(k + matrix.split, terms.end);
      part.terms = {starts ? Sum::partial : Sum::continued, k, end, end};
      tile(matrix, first_vector, part, row, 1, next);
      next.address += (end - k) * next.step;
    }
    if (terms.sum != Sum::whole) continue;
    for_outputs([&, bias = matrix.bias](float* at, Vec& held, Index v) {
      store(at, FloatDot::finish(terms.split < terms.end ? held + load(at) : load(at),
                                 bias + v * kLanes));
    });
  }
}

template <class Dot>
RECURRA_INLINE void run_tiles(int rows, int vectors, const Matrix& matrix, Index first_vector,
                              const Operands<Dot>& operands, Index first_row, Index count,
                              Prefetch next) {
  if constexpr (Dot::kRounds) {
    if (matrix.stair_vectors != 0 && (rows > kSegmentedRows || operands.terms.sum == Sum::whole))
      return multiply_segments(rows, vectors, matrix, first_vector, operands, first_row, count,
                               next);
  }
  find_tile<Dot>(rows, vectors)(matrix, first_vector, operands, first_row, count, next);
}

// Output vectors [first, end), read last to first if `backward`.
struct Outputs {
  Index first, end;
  bool backward;
};

// For so few rows that a tile holds them all, and each weight is read once.
template <class Dot, int R>
RECURRA_INLINE void multiply_few(const Matrix& matrix, Outputs outputs,
                                 const Operands<Dot>& operands) {
  // One panel at a time streams best from the outer caches, provided that its vectors are whole
  // cache lines. Otherwise, or if a good part is still in L1, two panels fill the pipeline.
  constexpr Index kInnerCacheLines = 2048;
  const Index vectors = outputs.end - outputs.first;
  const bool streams =
      sizeof(Vec) == 64 && (operands.terms.end - operands.terms.begin) * vectors > kInnerCacheLines;
  constexpr int kWidest = widest_tile<Dot>(R);
  const int shift = streams || kWidest < 2 * kPanelVectors ? 2 : 3;
  static_assert(kPanelVectors == 1 << 2);
  Index tiles = (vectors + (1 << shift) - 1) >> shift;
  // A rest too narrow to fill the pipeline tags along.
  const Index rest = vectors - ((tiles - 1) << shift);
  if (tiles > 1 && rest < 1 << shift && rest + (1 << shift) <= kWidest) --tiles;
  for (Index i = 0; i < tiles; ++i) {
    const Index tile = outputs.backward ? tiles - 1 - i : i;
    const Index width = tile == tiles - 1 ? vectors - (tile << shift) : 1 << shift;
    run_tiles(R, static_cast<int>(width), matrix, outputs.first + (tile << shift), operands, 0, 1,
              {});
  }
}

// Rows in tiles of nearly equal height: 7 rows as 4 + 3 run faster than as 6 + 1.
struct RowSplit {
  RECURRA_INLINE RowSplit(int rows, int most)
      : tiles((rows + most - 1) / most), height(rows / tiles), taller(rows % tiles) {}
  int tiles;
  int height;
  int taller;
};

template <class Dot>
void multiply_rows(const Matrix& matrix, Outputs outputs, const Operands<Dot>& operands, int rows) {
  if (rows == 1) return multiply_few<Dot, 1>(matrix, outputs, operands);
  if (rows == 2) return multiply_few<Dot, 2>(matrix, outputs, operands);
  const RowSplit whole(rows, tile_rows<Dot>(kPanelVectors));
  // Prefetches take slots from loads. They pay if the model is too large to have stayed cached, or
  // if there is enough arithmetic to hide them.
  const Index vector_bytes = matrix.words * Index{sizeof(Vec)};
  const bool prefetches = matrix.model_bytes > Index{3} << 19 ||
                          rows * matrix.vectors * vector_bytes >= Index{24} << 20;
  const auto* weights = static_cast<const char*>(matrix.panels);
  const Index panels = divide_up(outputs.end - outputs.first, kPanelVectors);
  for (Index i = 0; i < panels; ++i) {
    const Index first = outputs.first + (outputs.backward ? panels - 1 - i : i) * kPanelVectors;
    const int width = static_cast<int>(smaller<Index>(kPanelVectors, outputs.end - first));
    const RowSplit split = width == kPanelVectors ? whole : RowSplit(rows, tile_rows<Dot>(width));
    const Index following = first + (outputs.backward ? -kPanelVectors : kPanelVectors);
    Prefetch next = {};
    if (prefetches && split.tiles == 1) {
      next = {weights + first * vector_bytes + Prefetch::kAhead, Prefetch::kWordBytes};
    } else if (prefetches && following >= 0 && following + kPanelVectors <= matrix.vectors) {
      next = {weights + following * vector_bytes, Prefetch::kWordBytes / split.tiles};
    }
    if (split.taller > 0) {
      run_tiles(split.height + 1, width, matrix, first, operands, 0, split.taller, next);
      next.address += split.taller * matrix.words * next.step;
    }
    run_tiles(split.height, width, matrix, first, operands,
              Index{split.taller} * (split.height + 1), split.tiles - split.taller, next);
  }
}

template <class Dot>
void multiply_stairs(const Matrix& matrix, Outputs outputs, Operands<Dot> operands, int rows) {
  const Index first = outputs.first / matrix.stair_vectors;
  const Index end = divide_up(outputs.end, matrix.stair_vectors);
  for (Index i = first; i < end; ++i) {
    const Index stair = outputs.backward ? first + end - 1 - i : i;
    const Index start = stair * matrix.stair_vectors;
    operands.terms.split = smaller((stair + 1) * matrix.split, matrix.words);
    multiply_rows(matrix,
                  {stair == first ? outputs.first : start,
                   smaller(start + matrix.stair_vectors, outputs.end), outputs.backward},
                  operands, rows);
  }
}

// Applies an activation in place. It is defined with the float kernels of the same width.
using Activate = void (*)(const Activation&, ConstRows, Rows, Index, Index);

template <class Dot>
RECURRA_INLINE void multiply_with(const Matrix& matrix, const Product& product, Activate activate) {
  // Each block of rows meets every panel while it is still cached.
  for (Index done = 0; done < product.rows;) {
    const Index left = product.rows - done;
    // The last two blocks share what is left, so that neither is too short to pay for a pass.
    const Index rows = left <= kRoundedRows      ? left
                       : left < 2 * kRoundedRows ? divide_up(left, 12) * 6
                                                 : kRoundedRows;
    const ConstRows x = {product.x.data + done * product.x.stride, product.x.stride};
    const Rows y = {product.y.data + done * product.y.stride, product.y.stride};
    Operands<Dot> operands = {nullptr, x.stride, y, {Sum::whole, 0, matrix.split, matrix.words}};
    if (product.terms != nullptr) operands.terms = *product.terms;
    if constexpr (Dot::kRounds) {
      Dot::round_rows(matrix, x, rows, product.scratch, operands);
    } else {
      operands.x = x.data;
    }
    const Outputs outputs = {product.first_vector, product.end_vector, product.backward};
    if (matrix.stair_vectors != 0 && product.terms == nullptr) {
      multiply_stairs(matrix, outputs, operands, static_cast<int>(rows));
    } else {
      multiply_rows(matrix, outputs, operands, static_cast<int>(rows));
    }
    if (product.activation != nullptr) {
      float* own = y.data + product.first_vector * kLanes;
      activate(*product.activation, {own, y.stride}, {own, y.stride}, rows,
               (product.end_vector - product.first_vector) * kLanes);
    }
    done += rows;
  }
}

}  // namespace recurra::kernels::RECURRA_TARGET
