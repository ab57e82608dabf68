#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "millrace/v1/job.pb.h"

namespace millrace {

/// Between the fields of a text file, in bytes.
constexpr std::size_t kLongestSeparator = 8;

/// Refuses what only training has, and a PredictionSpec that is unusable.
void check_prediction_spec(const v1::JobSpec& spec);

/// The artifacts that hold a checked spec's predictions, the main one first.
std::vector<Path> prediction_artifacts(const v1::PredictionSpec& spec);

/// Gives each path that a job reads to `change`, with what a message calls it, and puts the result
/// in its place.
void change_paths(
    v1::JobSpec& spec,
    const std::function<std::string(const std::string& path, std::string_view what)>& change);

}  // namespace millrace
