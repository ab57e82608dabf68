#include "artifacts/model_card.h"

#include <fmt/ranges.h>

#include "base/error.h"
#include "base/text.h"
#include "engine/features/graph_inputs.h"
#include "engine/sampling/methods.h"
#include "engine/stored_json.h"
#include "job/evaluation.h"
#include "job/options.h"
#include "job/shapes.h"

namespace millrace {
namespace {

/// Empty if the key is absent.
std::string value_of(const Metadata& card, const std::string& key) {
  return card.contains(key) ? card.at(key) : "";
}

int revision_of(const SavedCard& saved) {
  const std::string version = value_of(saved.metadata, "format_version");
  const std::string& path = saved.name;
  if (version.empty())
    fail(Kind::kInvalid, "{} is not a model that Millrace saved. Give a run's folder.", path);
  for (int known = 1; known <= kEmbeddedModelVersion; ++known) {
    if (version == fmt::to_string(known)) return std::min(known, kRevision);
  }
  fail(Kind::kInvalid,
       "{} has format version {}, and this release reads up to {}. Upgrade Millrace.", path,
       excerpt(version), kEmbeddedModelVersion);
}

/// The options of a model's architecture, under their keys in its metadata. Its encoders hold
/// --degree-input, and only a model that has embeddings names those.
std::map<std::string, const Option*> architecture_keys() {
  std::map<std::string, const Option*> keys{{"aggr", find_option("aggregation")},
                                            {"hidden_channels", find_option("hidden")}};
  for (const Option& option : options()) {
    if (option.architecture && option.key != "aggregation" && option.key != "hidden" &&
        option.key != "degree_input" && option.key != "node_embeddings")
      keys.emplace(option.key, &option);
  }
  return keys;
}

class CardReader {
 public:
  explicit CardReader(const SavedCard& saved) : saved_(&saved) {}

  bool has(const std::string& key) const { return saved_->metadata.contains(key); }

  template <class T>
  T value(const std::string& key, const std::function<bool(const T&)>& is_sound = {}) const {
    try {
      const std::string text = value_of(saved_->metadata, key);
      if (T read = StoredJson::parse(text).get<T>(); !is_sound || is_sound(read)) return read;
    } catch (const StoredJson::exception&) {
      refuse(key);
    }
    refuse(key);
  }

  std::uint64_t count(const std::string& key, std::uint64_t most) const {
    return value<std::uint64_t>(
        key, [&](std::uint64_t number) { return number >= 1 && number <= most; });
  }

  template <class Enum, class Names, class NameOf = std::identity>
  Enum choice(const std::string& key, const Names& names, NameOf name_of = {}) const {
    const auto found = std::ranges::find(names, value_of(saved_->metadata, key), name_of);
    if (found == names.end()) refuse(key);
    return static_cast<Enum>(found - names.begin());
  }

  [[noreturn]] void refuse(const std::string& key) const {
    fail(Kind::kInvalid,
         "{} has the {} {}, which this release cannot use. It is damaged, or a later release's.",
         saved_->name, key, excerpt(value_of(saved_->metadata, key)));
  }

