#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/stored_json.h"

namespace millrace {

/// What a loader is to give, as python/millrace/loading sends it once it has checked it. Tables,
/// relations and targets go by their places in the schema, and -1 is none.
struct LoaderRequest {
  // The examples: nodes of `table`, or edges of `relation`. They are those of a `split`, those that
  // came with the request as files, or else all.
  int table = -1;
  int relation = -1;
  int target = -1;
  int split = -1;
  std::vector<std::string> files;  ///< Their names among the segments.
  std::vector<int> node_targets;   ///< Those that give every node of their table its label.

  std::size_t hops = 0;
  std::vector<std::vector<std::int32_t>> fanouts;  ///< By relation, from the seeds on.
  bool replace = false;
  bool weighted = false;
  bool disjoint = false;
  bool induced = false;
  bool timed = false;
  bool recent = false;
  bool sees_own_time = false;  ///< Even if the example is an event.
  bool hides_edges = false;
  double negatives = 0;  ///< For each edge.
  bool triplets = false;

  std::uint64_t batch_size = 1;
  bool shuffle = false;
  bool drop_last = false;
  std::uint64_t seed = 0;
  std::uint64_t rank = 0;
  std::uint64_t ranks = 1;

  std::string feature_store;
  std::string feature_dtype;  ///< Empty for the file's.
  std::string batch_dtype;
  bool no_scaling = false;
  std::string encoders;
  bool blocks = false;  ///< Edges are wanted in CSC form.
  int samplers = 1;
  std::uint64_t queue_slots = 2;
  int threads = 1;
  double stall_seconds = 0;
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LoaderRequest, table, relation, target, split, files,
                                   node_targets, hops, fanouts, replace, weighted, disjoint,
                                   induced, timed, recent, sees_own_time, hides_edges, negatives,
                                   triplets, batch_size, shuffle, drop_last, seed, rank, ranks,
                                   feature_store, feature_dtype, batch_dtype, no_scaling, encoders,
                                   blocks, samplers, queue_slots, threads, stall_seconds)

}  // namespace millrace
