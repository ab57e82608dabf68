#pragma once

#include <span>

#include "engine/tasks/metrics.h"

namespace millrace {

/// Makes a pair's logit of its ends' product and of what the model's scorer gives it. Validation
/// chooses these, since on the edges that it has learnt the product is better than on new ones.
struct LinkScore {
  float product = 1;
  float scorer = 1;
  float offset = 0;
  /// With the softmax, an embedding keeps its length to this power. A popular node's is long, and
  /// the cosine alone makes too much of rare nodes, whose few links it has learnt by heart.
  float length_power = 0;

  bool operator==(const LinkScore&) const = default;
  float operator()(float its_product, float its_score) const {
    return product * its_product + scorer * its_score + offset;
  }
};

/// Platt's scaling. The `outcomes` were scored by `score`, and both are scaled and shifted to the
/// logits that fit the labels best. Their order stays. Returns their mean logistic loss.
double calibrate(std::span<Outcome> outcomes, LinkScore& score);

/// Scales a row to its length to that `power`. With 0, products are cosines. A row of zeros stays.
void normalize(std::span<float> row, float power);

}  // namespace millrace
