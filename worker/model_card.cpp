#include "worker/model_card.h"

#include <fmt/ranges.h>

#include "base/error.h"
#include "base/text.h"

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

}  // namespace

Metadata model_card(const JobConfig& config, const DatasetShape& shape, const Objective& objective,
                    const DatasetTerms& terms) {
  Metadata card{
      {"format", "pt"},
      {"format_version", kModelFormatVersion},
      {"model", std::string(traits_of(config.model).name)},
      {"aggr", std::string(kReduceNames.at(static_cast<std::size_t>(config.reduce)))},
      {"in_channels", fmt::to_string(shape.feature_dim)},
      {"hidden_channels", fmt::to_string(config.hidden)},
      {"out_channels", fmt::to_string(shape.classes)},
      {"num_layers", fmt::to_string(config.fanout.size())},
      {"heads", fmt::to_string(config.heads)},
      {"residual", fmt::to_string(config.residual)},
      {"layer_norm", fmt::to_string(config.layer_norm)},
      {"dropout", fmt::to_string(config.dropout)},
      {"feature_dtype", std::string(name_of(config.feature_type.value_or(shape.feature_type)))},
      {"features", terms.features},
      {"task", std::string(name_of(shape.task))},
      {"sample_type", std::string(name_of(config.method))},
      {"fanout", fmt::format("{}", config.fanout)}};
  if (shape.task != Task::kLink) card["class_names"] = terms.class_names;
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
  return std::filesystem::is_directory(given, unknown) ? given / "model.safetensors" : given;
}

Inheritance inheritance(const SafetensorsFile& saved, const JobConfig& config,
                        const DatasetShape& shape, const DatasetTerms& terms) {
  const Metadata& theirs = saved.metadata();
  const Metadata ours = model_card(config, shape, {}, terms);
  const std::string& path = saved.file().path().native();
  if (!theirs.contains("format_version"))
    fail(Kind::kInvalid, "{} is not a model that Millrace saved. Give --init-from a run's folder.",
         path);
  if (theirs.at("format_version") != kModelFormatVersion) {
    fail(Kind::kInvalid, "{} has format version {}, and this release reads {}. Upgrade Millrace.",
         path, excerpt(theirs.at("format_version")), kModelFormatVersion);
  }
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
  if (value_of(theirs, "in_channels") != ours.at("in_channels")) {
    fail(Kind::kInvalid, "{} takes {} features, and {} has {}. Import it with the same columns.",
         path, excerpt(value_of(theirs, "in_channels")), config.dataset.native(),
         commas(shape.feature_dim));
  }
  if (names_differ(theirs, ours, "features")) {
    fail(Kind::kInvalid,
         "{} was trained on features with other names, order or categories than {} has. Import it "
         "with the same columns.",
         path, config.dataset.native());
  }
  if (value_of(theirs, "task") == ours.at("task") &&
      value_of(theirs, "out_channels") == ours.at("out_channels") &&
      !names_differ(theirs, ours, "class_names"))
    return {config.fanout.size()};
  return {config.fanout.size() - 1,
          fmt::format("{} predicts something else, so the last layer starts afresh.", path)};
}

}  // namespace millrace
