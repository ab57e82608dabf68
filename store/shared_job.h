#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "engine/dataset/array_set.h"
#include "engine/dataset/fingerprint.h"
#include "job/config.h"
#include "plan/memory_plan.h"
#include "shm/segment.h"
#include "store/job_inputs.h"
#include "store/shared_array.h"

namespace millrace {

// A job's processes share segments of memory, which are known by name. Those of the dataset have
// their names in engine/dataset/arrays.h, and these are the job's own. In a typed job, those
// of a table, a relation or a target have its name too, as from Topology::name_of.
constexpr std::string_view kBatchQueue = "queue";
constexpr std::string_view kRanks = "ranks";
constexpr std::string_view kFeatureCache = "cache";
/// For downsampling: how many training nodes are not of the commonest class, those, and the rest.
constexpr std::string_view kByClass = "by_class";
constexpr std::string_view kFacts = "facts";  ///< JobFacts, as text.
constexpr std::string_view kInitialModel = "initial_model";
constexpr std::string_view kNodeKeys = "node_keys";  ///< For links, as is the next.
constexpr std::string_view kSides = "sides";
constexpr std::string_view kDates = "dates";            ///< Of each table, as a sampler's Dates.
constexpr std::string_view kEvents = "events";          ///< For links with times, as is the next.
constexpr std::string_view kArrivals = "arrivals";      ///< After the number of the events.
constexpr std::string_view kEmbeddings = "embeddings";  ///< As Embeddings::in lays them out.
constexpr std::string_view kNodeIds = "node_ids";       ///< The `id_hash` of each of their nodes.
/// Begins the name of an array of the graph that a refit of links samples.
constexpr std::string_view kRefitPrefix = "refit_";
inline constexpr std::array kJobSegments{
    kEmbeddings,   kNodeIds,  kBatchQueue, kRanks, kFeatureCache, kByClass, kFacts,
    kInitialModel, kNodeKeys, kSides,      kDates, kEvents,       kArrivals};

template <class T>
using BySegment = std::map<std::string, T, std::less<>>;

/// Each relation's graph, and the memory that it views.
struct SharedGraphs {
  std::vector<ArraySet> memory;
  Graphs views;
};

/// All that a worker needs, besides the JobConfig, to find its data in inherited descriptors.
struct SharedJob {
  /// The splits count an epoch's examples, and the feature type is that of the bytes shared.
  DatasetShape shape;
  BySegment<int> descriptors;
  Fingerprint fingerprint;
  Path checkpoint;  ///< The one that the queue starts from. Empty for the job's first step.
  /// The `write_stamp` of each segment that is a user's file and no copy of one.
  BySegment<std::string> stamps;

  /// Refuses to go on once one of those has been written to.
  void check_unchanged() const;
  /// The same, and reads samples of them, since a write through a mapping may leave a file's time.
  void check_contents() const;

  int descriptor(std::string_view name) const { return descriptors.at(std::string(name)); }
  bool graph_in_memory() const;
  /// The job as its refit sees it.
  SharedJob for_refit() const;
  /// Of one of the labels' arrays.
  std::string name_of(const ArraySpec& array) const {
    return Topology::name_of(array.name, shape.typed.target);
  }

  /// Empty if the job has no such segment. `to_pin` makes it writable, since not every GPU can pin
  /// memory that is mapped read-only.
  Mapping map(std::string_view name, bool to_pin = false) const;
  Mapping map(const ArraySpec& labels) const { return map(name_of(labels)); }
  /// All that it has of one relation's arrays.
  ArraySet map_relation(std::size_t relation, bool to_pin = false) const;
  SharedGraphs map_graphs(bool to_pin = false) const;
};

/// The segments that are the same for every job that holds a dataset in one way.
using DatasetArrays = BySegment<std::shared_ptr<SharedArray>>;

/// Those segments, each with the way that `plan` holds it: "mapped", "f16" and so on.
BySegment<std::string> dataset_segments(const JobConfig& config, const JobInputs& inputs,
                                        const MemoryPlan& plan);

/// A host's one copy of a job's data, and the job's empty queue.
struct LoadedJob {
  SharedJob shared;
  DatasetArrays arrays;
  BySegment<UniqueFd> owned;
  BySegment<std::uint64_t> segment_bytes;  ///< 0 for a mapped file.
  std::vector<std::string> warnings;
  std::string positive_class;  ///< Empty unless there are two.
  /// Jobs with other options have the same, if their graphs and features are the same.
  std::string data_digest;
  std::string validation_digest;  ///< Empty if it has no such examples.
};

/// Reads the dataset into shared memory as `plan` says, checking each value. Only mapped features
/// that no cache holds are left unread. Throws Error{Kind::kCancelled} soon after `stop` is
/// requested. Those of `cached` that another job has loaded are not read again. Refuses labels and
/// splits that can give no meaningful figure.
LoadedJob load_job(const JobConfig& config, const Dataset& dataset, const JobInputs& inputs,
                   std::optional<InputFile> initial_model, const MemoryPlan& plan,
                   const std::stop_token& stop, DatasetArrays cached = {});

/// Gives the job an empty queue, in place of any that it had, for the batches that follow `steps`.
void renew_queue(const JobConfig& config, LoadedJob& job, std::uint64_t steps = 0);

}  // namespace millrace
