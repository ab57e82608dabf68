#include "predict/outputs.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace millrace {
namespace {

float sigmoid(float logit) {
  return 1 / (1 + std::exp(-logit));
}

}  // namespace

std::vector<std::string> Outputs::columns() const {
  if (output_ == Output::kClasses) {
    if (!card_->positive) return {"probability"};
    return {"probability", "probability_" + card_->class_names.at(*card_->positive)};
  }
  if (output_ == Output::kScores) return {"score", "probability"};
  if (output_ == Output::kInputs) return card_->encodings[table_].input_names();
  if (output_ != Output::kEmbeddings) return card_->class_names;
  std::vector<std::string> names;
  while (names.size() < width_) names.push_back(fmt::format("e{}", names.size()));
  return names;
}

std::size_t Outputs::ranking_column() const {
  if (!card_->positive) return 0;
  return output_ == Output::kClasses ? 1 : *card_->positive;
}

bool Outputs::need_f64() const {
  if (output_ != Output::kValues || card_->config.revision < 2) return false;
  for (std::size_t i = 0; i < card_->target_means.size(); ++i) {
    if (std::abs(card_->target_means[i]) > 1000 * card_->objective.deviations[i]) return true;
  }
  return false;
}

std::size_t Outputs::classify(std::span<const float> logits, std::span<double> values) const {
  const auto logit = [&](std::size_t i) { return logits[i] + card_->logit_offsets[i]; };
  float top = logit(0);
  for (std::size_t i = 1; i < logits.size(); ++i) top = std::max(top, logit(i));
  double total = 0;
  for (std::size_t i = 0; i < logits.size(); ++i) total += std::exp(logit(i) - top);
  const auto probability = [&](std::size_t i) { return std::exp(logit(i) - top) / total; };
  const std::size_t chosen = std::ranges::max_element(logits) - logits.begin();
  if (output_ == Output::kClasses) {
    values[0] = probability(chosen);
    if (card_->positive) values[1] = probability(*card_->positive);
  } else {
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = probability(i);
  }
  return chosen;
}

std::size_t Outputs::of_node(std::span<const float> row, std::span<double> values) const {
  const Objective& objective = card_->objective;
  if (has_class()) return classify(row, values);
  const bool wide = need_f64();
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (output_ == Output::kProbabilities) {
      values[i] = sigmoid(row[i] + card_->logit_offsets[i]);
    } else if (output_ != Output::kValues) {
      values[i] = row[i];
    } else if (wide) {
      values[i] = double{row[i]} * objective.deviations[i] + card_->target_means[i];
    } else {
      values[i] = row[i] * objective.deviations[i] + objective.means[i];
    }
  }
  return 0;
}

void Outputs::of_pair(float score, std::span<double> values) {
  values[0] = score;
  values[1] = sigmoid(score);
}

}  // namespace millrace
