#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <stop_token>
#include <vector>

#include <mutex>
#include "engine/dataset/shape.h"
#include "engine/sampling/events.h"
#include "engine/sampling/negatives.h"
#include "engine/sampling/sampler.h"
#include "engine/sampling/scorer_graph.h"
#include "engine/sampling/undirected_links.h"
#include "job/config.h"
#include "store/shared_job.h"

namespace millrace {

/// What a job's batches are about: the nodes or the edges of its splits, and the graph around them.
/// Training examples are shuffled afresh each epoch, and for each epoch of pre-sampling.
class Examples {
 public:
  /// `to_pin` is as for SharedJob::map. Refuses a link job that can have no false pair.
  Examples(const JobConfig& config, const SharedJob& job, bool to_pin = false);

  const Graphs& graphs() const { return graphs_.views; }
  const Dates& dates() const { return dates_; }
  std::unique_ptr<Sampler> cpu_sampler() const;

  /// Writes the batch into `slot`. One of links has its true pairs, then the false ones, and none
  /// of the true ones as an edge.
  void sample(Sampler& sampler, const BatchKey& key, std::span<std::byte> slot) const;

  /// The nodes of a batch that is not of links. For a forecast, the numbers of its examples.
  std::vector<NodeId> seeds(const BatchKey& key) const;

  /// The true pairs of a batch of links, and then its false ones.
  std::vector<Link> pairs(const BatchKey& key) const;

  /// What a report groups an example by.
  struct Setting {
    /// The edges that lead to its node by its time. For a pair or an edge, the lesser of its ends'.
    std::uint64_t degree = 0;
    std::optional<Time> time = {};
  };
  /// One for each of the batch's seeds, or true pairs.
  std::vector<Setting> settings(const BatchKey& key) const;

  /// Of the validation examples and their labels.
  std::string validation_digest(const Labels& labels) const;

  /// The nodes of all the first epoch's training batches.
  std::vector<NodeId> training_nodes() const;

  /// The links of validation or the test, numbered as in pairs.
  std::vector<Link> held_out(Split split) const;
  /// With times, that of the split's first link.
  Time start_of(Split split) const;
  /// Those of a job without times that it trains on. They are listed on first use.
  const UndirectedLinks& undirected() const;
  ScorerGraph scorer_graph() const;

 private:
  /// Where in their split a batch's examples are.
  std::vector<std::uint64_t> places(const BatchKey& key) const;
  NodeId training_node(std::uint64_t place, const BatchKey& key) const;
  LinkSplits link_splits() const;
  std::uint64_t degree_of(std::uint32_t table, NodeId row, Time horizon) const;
  /// Views in which no node has a neighbour. An edge with a label keeps its ends.
  Graphs without_edges();
  /// As `pairs`, for links with times.
  std::vector<Event> events(const BatchKey& key) const;
  std::span<const Event> events_of(Split split) const;
  void add_scorer_inputs(const BatchKey& key, std::span<const Link> all, std::size_t links,
                         std::span<std::byte> slot) const;
  void sample_pairs(Sampler& sampler, const BatchKey& key, std::span<std::byte> slot) const;
  void sample_timed(Sampler& sampler, const BatchKey& key, std::span<std::byte> slot) const;

  const JobConfig* config_;
  DatasetShape shape_;
  SharedGraphs graphs_;
  Mapping splits_;
  Mapping by_class_;
  Mapping node_keys_;
  Mapping sides_;
  std::optional<Negatives> negatives_;
  Mapping times_;
  Mapping example_rows_;
  Mapping events_;
  Mapping arrivals_;
  std::vector<Mapping> date_memory_;
  Dates dates_;
  std::vector<EdgeOffset> zeros_;
  std::vector<float> ones_;
  Graphs sampled_;
  mutable std::once_flag listed_;
  mutable std::unique_ptr<UndirectedLinks> undirected_;
};

/// Samples the job's pre-sampling epochs, which are like its training epochs with other random
/// numbers, and shows each batch to `visit`, on up to `threads` threads at once.
void presample(const JobConfig& config, const DatasetShape& shape, const Examples& examples,
               int threads, const std::stop_token& stop,
               const std::function<void(const Batch&)>& visit);

}  // namespace millrace