 private:
  const SavedCard* saved_;
};

Encoding read_encoding(const CardReader& card, const SavedCard& saved, int revision,
                       const Topology::Table& table) {
  const auto key = [&](std::string_view kind) { return Topology::name_of(kind, table.name); };
  std::vector<Column> columns;
  try {
    columns = parse_columns(value_of(saved.metadata, key("features")));
  } catch (const std::exception&) {
    card.refuse(key("features"));
  }
  const std::uint64_t inputs =
      table.name.empty() ? card.count("in_channels", kMaxFeatureDim) : table.width;
  const auto is_small = [](std::uint64_t values) { return values <= 2 * kMaxFeatureDim; };
  const std::uint64_t values =
      revision < 2 ? inputs : card.value<std::uint64_t>(key("feature_values"), is_small);
  Encoding encoding = copy_of(std::move(columns), values);
  if (encoding.values() != values) card.refuse(key("features"));
  if (revision < 2 || value_of(saved.metadata, key("fill")) == "null") {
    encoding.fill = NAN;
  } else if (card.has(key("fill"))) {
    encoding.fill = card.value<double>(key("fill"));
  }
  if (revision < 2) return encoding;
  if (card.has(key("missing")))
    encoding.missing_words = card.value<std::vector<std::string>>(key("missing"));
  encoding.encoders = parse_encoders(value_of(saved.metadata, key("encoders")), values)
                          .value_or(std::vector<Encoder>());
  if (encoding.inputs() != inputs) card.refuse(key("encoders"));
  return encoding;
}

void read_inputs(const CardReader& card, const SavedCard& saved, ModelCard& read) {
  JobConfig& config = read.config;
  const bool typed = card.has("topology") || value_of(saved.metadata, "format_version") ==
                                                 fmt::to_string(kTypedModelVersion);
  if (typed) {
    const std::optional<Topology> topology = parse_topology(value_of(saved.metadata, "topology"));
    if (!topology || topology->links.has_value() != read.objective.task->on_links())
      card.refuse("topology");
    if (!config.model->describe_typed) card.refuse("model");
    read.topology = *topology;
  }
  for (const Topology::Table& table : read.topology.tables)
    read.encodings.push_back(read_encoding(card, saved, config.revision, table));
  if (encoding_order(read.topology, read.encodings).size() < read.encodings.size())
    card.refuse(typed ? "topology" : "encoders");
  for (std::size_t place = 0; const Topology::Table& table : read.topology.tables) {
    const std::uint32_t ages = read.encodings[place++].ages();
    if (table.dates > 0 && table.dates != ages && (table.dates != ages + 1 || !table.timed))
      card.refuse("topology");
  }
  const bool times_suit = read.topology.timing
                              ? std::ranges::count(kTimedSamplers, config.sample_type) > 0
                              : config.sample_type != &kRecent;
  if (!times_suit) card.refuse("sample_type");
  config.degree_input = typed ? card.value<bool>("degree_input") : read.encodings[0].has_degree();
  if (card.has("relation_fanout")) config.relation_fanout = saved.metadata.at("relation_fanout");
}

void read_embeddings(const CardReader& card, ModelCard& read) {
  JobConfig& config = read.config;
  if (card.has("node_embeddings"))
    config.node_embeddings = card.count("node_embeddings", kWidestEmbedding);
  Topology& topology = read.topology;
  if (!topology.typed()) topology.tables[0].learned = config.node_embeddings;
  const auto suits = [&](const Topology::Table& table) {
    return table.of_edges || table.learned == config.hidden;
  };
  const bool keeps_width =
      std::ranges::all_of(topology.tables, suits) && !topology.timing &&
      (!read.objective.task->on_links() || read.objective.outputs == config.hidden);
  if (topology.embedding_width() != config.node_embeddings ||
      (config.model->only_embeddings && !keeps_width))
    card.refuse("node_embeddings");
}

void read_link_score(const CardReader& card, ModelCard& read) {
  if (!card.has("loss")) return;
  read.config.loss = card.choice<LinkLoss>("loss", kLinkLossNames);
  if (!read.objective.task->on_links() ||
      (read.topology.timing && read.config.loss == LinkLoss::kSoftmax))
    card.refuse("loss");
  const auto [product, scorer, offset, power] = card.value<std::array<float, 4>>("link_score");
  read.link_score = {product, scorer, offset, power};
}

void read_edge_split(const CardReader& card, const std::string& text, ModelCard& read) {
  constexpr std::string_view kByIds = " by ids and seed ";
  const std::size_t at = text.find(kByIds);
  if (at == std::string::npos) return;
  try {
    StoredJson::parse("[" + text.substr(0, at) + "]").get_to(read.config.edge_split);
    read.split_seed = StoredJson::parse(text.substr(at + kByIds.size())).get<std::uint64_t>();
  } catch (const StoredJson::exception&) {
    card.refuse("edge_split");
  }
}

void read_sampler(const CardReader& card, JobConfig& config) {
  config.sample_type = kSamplerChoices.at(
      card.choice<std::size_t>("sample_type", kSamplerChoices, &SamplerType::name));
  if (!config.sample_type->walks) return;
  config.num_random_walk = card.count("num_random_walk", kMostVisits);
  config.random_walk_length =
      card.count("random_walk_length", kMostVisits / config.num_random_walk);
  config.random_walk_restart_prob = card.value<double>(
      "random_walk_restart_prob", [](double chance) { return chance >= 0 && chance <= 1; });
}

/// Sets `eval_fanout` to what predictions sample by.
void read_prediction_fanout(const CardReader& card, JobConfig& config) {
  config.eval_fanout = config.fanout;
  if (!card.has("predict_fanout")) return;
  config.eval_fanout = card.value<Fanout>("predict_fanout", [&](const Fanout& fanout) {
    return fanout.size() == config.fanout.size() && std::ranges::min(fanout) >= kAllNeighbors;
  });
  config.seed = card.value<std::uint64_t>("seed");
}

/// What a model uses that PyG's class for it cannot compute.
std::vector<std::string_view> pyg_lacks(const JobConfig& config, const Topology& topology) {
  std::vector<std::string_view> lacks;
  if (topology.has_edge_features()) lacks.emplace_back("edge_features");
  if (topology.on_edges()) lacks.emplace_back("a_head_for_edges");
  if (topology.timing) lacks.emplace_back("times");
  if (config.node_embeddings > 0) lacks.emplace_back("node_embeddings");
  if (config.pair_features) lacks.emplace_back("pair_features");
  if (config.residual) lacks.emplace_back("residual_connections");
  if (config.sample_type->weighted) lacks.emplace_back("weighted_sampling");
  if (config.sample_type->walks) lacks.emplace_back("random_walks");
  return lacks;
}

void add_topology(const JobConfig& config, Topology topology, Metadata& card) {
  const Fanout common = prediction_fanout(config, topology);
  for (Topology::Relation& relation : topology.relations) {
    if (relation.fanout.empty() || (config.eval_fanout.empty() && common == config.fanout))
      continue;
    relation.fanout.resize(common.size(), relation.fanout[0]);
    for (std::size_t layer = 0; layer < common.size(); ++layer) {
      if (relation.fanout[layer] != 0) relation.fanout[layer] = common[layer];
    }
  }
  // How a job holds its features changes no weight, and so must not change the file.
  for (Topology::Table& table : topology.tables) table.type = FeatureType::kF32;
  card.erase("in_channels");
  card["format_version"] = fmt::to_string(kTypedModelVersion);
  card["topology"] = to_json(topology);
  card["degree_input"] = fmt::to_string(config.degree_input);
  if (config.relation_fanout) card["relation_fanout"] = *config.relation_fanout;
}

}  // namespace

ModelCard read_model_card(const SavedCard& saved) {
  const CardReader card(saved);
  JobConfig config;
  config.revision = revision_of(saved);
  for (const auto& [key, option] : architecture_keys()) {
    // A model that is older than an option had its default. "add" is PyG's word, for other models.
    const Words words{value_of(saved.metadata, key)};
    if (!card.has(key) || (key == "aggr" && words[0] == "add")) continue;
    try {
      option->check(words);
      option->write(config, words);
    } catch (const Error&) {
      card.refuse(key);
    }
    if (option->get(config) != words) card.refuse(key);
  }
  if (config.hidden % config.heads != 0) card.refuse("heads");
  config.fanout.assign(card.count("num_layers", kMaxLayers), kAllNeighbors);
  config.feature_dtype = card.choice<FeatureType>("feature_dtype", kFeatureTypeNames);
  read_sampler(card, config);
  const auto fanout = card.value<Fanout>(
      "fanout", [&](const Fanout& numbers) { return numbers.size() == config.fanout.size(); });
  if (config.sample_type->walks) config.fanout = fanout;
  read_prediction_fanout(card, config);

  Objective objective{kTaskTypes.at(card.choice<std::size_t>("task", kTaskTypes, &Task::name)),
                      card.count("out_channels", kMaxClasses)};
  if (objective.task->labels == LabelKind::kValues) {
    const auto one_each = [&](const std::vector<float>& values) {
      return values.size() == objective.outputs;
    };
    objective.means = card.value<std::vector<float>>("target_means", one_each);
    objective.deviations = card.value<std::vector<float>>("target_deviations", one_each);
  }
  std::vector<std::string> names;
  if (card.has("class_names")) names = card.value<std::vector<std::string>>("class_names");
  while (names.size() < objective.outputs) names.push_back(fmt::to_string(names.size()));
  names.resize(objective.outputs);

  ModelCard read{config, objective, names};
  read_inputs(card, saved, read);
  read_embeddings(card, read);
  read_link_score(card, read);
  read.records_links = card.has("records_links");
  read.training_fanout = fanout;
  if (objective.task->labels == LabelKind::kValues)
    read.target_means = card.value<std::vector<double>>("target_means");
  read.logit_offsets.resize(objective.outputs);
  if (card.has("logit_offsets"))
    read.logit_offsets = card.value<std::vector<float>>(
        "logit_offsets",
        [&](const std::vector<float>& offsets) { return offsets.size() == objective.outputs; });
  if (card.has("positive_class")) read.positive = card.choice<std::size_t>("positive_class", names);
  read_edge_split(card, value_of(saved.metadata, "edge_split"), read);
  if (card.has("pair_features"))
    read.config.pair_features =
        card.value<bool>("pair_features", [&](bool /*has*/) { return objective.task->on_links(); });
  if (card.has(kTrainedUntil)) read.trained_until = card.value<Time>(kTrainedUntil);
  return read;
}

SavedCard card_of(const SafetensorsFile& saved) {
  SavedCard card{{}, saved.file().path()};
  for (const auto& [key, value] : saved.metadata())
    card.metadata[key] = key == kTrainedNodes ? std::string() : value;
  return card;
}

NodeSet trained_nodes_of(const SafetensorsFile& saved) {
  std::optional<NodeSet> nodes = NodeSet::parse(value_of(saved.metadata(), kTrainedNodes));
  if (!nodes)
    fail(Kind::kInvalid, "the {} of {} are damaged. Copy it again.", kTrainedNodes,
         saved.file().path().native());
  return std::move(*nodes);
}

std::vector<std::string> check_model_suits(const SavedCard& saved, const Dataset& dataset) {
  std::vector<std::string> problems;
  if (const std::string random = value_of(saved.metadata, "random"); !random.empty())
    problems.push_back(
        fmt::format("{} was trained on random {:.20}, since its dataset had none, so its "
                    "predictions mean nothing. Train on a dataset that has them.",
                    saved.name, random));
  const std::string undirected = value_of(saved.metadata, "undirected");
  const std::string& ours = dataset.manifest.undirected;
  if (!undirected.empty() && !ours.empty() && undirected != ours)
    problems.push_back(fmt::format(
        "{} was trained on a graph that was imported {} --undirected, and {} was not. "
        "Import it the same way.",
        saved.name, undirected == "true" ? "with" : "without", dataset.folder.native()));
  if (!problems.empty() && revision_of(saved) >= 2) throw Error(Kind::kInvalid, problems.front());
  return problems;
}

void add_encodings(const Topology& topology, const std::vector<Encoding>& encodings,
                   Metadata& card) {
  for (std::size_t table = 0; const Encoding& encoding : encodings) {
    const std::string& name = topology.tables[table++].name;
    const auto key = [&](std::string_view kind) { return Topology::name_of(kind, name); };
    card[key("features")] = columns_json(encoding.columns);
    card[key("feature_values")] = fmt::to_string(encoding.values());
    card[key("encoders")] = encoders_json(encoding.encoders);
    if (encoding.fill) card[key("fill")] = StoredJson(*encoding.fill).dump();
    if (!encoding.missing_words.empty())
      card[key("missing")] = StoredJson(encoding.missing_words).dump();
  }
}

Metadata model_card(const JobConfig& config, const DatasetShape& shape, const Objective& objective,
                    const JobFacts& facts) {
  Metadata card{{"format", "pt"},
                {"format_version", fmt::to_string(config.revision)},
                {"in_channels", fmt::to_string(shape.feature_dim)},
                {"out_channels", fmt::to_string(shape.classes)},
                {"num_layers", fmt::to_string(config.fanout.size())},
                {"dropout", fmt::to_string(config.dropout)},
                {"feature_dtype", std::string(name_of(held_type(config, shape)))},
                {"task", std::string(shape.task->name)},
                {"sample_type", std::string(config.sample_type->name)},
                {"fanout", fmt::format("{}", config.fanout)}};
  for (const auto& [key, option] : architecture_keys()) card[key] = option->get(config).at(0);
  if (config.model->edge_values != EdgeValues::kMean) card["aggr"] = "add";
  if (config.revision >= 2) {
    card["predict_fanout"] = fmt::format("{}", prediction_fanout(config, shape.typed));
    card["seed"] = fmt::to_string(config.seed);
    if (const auto lacks = pyg_lacks(config, shape.typed); !lacks.empty())
      card[kNotInPyg] = fmt::to_string(fmt::join(lacks, "_and_"));
  }
  if (config.pair_features) card["pair_features"] = "true";
  if (shape.typed.typed()) add_topology(config, shape.typed, card);
  if (config.node_embeddings > 0) card["node_embeddings"] = fmt::to_string(config.node_embeddings);
  if (config.node_embeddings > 0 || config.loss != LinkLoss::kLogistic)
    card["format_version"] = fmt::to_string(kEmbeddedModelVersion);
  card.insert(facts.card.begin(), facts.card.end());
  if (shape.task->labels == LabelKind::kValues) {
    card["target_means"] = fmt::format("{}", objective.means);
    if (!facts.target_offsets.empty()) {
      std::vector<double> means = facts.target_offsets;
      for (std::size_t i = 0; i < means.size(); ++i) means[i] += objective.means.at(i);
      card["target_means"] = fmt::format("{}", means);
    }
    card["target_deviations"] = fmt::format("{}", objective.deviations);
  }
  if (const std::vector offsets = calibration(objective, facts.class_shares);
      !offsets.empty() && config.revision >= 2)
    card["logit_offsets"] = fmt::format("{}", offsets);
  if (config.sample_type->walks) {
    card["num_random_walk"] = fmt::to_string(config.num_random_walk);
    card["random_walk_length"] = fmt::to_string(config.random_walk_length);
    card["random_walk_restart_prob"] = fmt::to_string(config.random_walk_restart_prob);
  }
  return card;
}

Metadata link_score_card(const JobConfig& config, const LinkScore& score) {
  if (config.loss == LinkLoss::kLogistic) return {};
  return {{"loss", std::string(kLinkLossNames.at(static_cast<std::size_t>(config.loss)))},
          {"link_score", fmt::format("[{}, {}, {}, {}]", score.product, score.scorer, score.offset,
                                     score.length_power)}};
}

Path model_file(const Path& given) {
  std::error_code unknown;
  return std::filesystem::is_directory(given, unknown) ? given / kModelFile : given;
}

Path dataset_of(const Path& model) {
  const Path result = model.parent_path() / "result.json";
  if (entry_exists(result)) {
    const auto json = nlohmann::json::parse(InputFile(result).read_text(16 * kMiB), nullptr,
                                            /*allow_exceptions=*/false);
    const nlohmann::json::json_pointer key("/options/dataset");
    if (json.contains(key) && json[key].is_string()) {
      const Path folder = json[key].get<std::string>();
      if (folder.is_absolute() && entry_exists(folder)) return folder;
      fail(Kind::kInvalid, "the run was trained on {}, which is {}. Give --dataset.",
           folder.native(), folder.is_absolute() ? "not here" : "under its server's data root");
    }
  }
  fail(Kind::kInvalid, "no result.json beside {} names its dataset. Give --dataset.",
       model.native());
}

}  // namespace millrace
