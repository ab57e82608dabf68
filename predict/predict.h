#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "importers/options.h"
#include "importers/work.h"

namespace millrace {

enum class Output : std::uint8_t { kClasses, kProbabilities, kValues, kScores, kEmbeddings, kRaw };
constexpr std::array<std::string_view, 6> kOutputNames{"classes", "probabilities", "values",
                                                       "scores",  "embeddings",    "raw"};

/// The flags of `millrace predict`. Empty means not given.
struct PredictOptions {
  std::string run;
  std::string out;
  std::string dataset;
  std::string nodes;
  std::string pairs;
  importers::ImportOptions list;  ///< The columns and the layout of either.
  std::optional<Output> output;
  bool overwrite = false;
  std::string device = "auto";
  std::optional<std::uint64_t> memory_limit;
};

struct Predicted {
  Path dataset;
  std::string device;
  Output output = Output::kClasses;
  std::uint64_t rows = 0;
  std::vector<std::string> value_columns;
  std::vector<Path> files;
};

/// Makes every quick check before any slow work.
Predicted predict(const PredictOptions& options, const importers::Work& work, const Warn& warn);

}  // namespace millrace
