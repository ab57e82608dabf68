#pragma once

#include <span>
#include <stop_token>
#include <string>

#include "engine/dataset/id_hashes.h"
#include "store/job_inputs.h"
#include "store/label_checks.h"

namespace millrace {

// `dataset` is the job's subject.

/// Those that need no label.
JobFacts facts_of(const JobConfig& config, const Dataset& dataset, const JobInputs& inputs);

/// Adds the rest.
void add_label_facts(const JobConfig& config, const Dataset& dataset, const LabelledNodes& labelled,
                     JobFacts& facts);

/// `trained` has the nodes that a first model has seen, and gets this job's, which are rows of
/// `table`.
void record_trained_nodes(const JobConfig& config, const Dataset& dataset,
                          const LabelledNodes& labelled, const std::string& table, NodeSet trained,
                          const std::stop_token& stop, JobFacts& facts);

/// For shared memory, and back.
std::string serialize(const JobFacts& facts);
JobFacts parse_facts(std::span<const char> text);

}  // namespace millrace
