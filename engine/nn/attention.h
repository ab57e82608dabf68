#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "engine/nn/dropout.h"

namespace millrace {

/// The scalar part of `Context::attend` for one destination and head, which both devices share. Its
/// arrays have a value for each edge and head.
struct Softmax {
  static constexpr float kNegativeSlope = 0.2F;

  Softmax(std::uint32_t its_heads, const Dropout& its_dropout, float* its_shares)
      : heads(its_heads),
        dropout(its_dropout),
        threshold(dropout.threshold()),
        scale(dropout.scale()),
        shares(its_shares) {}

  constexpr std::size_t at(std::uint32_t edge, std::uint32_t head) const {
    return std::size_t{edge} * heads + head;
  }

  constexpr float mask(std::uint32_t edge, std::uint32_t head) const {
    return threshold == 0 || Dropout::hash(dropout.row_key(edge), head) >= threshold ? scale : 0;
  }

  constexpr float share(std::uint32_t edge, std::uint32_t head) const {
    return ::fabsf(shares[at(edge, head)]);
  }

  /// The edge's weight in the destination's sum.
  constexpr float weight(std::uint32_t edge, std::uint32_t head) const {
    return share(edge, head) * mask(edge, head);
  }

  /// Turns the sources' parts of the scores, which `shares` holds, into the shares.
  constexpr void forward(std::uint32_t begin, std::uint32_t end, std::uint32_t head,
                         float own) const {
    float top = -INFINITY;
    for (std::uint32_t e = begin; e < end; ++e) {
      float& score = shares[at(e, head)];
      score += own;
      score *= score < 0 ? kNegativeSlope : 1;
      top = score > top ? score : top;
    }
    float total = 0;
    for (std::uint32_t e = begin; e < end; ++e) {
      float& score = shares[at(e, head)];
      const float value = ::expf(score - top);
      score = ::copysignf(value, score);
      total += value;
    }
    const float inverse = 1 / total;
    for (std::uint32_t e = begin; e < end; ++e) shares[at(e, head)] *= inverse;
  }

  /// Turns the gradients of the weights, in place, into those of the scores' source parts. Returns
  /// that of the destination's part.
  constexpr float backward(std::uint32_t begin, std::uint32_t end, std::uint32_t head,
                           float* gradients) const {
    float mean = 0;
    for (std::uint32_t e = begin; e < end; ++e) {
      gradients[at(e, head)] *= mask(e, head);
      mean += share(e, head) * gradients[at(e, head)];
    }
    float own = 0;
    for (std::uint32_t e = begin; e < end; ++e) {
      float& gradient = gradients[at(e, head)];
      gradient =
          share(e, head) * (gradient - mean) * (shares[at(e, head)] < 0 ? kNegativeSlope : 1);
      own += gradient;
    }
    return own;
  }

  std::uint32_t heads;
  Dropout dropout;
  std::uint32_t threshold;
  float scale;
  float* shares;  ///< Each has the sign of its score, which says what slope that took.
};

}  // namespace millrace
