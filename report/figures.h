#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "base/file.h"
#include "report/html.h"

namespace millrace {

// Reads the JSON of a run's result and of an evaluation, which have the same keys for the same
// things. A result of an earlier release lacks some.

using Figures = nlohmann::ordered_json;

/// The result.json of a run, given by its folder or by a file in it.
Figures read_result(const Path& run);

/// Null if there is none at that JSON pointer.
const Figures& part_at(const Figures& json, std::string_view pointer);
std::optional<double> number_at(const Figures& json, const std::string& pointer);
/// A string as it is, a list with commas, and null as nothing.
std::string text_at(const Figures& json, const std::string& pointer);

/// "0.9312", "1,204", or nothing.
std::string figure_text(std::optional<double> value);

/// An importance, to four places.
std::string cost_text(double cost);

bool lower_is_better(std::string_view metric);

/// The metric that chose the run's best epoch.
std::string selection_metric(const Figures& result);

struct Verdict {
  std::optional<bool> beats;
  std::string headline;
  Cells sentences;
};

Verdict verdict_of(const Figures& result);

/// A row for each metric, and a column for the model and for each baseline. It has only its header
/// if nothing was measured.
TextTable measures_table(const Figures& result);

}  // namespace millrace
