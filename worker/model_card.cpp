#include "worker/model_card.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "worker/evaluation.h"
#include "worker/job_shape.h"

namespace millrace {
namespace {

constexpr const char* kModelFormatVersion = "1";

/// A key that is absent has this value.
std::string value_of(const Metadata& card, const std::string& key) {
  const Metadata usual{{"heads", "1"},          {"residual", "false"},
                       {"layer_norm", "false"}, {"task", "classification"},
                       {"class_names", "[]"},   {"features", "[]"}};
  if (card.contains(key)) return card.at(key);
  return usual.contains(key) ? usual.at(key) : "";
}

/// A list of names that only one of them has is no difference.
bool names_differ(const Metadata& one, const Metadata& other, const std::string& key) {
  return value_of(one, key) != value_of(other, key) && value_of(one, key) != "[]" &&
         value_of(other, key) != "[]";
}

void check_version(const SavedCard& saved) {
  const std::string version = value_of(saved.metadata, "format_version");
  const std::string& path = saved.name;
  if (version.empty())
    fail(Kind::kInvalid, "{} is not a model that Millrace saved. Give a run's folder.", path);
  if (version != kModelFormatVersion)
    fail(Kind::kInvalid, "{} has format version {}, and this release reads {}. Upgrade Millrace.",
         path, excerpt(version), kModelFormatVersion);
}

class CardReader {
 public:
  explicit CardReader(const SavedCard& saved) : saved_(&saved) {}

  bool has(const std::string& key) const { return saved_->metadata.contains(key); }

