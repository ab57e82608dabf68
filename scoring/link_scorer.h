#pragma once

#include "scoring/output_maker.h"

namespace millrace {

/// What a model of links suggests from, at one time.
class LinkTargets {
 public:
  LinkTargets(const HeldModel& model, OutputMaker& maker, Time at);

  Time time() const { return time_; }
  const UndirectedLinks& links() const { return links_; }
  std::span<const float> rows() const { return rows_; }
  /// As Ranker::exists.
  const std::vector<bool>& exists() const { return exists_; }

 private:
  Time time_;
  UndirectedLinks links_;
  std::vector<float> own_rows_;
  std::span<const float> rows_;
  std::vector<bool> exists_;
};

/// Scores pairs and finds suggestions, for one worker. Any new end has been computed.
class LinkScorer {
 public:
  struct Suggestion {
    NodeId target;
    float score;
  };

  /// `latest` is at the model's default time. All three must outlive this.
  LinkScorer(const HeldModel& model, const LinkTargets& latest, OutputMaker& maker)
      : model_(&model), latest_(&latest), maker_(&maker) {}

  float score(Link pair, Time at);
  /// The best first.
  std::vector<Suggestion> suggest(NodeId source, std::size_t count, Time at);

 private:
  /// Of a new node, numbered as in UndirectedLinks. Nothing for a known one.
  std::optional<std::vector<NodeId>> links_of(std::uint32_t table, NodeId node, Time at) const;
  ScorerGraph graph_with(std::span<const Newcomer> newcomers) const;

  const HeldModel* model_;
  const LinkTargets* latest_;
  OutputMaker* maker_;
  std::optional<LinkTargets> other_;  ///< At the last other time that was asked for.
};

}  // namespace millrace
