#pragma once

#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "engine/dataset/node_set.h"
#include "engine/task/label_checks.h"
#include "worker/job_inputs.h"

namespace millrace {

/// What the node learns as it loads a job, and its trainers need.
struct JobFacts {
  Metadata card = {};  ///< The model's metadata that describe its data.
  std::size_t inherited_layers = 0;
  Label positive = 1;
  std::vector<float> trivial_guess = {};
  /// The share of each class that an epoch trains on. Empty for all of each.
  std::vector<double> class_shares = {};
  std::vector<double> target_offsets = {};
};

/// Those that need no label.
JobFacts facts_of(const JobConfig& config, const Dataset& dataset, const JobInputs& inputs);

/// Adds the rest. `trained` has the nodes that a first model has seen, and gets this job's.
void add_label_facts(const JobConfig& config, const Dataset& dataset, const LabelledNodes& labelled,
                     NodeSet trained, const std::stop_token& stop, JobFacts& facts);

/// For shared memory, and back.
std::string serialize(const JobFacts& facts);
JobFacts parse_facts(std::span<const char> text);

}  // namespace millrace