  template <class T>
  T value(const std::string& key, const std::function<bool(const T&)>& is_sound = {}) const {
    try {
      const std::string text = value_of(saved_->metadata, key);
      if (T read = nlohmann::json::parse(text).get<T>(); !is_sound || is_sound(read)) return read;
    } catch (const nlohmann::json::exception&) {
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

void read_sampler(const CardReader& card, JobConfig& config) {
  if (card.has("sample_type"))
    config.method =
        kMethodNames.at(card.choice<std::size_t>("sample_type", kMethodNames, &MethodName::name))
            .method;
  if (config.method != Method::kWalks) return;
  config.walks.count = card.count("num_random_walk", kMostVisits);
  config.walks.length = card.count("random_walk_length", kMostVisits / config.walks.count);
  config.walks.stop = card.value<double>("random_walk_restart_prob",
                                         [](double chance) { return chance >= 0 && chance <= 1; });
  config.fanout = card.value<Fanout>(
      "fanout", [&](const Fanout& fanout) { return fanout.size() == config.fanout.size(); });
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
std::vector<std::string_view> pyg_lacks(const JobConfig& config) {
  std::vector<std::string_view> lacks;
  if (config.residual) lacks.emplace_back("residual_connections");
  if (needs_weights(config.method)) lacks.emplace_back("weighted_sampling");
  if (config.method == Method::kWalks) lacks.emplace_back("random_walks");
  return lacks;
}

}  // namespace

ModelCard read_model_card(const SavedCard& saved) {
  check_version(saved);
  const CardReader card(saved);
  JobConfig config;
  config.model = card.choice<ModelKind>("model", kModels, &ModelTraits::name);
  if (config.model == ModelKind::kSage) config.reduce = card.choice<Reduce>("aggr", kReduceNames);
  config.hidden = card.count("hidden_channels", kMaxFeatureDim);
  config.heads = card.count("heads", config.hidden);
  if (config.hidden % config.heads != 0) card.refuse("heads");
  config.fanout.assign(card.count("num_layers", kMaxLayers), kAllNeighbors);
  config.residual = card.value<bool>("residual");
  config.layer_norm = card.value<bool>("layer_norm");
  config.feature_type = card.choice<FeatureType>(
      "feature_dtype", std::array{name_of(FeatureType::kF32), name_of(FeatureType::kF16)});
  read_sampler(card, config);
  read_prediction_fanout(card, config);

  Objective objective{card.choice<Task>("task", kTaskNames),
                      card.count("out_channels", kMaxClasses)};
  if (objective.task == Task::kRegression) {
    const auto one_each = [&](const std::vector<float>& values) {
      return values.size() == objective.outputs;
    };
    objective.means = card.value<std::vector<float>>("target_means", one_each);
    objective.deviations = card.value<std::vector<float>>("target_deviations", one_each);
  }
  auto names = card.value<std::vector<std::string>>("class_names");
  while (names.size() < objective.outputs) names.push_back(fmt::to_string(names.size()));
  names.resize(objective.outputs);
  return {config, objective, names};
}

void check_same_features(const SavedCard& saved, const Path& folder, const DatasetShape& shape,
                         const DatasetTerms& terms) {
  const std::string& path = saved.name;
  if (names_differ(saved.metadata, {{"features", terms.features}}, "features")) {
    const auto theirs = CardReader(saved).value<std::vector<nlohmann::json>>("features");
    const auto ours = nlohmann::json::parse(terms.features);
    for (std::size_t i = 0; ours.is_array() && i < std::min(theirs.size(), ours.size()); ++i) {
      if (theirs[i] == ours[i]) continue;
      fail(Kind::kInvalid,
           "{} was trained on other features than {} has. Its column {} is {:.300}, and the "
           "dataset's {:.300}.\n"
           "Import it with the same columns, in the same order. --categories-from gives it the "
           "categories of the dataset that the model was trained on.",
           path, folder.native(), i + 1, theirs[i].dump(-1, ' ', true),
           ours[i].dump(-1, ' ', true));
    }
  }
  if (const std::uint64_t width = CardReader(saved).count("in_channels", kMaxFeatureDim);
      width != shape.feature_dim) {
    fail(Kind::kInvalid, "{} takes {}, and {} has {}. Import it with the same columns.", path,
         counted(width, "feature"), folder.native(), commas(shape.feature_dim));
  }
}

std::vector<std::string> doubts_about(const SavedCard& saved, const Path& folder,
                                      const DatasetTerms& terms) {
  std::vector<std::string> doubts;
  if (const std::string random = value_of(saved.metadata, "random"); !random.empty())
    doubts.push_back(
        fmt::format("{} was trained on random {:.20}, since its dataset had none, so its "
                    "predictions mean nothing.",
                    saved.name, random));
  const std::string undirected = value_of(saved.metadata, "undirected");
  if (!undirected.empty() && !terms.undirected.empty() && undirected != terms.undirected)
    doubts.push_back(
        fmt::format("{} was trained on a graph that was imported {} --undirected, and {} was not. "
                    "Unless its edges came in both directions, import it the same way.",
                    saved.name, undirected == "true" ? "with" : "without", folder.native()));
  return doubts;
}

Metadata model_card(const JobConfig& config, const DatasetShape& shape, const Objective& objective,
                    const DatasetTerms& terms) {
  Metadata card{
      {"format", "pt"},
      {"format_version", kModelFormatVersion},
      {"model", std::string(traits_of(config.model).name)},
      {"aggr", sampling_of(config).self_loops
                   ? "add"
                   : std::string(kReduceNames.at(static_cast<std::size_t>(config.reduce)))},
      {"in_channels", fmt::to_string(shape.feature_dim)},
      {"hidden_channels", fmt::to_string(config.hidden)},
      {"out_channels", fmt::to_string(shape.classes)},
      {"num_layers", fmt::to_string(config.fanout.size())},
      {"heads", fmt::to_string(config.heads)},
      {"residual", fmt::to_string(config.residual)},
      {"layer_norm", fmt::to_string(config.layer_norm)},
      {"dropout", fmt::to_string(config.dropout)},
      {"feature_dtype", std::string(name_of(held_type(config, shape)))},
      {"features", terms.features},
      {"task", std::string(name_of(shape.task))},
      {"sample_type", std::string(name_of(config.method))},
      {"fanout", fmt::format("{}", config.fanout)}};
  if (config.revision >= 2) {
    card["predict_fanout"] = fmt::format("{}", prediction_fanout(config));
    card["seed"] = fmt::to_string(config.seed);
    if (const auto lacks = pyg_lacks(config); !lacks.empty())
      card[kNotInPyg] = fmt::to_string(fmt::join(lacks, "_and_"));
  }
  if (!terms.stand_ins.empty()) card["random"] = terms.stand_ins;
  if (!terms.undirected.empty()) card["undirected"] = terms.undirected;
  if (shape.task == Task::kLink) {
    card["edge_split"] = fmt::format("{} by {}seed {}", fmt::join(config.edge_split, ","),
                                     config.revision >= 2 ? "ids and " : "", config.seed);
  } else {
    card["class_names"] = terms.class_names;
  }
  if (shape.task == Task::kRegression) {
    card["target_means"] = fmt::format("{}", objective.means);
    card["target_deviations"] = fmt::format("{}", objective.deviations);
  }
  if (config.method == Method::kWalks) {
    card["num_random_walk"] = fmt::to_string(config.walks.count);
    card["random_walk_length"] = fmt::to_string(config.walks.length);
    card["random_walk_restart_prob"] = fmt::to_string(config.walks.stop);
  }
  return card;
}

Path model_file(const Path& given) {
  std::error_code unknown;
  return std::filesystem::is_directory(given, unknown) ? given / kModelFile : given;
}

Inheritance inheritance(const SavedCard& saved, const JobConfig& config, const DatasetShape& shape,
                        const DatasetTerms& terms) {
  const Metadata& theirs = saved.metadata;
  const Metadata ours = model_card(config, shape, {}, terms);
  const std::string& path = saved.name;
  check_version(saved);
  std::vector<std::string> changes;
  for (const auto& [key, flag] : {std::pair("model", "--model"),
                                  {"aggr", "--aggregation"},
                                  {"hidden_channels", "--hidden"},
                                  {"num_layers", "numbers in --fanout"},
                                  {"heads", "--heads"},
                                  {"residual", "--residual"},
                                  {"layer_norm", "--layer-norm"}}) {
    if (value_of(theirs, key) != ours.at(key))
      changes.push_back(
          fmt::format("{} {} (now {})", flag, excerpt(value_of(theirs, key)), ours.at(key)));
  }
  if (!changes.empty())
    fail(Kind::kInvalid,
         "{} is of another architecture: it has {}.\nGive the flags that it was trained with.",
         path, fmt::join(changes, ", "));
  check_same_features(saved, config.dataset, shape, terms);
  if (theirs.contains("edge_split") && ours.contains("edge_split") &&
      theirs.at("edge_split") != ours.at("edge_split")) {
    return {config.fanout.size(),
            fmt::format("{} was trained on the edge split {}. If that was of this graph, it has "
                        "seen these test edges, and the results will read too high. Give the same "
                        "--edge-split and --seed.",
                        path, excerpt(theirs.at("edge_split")))};
  }
  if (value_of(theirs, "task") == ours.at("task") &&
      value_of(theirs, "out_channels") == ours.at("out_channels") &&
      !names_differ(theirs, ours, "class_names"))
    return {config.fanout.size()};
  return {config.fanout.size() - 1,
          fmt::format("{} predicts something else, so the last layer starts afresh.", path)};
}

}  // namespace millrace
