#pragma once

#include "scoring/scorer.h"

namespace millrace {

/// Where a model and its dataset are.
struct ModelSource {
  Path run;
  Path dataset = {};  ///< Empty for the run's.
  /// Unless they are empty, no file of the run, and of the dataset, may be outside these.
  Path run_root = {};
  Path dataset_root = {};
};

/// A model that is ready for requests, with a Scorer for each worker.
class ServedModel {
 public:
  ServedModel(const ModelSource& source, int workers, const MemoryBudget& budget,
              const importers::Work& work);

  const HeldModel& held() const { return *held_; }
  Scorer& scorer(std::size_t worker) { return scorers_[worker]; }
  std::uint64_t planned_bytes() const { return total_of(held_->plan().items); }
  const Path& file() const { return file_; }

  /// What a client needs to make requests: the task, the classes, the columns and the relations.
  AnswerJson description() const;

 private:
  Path file_;
  std::unique_ptr<HeldModel> held_;
  std::optional<LinkTargets> targets_;
  std::deque<Scorer> scorers_;
};

}  // namespace millrace
