#pragma once

#include <functional>
#include <stop_token>

#include "engine/dataset/held_out.h"
#include "engine/dataset/id_hashes.h"
#include "engine/dataset/parts.h"
#include "engine/features/encode.h"
#include "job/shapes.h"
#include "store/job_facts.h"
#include "store/shared_job.h"

namespace millrace {

/// Gives the job a segment of its own, in place of any of that name.
Mapping create_own(LoadedJob& job, std::string_view name, std::uint64_t bytes,
                   const std::stop_token& stop);

/// Gives a job the dataset's arrays, and reads those that no other job has. `load_job` calls the
/// steps in order. Those for the labels, the graph, the times and the features each have a file.
class JobLoader {
 public:
  JobLoader(const JobConfig& config, const Dataset& dataset, const JobInputs& inputs,
            const MemoryPlan& plan, LoadedJob& job, std::stop_token stop);

  /// Shares an --init-from model, and reads which nodes it has trained on.
  void initial_model(InputFile file);

  /// Also checks them, and keeps the nodes that a first model trained on out of the figures.
  void labels_and_splits();

  void graph();
  /// The job's own graph, without the edges that it is validated and tested on.
  void graph_and_held_out();

  /// For links with times, after the graph.
  void events();
  void dates();
  void ranks();
  void features();
  /// Their room and their nodes' ids. A trainer fills them.
  void embeddings();
  void cache();

  void share_facts();
  /// What is mapped is not read as a whole, and must still be told from other data.
  void sample_files();

 private:
  using Contents = SharedArray::Contents;

  void check_labels();
  void leave_out_trained(const LabelledNodes& labelled);
  void shrink_splits(std::uint64_t valid, std::uint64_t test, const std::string& example);
  void record_training_end(std::span<const NodeId> examples = {});
  void downsample(double share);
  void key_nodes(const Graph& links);
  HeldOut hold_out(const std::vector<ArraySet>& own, const Shares& shares,
                   const SettledLinks& settled);
  std::vector<ArraySet> own_graph(const std::vector<JobArray>& used, std::string_view prefix);
  OwnGraph view_of(const ArraySet& own, std::uint32_t relation) const;
  HeldOut cut_snapshot(const std::vector<ArraySet>& own);
  void graph_for_refit();
  void warn_of_few_held_out(const HeldOut& held);
  void make_features(std::uint32_t table, FeatureType type,
                     const std::function<void(std::span<std::byte>)>& fill);
  void stored_features(std::uint32_t table);
  void encoded_features(std::uint32_t table, const Neighborhoods& neighborhoods);

  void adopt(const std::string& name, UniqueFd fd);
  static UniqueFd share_file(const InputFile& file);
  /// Loads the array from `part`, whose arrays so far are `loaded`.
  void share(const JobArray& array, const Dataset& part, ArraySet loaded);
  const Contents& get(const std::string& name, const std::function<Contents()>& load);
  const Contents& in_memory(const std::string& name, std::uint64_t bytes,
                            const std::function<void(const Mapping&, Contents&)>& fill);
  /// The segment of one table.
  std::string name_for(std::string_view array, std::size_t table) const {
    return Topology::name_of(array, topology_.tables[table].name);
  }

  const JobConfig* config_;
  const Dataset* dataset_;
  const Dataset* subject_;
  const JobInputs* inputs_;
  const MemoryPlan* plan_;
  LoadedJob* job_;
  std::stop_token stop_;
  Topology topology_;
  TopologyParts parts_;
  JobFacts facts_;
  NodeSet trained_;
  TrainedLinks trained_links_;
  Time trained_until_ = kAlways;
};

}  // namespace millrace
