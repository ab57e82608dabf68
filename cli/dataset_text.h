#pragma once

#include <nlohmann/json.hpp>

#include "store/dataset_check.h"

namespace millrace {

/// What every `dataset` command prints with --json.
nlohmann::ordered_json dataset_json(const Dataset& dataset, const Findings& findings);

void print_json(const nlohmann::ordered_json& json);

/// Prints the dataset's sizes and files.
void print_table(const Dataset& dataset);

}  // namespace millrace
