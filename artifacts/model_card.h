#pragma once

#include <optional>
#include <string>

#include "engine/dataset/id_hashes.h"
#include "engine/dataset/manifest.h"
#include "engine/features/encoding.h"
#include "engine/nn/safetensors.h"
#include "engine/tasks/link_score.h"
#include "job/config.h"

namespace millrace {

constexpr const char* kModelFile = "model.safetensors";

// The metadata in a model.safetensors. docs/models.md has its keys.

constexpr const char* kTrainedNodes = "trained_nodes";
constexpr const char* kTrainedUntil = "trained_until";

/// The format of a typed model. Any other has its job's revision.
constexpr int kTypedModelVersion = 3;
/// That of one with embeddings, or with a loss of links other than the logistic one.
constexpr int kEmbeddedModelVersion = 4;
/// The array of TrainedLinks, in a model that has seen more than its "edge_split" says.
constexpr const char* kTrainedLinks = "trained_links";

/// The metadata that record it, which are none for the logistic loss.
Metadata link_score_card(const JobConfig& config, const LinkScore& score);

/// What the node agent learns as it loads a job, and its trainers need.
struct JobFacts {
  Metadata card = {};  ///< The model's metadata that describe its data.
  std::size_t inherited_layers = 0;
  Label positive = 1;
  std::vector<float> baseline_prediction = {};
  /// The share of each class that an epoch trains on. Empty for all of each.
  std::vector<double> class_shares = {};
  std::vector<double> target_offsets = {};
};

/// Each table's columns and encoders.
void add_encodings(const Topology& topology, const std::vector<Encoding>& encodings,
                   Metadata& card);

Metadata model_card(const JobConfig& config, const DatasetShape& shape, const Objective& objective,
                    const JobFacts& facts);

/// A model's metadata as they were stored, and what messages call it.
struct SavedCard {
  Metadata metadata;
  std::string name;
};

/// kTrainedNodes, which may take megabytes, has an empty value in it.
SavedCard card_of(const SafetensorsFile& saved);

/// Empty for a model that does not record them.
NodeSet trained_nodes_of(const SafetensorsFile& saved);

/// What a file's metadata say.
struct ModelCard {
  JobConfig config;  ///< Its architecture, its sampler and its type of features.
  Objective objective;
  std::vector<std::string> class_names;  ///< One for each output. Their numbers, if it has none.
  /// Each relation's fanout is the one to predict with.
  Topology topology = {};
  std::vector<Encoding> encodings = {};  ///< By table.
  Fanout training_fanout = {};
  std::optional<std::size_t> positive = {};  ///< Of two classes.
  std::vector<float> logit_offsets = {};     ///< One for each output, as from `calibration`.
  std::vector<double> target_means = {};     ///< The objective's, with all their digits.
  /// With `config.edge_split`, it holds out the same edges of any graph.
  std::optional<std::uint64_t> split_seed = {};
  /// With times: the end of what it or a first model has learnt from.
  std::optional<Time> trained_until = {};
  LinkScore link_score = {};
  bool records_links = false;  ///< It has the array kTrainedLinks.
};

/// Refuses metadata that are not Millrace's, are a later release's, or are damaged.
ModelCard read_model_card(const SavedCard& saved);

/// Refuses a model that was trained on random values, or on a graph that was imported another way.
/// A model of revision 1 has always predicted then, and gets the warnings that this returns.
std::vector<std::string> check_model_suits(const SavedCard& saved, const Dataset& dataset);

/// The model file that a flag names, directly or by its run's folder.
Path model_file(const Path& given);

/// The one that the model in this file was trained on, by the result beside it.
Path dataset_of(const Path& model);

}  // namespace millrace
