#include "engine/tasks/link_score.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace millrace {
namespace {

/// A logit is `scale` times a prediction, plus `shift`.
struct Line {
  double scale = 0;
  double shift = 0;

  double logit(const Outcome& outcome) const { return scale * outcome.prediction + shift; }
};

/// With Platt's labels, which are `doubt` from 0 and 1, so that a perfect ranking has a best line.
double logistic_loss_of(std::span<const Outcome> outcomes, Line line, double doubt) {
  double sum = 0;
  for (const Outcome& outcome : outcomes) {
    const double logit = line.logit(outcome);
    sum += std::max(0.0, logit) + std::log1p(std::exp(-std::abs(logit))) -
           logit * std::abs(outcome.label - doubt);
  }
  return sum / static_cast<double>(outcomes.size());
}

Line newton_step(std::span<const Outcome> outcomes, Line line, double doubt) {
  constexpr double kRidge = 1e-6;
  Line gradient;
  double xx = kRidge;
  double x = 0;
  double one = kRidge;
  for (const Outcome& outcome : outcomes) {
    const double chance = 1 / (1 + std::exp(-line.logit(outcome)));
    const double error = chance - std::abs(outcome.label - doubt);
    const double curvature = chance * (1 - chance);
    gradient = {gradient.scale + error * outcome.prediction, gradient.shift + error};
    xx += curvature * outcome.prediction * outcome.prediction;
    x += curvature * outcome.prediction;
    one += curvature;
  }
  const double determinant = xx * one - x * x;
  return {(x * gradient.shift - one * gradient.scale) / determinant,
          (x * gradient.scale - xx * gradient.shift) / determinant};
}

}  // namespace

double calibrate(std::span<Outcome> outcomes, LinkScore& score) {
  constexpr int kSteps = 12;
  constexpr double kLeastScale = 1e-3;
  const double doubt = 2 / (static_cast<double>(outcomes.size()) + 4);
  Line line{kLeastScale, 0};
  double loss = logistic_loss_of(outcomes, line, doubt);
  for (int turn = 0; turn < kSteps; ++turn) {
    const Line step = newton_step(outcomes, line, doubt);
    for (int halvings = 0; halvings < 8; ++halvings) {
      const Line next{std::max(kLeastScale, line.scale + std::ldexp(step.scale, -halvings)),
                      line.shift + std::ldexp(step.shift, -halvings)};
      const double its_loss = logistic_loss_of(outcomes, next, doubt);
      if (its_loss > loss || std::isnan(its_loss)) continue;
      line = next;
      loss = its_loss;
      break;
    }
  }
  score = {static_cast<float>(line.scale * score.product),
           static_cast<float>(line.scale * score.scorer),
           static_cast<float>(line.scale * score.offset + line.shift), score.length_power};
  for (Outcome& outcome : outcomes) outcome.prediction = static_cast<float>(line.logit(outcome));
  return logistic_loss_of(outcomes, {1, 0}, 0);
}

void normalize(std::span<float> row, float power) {
  const float length = std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0F));
  const float scale = std::pow(std::max(length, 1e-12F), power - 1);
  for (float& value : row) value *= scale;
}

}  // namespace millrace
