#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/file.h"
#include "importers/options.h"
#include "importers/work.h"
#include "plan/prediction_plan.h"

namespace millrace {

/// The flags of `millrace predict`. Empty means not given.
struct PredictOptions {
  std::string run;
  std::string out;
  std::string dataset;
  std::string nodes;
  std::string pairs;
  importers::ImportOptions list;  ///< The columns and the layout of either.
  std::optional<Output> output;
  std::string type;
  std::string at;
  std::optional<std::uint64_t> top;
  std::optional<std::uint64_t> top_k;
  bool overwrite = false;
  std::string device = "auto";
  std::optional<std::uint64_t> memory_limit;
  /// A node holds the GPU, and has given the task's warnings.
  bool is_job = false;
  Path data_root;  ///< If set, the dataset's files must be in it.
};

struct Predicted {
  Path dataset;
  std::string device;
  Output output = Output::kClasses;
  std::uint64_t rows = 0;
  std::vector<std::string> value_columns;
  std::vector<Path> files;
  std::string positive_class;
  std::string time;  ///< If all the rows are as of one.
};

/// The `memory` of a prediction's Work.
constexpr std::uint64_t kListBufferBytes = 64 * kMiB;

/// Makes every quick check before any slow work.
Predicted predict(const PredictOptions& options, const importers::Work& work, const Warn& warn);

}  // namespace millrace
