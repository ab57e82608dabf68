#pragma once

namespace millrace {

/// millrace-predict runs it.
constexpr const char* kPredictCommand = "predict";
constexpr const char* kPredictHelp =
    "Write a model's exact predictions for a graph, or for some of it";

}  // namespace millrace
