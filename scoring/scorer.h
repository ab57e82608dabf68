#pragma once

#include "predict/outputs.h"
#include "scoring/link_scorer.h"

namespace millrace {

/// The most nodes or pairs of a request, and the most of those nodes that get suggestions.
constexpr std::size_t kMostExamples = 1000;
constexpr std::size_t kMostSources = 100;

/// Answers requests, one at a time. Each example is scored as if it were alone.
class Scorer {
 public:
  struct Answer {
    AnswerJson results = AnswerJson::array();
    std::uint64_t known = 0;  ///< The examples that have no new node or edge.
    std::uint64_t added = 0;  ///< The others.
  };

  Scorer(const HeldModel& model, const SafetensorsFile& weights, std::uint32_t worker);

  OutputMaker& maker() { return maker_; }
  /// For a model of links, before any request. They must outlive this.
  void suggest_from(const LinkTargets& targets) { links_.emplace(*model_, targets, maker_); }

  Answer answer(const RequestJson& request);

 private:
  /// What a request says of all its examples.
  struct Settings {
    std::string type;
    std::optional<Time> at;
    std::size_t top_k = 0;
    Outputs outputs;
    std::vector<std::string> columns;
  };
  struct Node {
    NodeId number;
    AnswerJson id;
  };

  Settings settings_of(const RequestJson& request, bool of_pairs) const;
  std::optional<Time> at_in(const RequestJson& object) const;
  Time time_of(const RequestJson& example, const Settings& settings) const;
  std::uint32_t table_named(const std::string& type) const;
  Node read_node(std::uint32_t table, const RequestJson& entry, Time at);
  std::array<Node, 2> read_ends(std::array<std::uint32_t, 2> tables, const RequestJson& entry,
                                Time at);
  void score_node(const RequestJson& entry, const Settings& settings, AnswerJson& results);
  AnswerJson score_edge(const RequestJson& entry, const Settings& settings);
  AnswerJson score_link(const RequestJson& entry, const Settings& settings);
  void add_time(Time at, AnswerJson& result) const;
  void add_outputs(std::uint32_t table, NodeId node, Time at, const Settings& settings,
                   AnswerJson& result);
  LinkScorer& links();

  const HeldModel* model_;
  NewRows new_rows_;
  OutputMaker maker_;
  std::optional<LinkScorer> links_;
};

}  // namespace millrace
