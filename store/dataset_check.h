#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "engine/dataset/dataset.h"

namespace millrace {

struct Findings {
  std::vector<std::string> errors;  ///< The first fault of each file that has one.
  std::vector<std::string> warnings;
};

/// Reads every value but the edges' weights, through the code that loads them for training.
/// Holds up to 8 bytes a node, and streams the edges and features.
Findings check_dataset(const Dataset& dataset, const std::stop_token& stop);

}  // namespace millrace
