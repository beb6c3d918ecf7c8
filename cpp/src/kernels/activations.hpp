// Functions of single features, on one vector. All of them keep a NaN.
#pragma once

#include <unsupported/Eigen/SpecialFunctions>

#include "kernels/simd.hpp"

namespace recurra::kernels::RECURRA_TARGET {

// tanh(x / N) / N as x P(x^2) / Q(x^2): a minimax fit on |x / N| <= 9 with a relative error of
// 2e-8. It is arranged for a short dependency chain, which is what bounds a small cell: nothing
// waits for a clamp. Instead the result saturates from 7.9 on. There tanh is nearer to 1 than the
// rounding errors are large, and below it none of them carries the quotient past 1.
template <int N>
RECURRA_INLINE Vec scaled_tanh(Vec x) {
  constexpr float s = 1.0F / (N * N);  // A power of two: scaling the coefficients is exact.
  const Vec u = x * x;
  const Vec u2 = u * u;
  const auto high_terms = [&](float c2, float c3, float c4) {
    return multiply_add(u2, splat(c4 * s * s), multiply_add(u, splat(c3 * s), splat(c2)));
  };
  const Vec p = multiply_add(
      x * u2, high_terms(3.49899638e-3F * s * s, 2.06612676e-5F * s * s, 1.34198279e-8F * s * s),
      multiply_add(x * u, splat(1.33839801e-1F * s), x));
  const Vec q =
      multiply_add(u2, high_terms(2.58902069e-2F * s, 3.29103874e-4F * s, 7.80473215e-7F * s),
                   multiply_add(u, splat(4.67173010e-1F), splat(1 / s)));
  const Vec saturated = ei::por(ei::pand(x, splat(-0.0F)), splat(1.0F / N));
  return u >= splat(7.9F * 7.9F / s) ? saturated : p / q;
}

RECURRA_INLINE Vec tanh(Vec x) { return scaled_tanh<1>(x); }

// 1/2 + tanh(x / 2) / 2. Its error is absolute, which suits a gate but not a small probability.
RECURRA_INLINE Vec gate_sigmoid(Vec x) { return scaled_tanh<2>(x) + splat(0.5F); }

RECURRA_INLINE Vec sigmoid(Vec x) { return splat(1.0F) / (splat(1.0F) + ei::pexp(-x)); }

RECURRA_INLINE Vec hard_sigmoid(Vec x, float slope, float offset) {
  return clamp(multiply_add(x, splat(slope), splat(offset)), 0.0F, 1.0F);
}

RECURRA_INLINE Vec where_negative(Vec x, Vec negative) {
  return ei::pselect(ei::pcmp_lt(x, splat(0.0F)), negative, x);
}

inline Vec elu(Vec x, float alpha) {
  // exp(x) - 1 = 2 t / (1 - t) with t = tanh(x / 2), which stays accurate near 0.
  const Vec t = tanh(at_most(x, 0.0F) * splat(0.5F));
  return where_negative(x, splat(2 * alpha) * t / (splat(1.0F) - t));
}

inline Vec softplus(Vec x) {
  // log(1 + e), corrected for the rounding of the sum. Eigen 3.4 has no plog1p for NEON.
  const Vec e = ei::pexp(-ei::pabs(x));
  const Vec one = splat(1.0F);
  const Vec sum = one + e;
  return at_least(x, 0.0F) +
         ei::pselect(ei::pcmp_eq(sum, one), e, e * (ei::plog(sum) / (sum - one)));
}

inline Vec power(Vec x, float exponent) {
  if (exponent == 2.0F) return x * x;
  if (exponent == -1.0F) return splat(1.0F) / x;
  if (exponent == 0.5F) return ei::psqrt(x);
  using Lanes = Eigen::Array<float, kLanes, 1>;
  Lanes lanes;
  // Eigen 3.4.0 loses the sign of an odd power of minus infinity.
  const bool odd = __builtin_fabsf(__builtin_fmodf(exponent, 2.0F)) == 1.0F;
  const Vec sign = ei::pand(x, splat(odd ? -0.0F : 0.0F));
  store(lanes.data(), ei::pxor(x, sign));
  lanes = lanes.pow(Lanes::Constant(exponent));
  return ei::pxor(load(lanes.data()), sign);
}

// Any function. Loops that care for speed pick out the common ones first.
inline __attribute__((noinline)) Vec activate(const Activation& activation, Vec x) {
  const float alpha = activation.alpha;
  const float beta = activation.beta;
  switch (activation.function) {
    case Function::linear:
      return x;
    case Function::affine:
      return multiply_add(x, splat(alpha), splat(beta));
    case Function::relu:
      return at_least(x, 0.0F);
    case Function::clip:
      return clamp(x, alpha, beta);
    case Function::hard_sigmoid:
      return hard_sigmoid(x, alpha, beta);
    case Function::sigmoid:
      return sigmoid(x);
    case Function::tanh:
      return tanh(x);
    case Function::scaled_tanh:
      return splat(alpha) * tanh(splat(beta) * x);
    case Function::leaky_relu:
      return where_negative(x, splat(alpha) * x);
    case Function::thresholded_relu:
      return ei::pselect(ei::pcmp_le(x, splat(alpha)), splat(0.0F), x);
    case Function::elu:
      return elu(x, alpha);
    case Function::selu:
      return splat(beta) * elu(x, alpha);
    case Function::softsign:
      x = clamp(x, -1e30F, 1e30F);  // Infinity over infinity would be NaN.
      return x / (splat(1.0F) + ei::pabs(x));
    case Function::softplus:
      return softplus(x);
    case Function::gelu:
      return splat(0.5F) * x * (splat(1.0F) + clamp(ei::perf(x * splat(0.70710678F)), -1.0F, 1.0F));
    case Function::gelu_tanh:
      return x * sigmoid(x * multiply_add(x * x, splat(0.07135481627F), splat(1.595769122F)));
    case Function::silu:
      return x * sigmoid(x);
    case Function::hard_swish:
      return x * hard_sigmoid(x, 1.0F / 6, 0.5F);
    case Function::mish:
      return x * tanh(softplus(x));
    case Function::erf:
      return ei::perf(x);
    case Function::exp:
      return ei::pexp(x);
    case Function::log:
      return ei::plog(x);
    case Function::sqrt:
      return ei::psqrt(x);
    case Function::power:
      return power(x, alpha);
    case Function::abs:
      return ei::pabs(x);
    case Function::neg:
      return -x;
    case Function::sin:
      return ei::psin(x);
    case Function::cos:
      return ei::pcos(x);
  }
  return x;
}

}  // namespace recurra::kernels::RECURRA_TARGET
