// The int16 and int8 products of one instruction set. Each input row is scaled and rounded as it
// arrives, so no calibration is needed; results are float32 again.
#include "kernels/integer_dot.hpp"
#include "kernels/product.hpp"

namespace recurra::kernels {

namespace RECURRA_FLOAT_TARGET {
extern const FloatKernels kFloatKernels;
}

namespace RECURRA_TARGET {
namespace {

using Floats = VectorOf<float, kLanes>::Type;

// Otherwise gcc works out every address derived from it before the enclosing loop, and spills them.
template <class T>
RECURRA_INLINE T* opaque(T* pointer) {
  asm volatile("" : "+r"(pointer));
  return pointer;
}

struct Extent {
  float peak;  // The largest magnitude, but never so small that its inverse overflows.
  float squares;
};

// Calls visit(i, map(x[i...])) for each vector, with zeros in the lanes past `size`.
template <class Map, class Visit>
RECURRA_INLINE void for_vectors(const float* x, Index size, Map map, Visit visit) {
  Index i = 0;
  for (; i + kLanes <= size; i += kLanes) visit(i, map(load(x + i)));
  if (i < size) visit(i, first_lanes(map(load(x + i)), size - i, 0.0F));
}

template <class Map>
RECURRA_INLINE Extent measure(const float* x, Index size, Map map) {
  Vec peaks = splat(1e-20F);
  Vec squares = splat(0.0F);
  for_vectors(x, size, map, [&](Index, Vec v) {
    peaks = ei::pmax(peaks, ei::pabs(v));
    squares += v * v;
  });
  return {ei::predux_max(peaks), ei::predux(squares)};
}

// A rounded row is [starts][scales][words], and Tile sees a pointer to the words. Each segment has
// a scale, as a float, and a value for its sums to start from; both are stored last to first. Only
// a staircase has more than one segment.
template <class Type>
struct IntegerDot : Type {
  using Word = std::int32_t;
  using Words = Ints;
  static constexpr bool kRounds = true;
  static constexpr bool kBytes = Type::kPerWord == 4;

  static RECURRA_INLINE Words start(const Word* x, Index segment) {
    return Type::kHasStart ? broadcast(x[-1 - kMostSegments - segment]) : Words{};
  }
  template <int R, int V>
  static RECURRA_INLINE void scale_and_add(const Words (&sums)[R][V], const float* weight_scales,
                                           const Word* x, Index x_stride, Index segment,
                                           ConstRows addend, Rows y) {
    const auto scales = load_vectors<V>(opaque(weight_scales));
    const Word* input_scale = x - 1 - segment;
    RECURRA_UNROLL
    for (int r = 0; r < R; ++r) {
      const Vec scale = splat(bits<float>(*input_scale));
      RECURRA_UNROLL
      for (int v = 0; v < V; ++v) {
        const Vec weighted = bits<Vec>(__builtin_convertvector(sums[r][v], Floats)) * scales.at[v];
        store(y.data + v * kLanes, multiply_add(weighted, scale, load(addend.data + v * kLanes)));
      }
      input_scale = opaque(input_scale) + x_stride;
      addend.data = opaque(addend.data) + addend.stride;
      y.data = opaque(y.data) + y.stride;
    }
  }

  // Rounds the segments that operands.terms names.
  static void round_rows(const Matrix& matrix, ConstRows x, Index rows, void* scratch,
                         Operands<IntegerDot>& operands) {
    constexpr Index kPerWord = Type::kPerWord;
    const Index stride = matrix.rounded_bytes / Index{sizeof(Word)};
    Word* words = static_cast<Word*>(scratch) + kRoundedHeader;
    // With both norms below sqrt(2^31), Cauchy-Schwarz keeps the sum within int32. Rounding adds
    // at most sqrt(n) / 2 to a norm, and the last factor covers the float32 sum of squares.
    const auto n = static_cast<float>(matrix.inputs);
    const float norm_limit = (46340.0F - __builtin_sqrtf(n) / 2) * (0.999F - n * 1e-8F);
    const Terms terms = operands.terms;
    Index segment = operands.segment = terms.begin == 0 ? 0 : terms.begin / matrix.split;
    for (Index k = terms.begin; k < terms.rounded; k += matrix.split, ++segment) {
      const Index size = smaller(matrix.split * kPerWord, matrix.inputs - k * kPerWord);
      for (Index row = 0; row < rows; ++row) {
        Word* to = words + row * stride;
        const Rounded rounded = round_any(x.data + row * x.stride + k * kPerWord, size, norm_limit,
                                          to + k * Type::kInputWords);
        to[-1 - segment] = bits<Word>(rounded.scale);
        if constexpr (Type::kHasStart) to[-1 - kMostSegments - segment] = rounded.start;
      }
    }
    operands.x = words;
    operands.x_stride = stride;
  }

  struct Rounded {
    float scale;  // The value of one unit: NaN if any input is.
    Word start;
  };

  static RECURRA_INLINE Rounded round_any(const float* x, Index size, float norm_limit,
                                          Word* words) {
    const auto same = [](Vec v) { return v; };
    const Extent extent = measure(x, size, same);
    if (extent.peak > 1e-15F && extent.peak < 1e15F)
      return round_row(x, size, same, extent, norm_limit, words);
    // Such squares would leave the range of float32. Infinity acts as a huge value.
    const float unit = extent.peak > 1 ? 0x1p75F : 0x1p-75F;
    const auto scaled = [&](Vec v) { return clamp(v, -1e37F, 1e37F) * splat(1 / unit); };
    const Rounded rounded = round_row(x, size, scaled, measure(x, size, scaled), norm_limit, words);
    return {unit * rounded.scale, rounded.start};
  }

  // Rounds map(x).
  template <class Map>
  static RECURRA_INLINE Rounded round_row(const float* x, Index size, Map map, Extent extent,
                                          float norm_limit, Word* words) {
    const float by_peak = extent.peak * (kBytes ? 1.0F / 127 : 1.0F / 32767);
    const float by_norm = kBytes ? 0.0F : __builtin_sqrtf(extent.squares) * (1 / norm_limit);
    const float scale = by_norm > by_peak ? by_norm : by_peak;
    const Vec gain = splat(1 / scale);
    // Adding 1.5 * 2^23 leaves the nearest integer in the low bits.
    const Vec magic = splat(12582912.0F);
    Vec starts = splat(0.0F);  // Only int8 has them. They stay exact: 24 significant bits.
    for_vectors(x, size, map, [&](Index i, Vec v) {
      const Vec shifted = multiply_add(v, gain, magic);
      if constexpr (Type::kHasStart) starts += Type::start_term(shifted - magic);
      Type::put(words, i, bits<Ints>(shifted));
    });
    return {scale + extent.squares * 0.0F, static_cast<Word>(__builtin_lrintf(ei::predux(starts)))};
  }
};

template <class Type>
void multiply(const Matrix& matrix, const Product& product) {
  multiply_with<IntegerDot<Type>>(matrix, product, RECURRA_FLOAT_TARGET::kFloatKernels.unary);
}

}  // namespace

extern const IntegerKernels kIntegerKernels = {&multiply<Int16>, &multiply<Int8>,
                                               Int8::kWeightOffset, Int8::kInputWords};

}  // namespace RECURRA_TARGET
}  // namespace recurra::kernels
