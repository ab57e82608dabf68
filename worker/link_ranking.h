#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "base/huge_buffer.h"
#include "engine/nn/learner.h"
#include "engine/ranking/ranker.h"
#include "engine/tasks/baseline.h"
#include "store/examples.h"

namespace millrace {

/// Measures a model of links as a recommender: by each source's best targets among all that it has
/// no link with. It samples for itself, and the trainers divide the sources. With times, the
/// suggestions are those at the start of the period.
class LinkRanking {
 public:
  /// `sum` adds up over all the trainers, of which this is `rank`. `on_progress` is called often.
  LinkRanking(const JobConfig& config, const SharedJob& job, int rank,
              std::function<void(std::span<double>)> sum, std::function<void()> on_progress);

  /// Recall and NDCG. With `chooses`, it first sets `score` to what gives the best NDCG.
  Metrics measure(Learner& learner, Split split, LinkScore& score, bool chooses);

  /// Adds what the simple rules get on that split, if it was the last to be measured.
  void add_baselines(Split split, Metric selected, Baseline& baseline) const;

  /// Recall at each length from 1 on, as last measured, by "model", "popularity" and "adamic_adar".
  std::map<std::string, std::vector<double>> recalls() const;

 private:
  /// A split's sources, and what each should be given.
  struct Questions {
    Time now = 0;
    std::unique_ptr<UndirectedLinks> links_by_then;
    Ranker ranker;
    std::uint64_t count = 0;  ///< Of all the trainers' sources.
    std::vector<NodeId> sources;
    std::vector<std::vector<NodeId>> wanted;
    RankingSums popularity;
    std::optional<RankingSums> adamic_adar;
  };

  const Questions& questions_of(Split split);
  void choose_sources(Split split, Questions& asked) const;
  /// The sums for each of the `scores`, of the candidates that `find` gives for runs of sources.
  std::vector<RankingSums> judge(
      const Questions& asked, std::span<const LinkScore> scores,
      const std::function<Candidates(std::span<const NodeId>)>& find) const;
  std::vector<float> rows_of(Learner& learner, std::span<const NodeId> nodes, bool are_targets,
                             Time now);
  std::vector<float> scaled(std::vector<float> rows, const LinkScore& score) const;

  const JobConfig* config_;
  DatasetShape shape_;
  BatchBounds bounds_;
  int rank_;
  std::function<void(std::span<double>)> sum_;
  std::function<void()> on_progress_;
  Examples examples_;
  std::unique_ptr<Sampler> sampler_;
  HugeBuffer slot_;
  std::optional<std::pair<Split, Questions>> latest_;
  RankingSums measured_;
};

}  // namespace millrace
