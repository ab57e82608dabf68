#pragma once

#include <memory>
#include <vector>

#include "predict/inference.h"
#include "predict/node_names.h"
#include "predict/prediction_file.h"

namespace millrace {

/// Each source's best targets among those that it has no link with.
class Suggestions {
 public:
  /// No `sources` stand for all. With times, they have one between them.
  Suggestions(const PredictionTask& task, NodeList sources, Inference& inference,
              const SafetensorsFile& weights, const importers::Work& work);

  /// It reads this. `names` are the sources' and the targets'.
  Predictions table(std::vector<const NodeNames*> names) const;

 private:
  struct Suggestion {
    NodeId target;
    float score;
  };
  static_assert(sizeof(Suggestion) == kBytesPerSuggestion);

  Ranker prepare(Inference& inference, const SafetensorsFile& weights, const importers::Work& work);
  std::size_t source_of(std::uint64_t row) const;

  const PredictionTask* task_;
  std::vector<NodeId> sources_;
  Time now_;
  std::vector<std::uint64_t> starts_{0};  ///< Of each source's rows, and their end.
  std::unique_ptr<ScratchBuffer> found_;
};

}  // namespace millrace
