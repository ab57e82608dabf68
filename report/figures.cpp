#include "report/figures.h"

#include <fmt/ranges.h>

#include <cmath>
#include <filesystem>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/text.h"
#include "engine/tasks/metrics.h"
#include "job/evaluation.h"

namespace millrace {
namespace {

/// "test", or else "valid".
std::string judged_split(const Figures& result) {
  return part_at(result, "/test_measures").empty() ? "valid" : "test";
}

}  // namespace

Figures read_result(const Path& run) {
  const Path file =
      (std::filesystem::is_regular_file(run) ? run.parent_path() : run) / "result.json";
  if (!entry_exists(file))
    fail(Kind::kInvalid,
         "there is no {}. Give the folder of a run that has ended. For a server's job, fetch it "
         "first.",
         file.native());
  const std::string text = InputFile(file).read_text(16 * kMiB);
  Figures result =
      json_depth(text) > 16 ? Figures() : Figures::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!part_at(result, "/options").is_object() || text_at(result, "/kind") == "prediction")
    fail(Kind::kInvalid, "{} is not the result of a training run.", file.native());
  return result;
}

const Figures& part_at(const Figures& json, std::string_view pointer) {
  static const Figures kNothing;
  const Figures::json_pointer place{std::string(pointer)};
  return json.contains(place) ? json[place] : kNothing;
}

std::optional<double> number_at(const Figures& json, const std::string& pointer) {
  const Figures& part = part_at(json, pointer);
  return part.is_number() ? std::optional(part.get<double>()) : std::nullopt;
}

std::string text_at(const Figures& json, const std::string& pointer) {
  const Figures& part = part_at(json, pointer);
  Cells items;
  // A value that is no list is iterated as one item, and null as none.
  for (const Figures& item : part)
    items.push_back(item.is_string() ? item.get<std::string>() : item.dump());
  return fmt::to_string(fmt::join(items, ","));
}

std::string figure_text(std::optional<double> value) {
  if (!value) return "";
  const double size = std::abs(*value);
  if (size >= 1000 && size < 1e15) return (*value < 0 ? "-" : "") + commas(std::llround(size));
  return size < 1 && (size >= 0.001 || size == 0) ? fmt::format("{:.4f}", *value)
                                                  : fmt::format("{:#.4g}", *value);
}

std::string cost_text(double cost) {
  return fmt::format("{:.4f}", std::abs(cost) < 0.00005 ? 0 : cost);
}

bool lower_is_better(std::string_view metric) {
  return lower_is_better(
      static_cast<Metric>(std::ranges::find(kMetricNames, metric) - kMetricNames.begin()));
}

std::string selection_metric(const Figures& result) {
  for (const char* const key : {"/selected_by", "/options/select_metric"}) {
    const std::string name = text_at(result, key);
    if (std::ranges::count(kMetricNames, name) > 0 && number_at(result, "/valid_measures/" + name))
      return name;
  }
  for (const std::string name : {"micro_f1", "accuracy", "roc_auc", "rmse"}) {
    if (number_at(result, "/valid_measures/" + name)) return name;
  }
  return "loss";
}

Verdict verdict_of(const Figures& result) {
  const std::string split = judged_split(result);
  const std::string metric = text_at(result, "/judged_by");
  const auto score = [&](std::string_view of) {
    return number_at(result, fmt::format("/{}_{}/{}", split, of, metric));
  };
  const Figures& beats = part_at(result, "/beats_baseline");
  if (!beats.is_boolean() || !score("measures"))
    return {std::nullopt, "No verdict", {"The model was not measured against a baseline."}};
  Verdict verdict{
      beats.get<bool>(),
      beats.get<bool>() ? "The model beats the baseline" : "The model does not beat the baseline",
      {}};
  const double sign = lower_is_better(metric) ? -1 : 1;
  const bool leads = sign * score("measures").value_or(0) > sign * score("baseline").value_or(0);
  verdict.sentences.push_back(fmt::format(
      "Its {} {} is {}, and the baseline, {}, gets {}.{}", split == "test" ? "test" : "validation",
      metric, figure_text(score("measures")), text_at(result, "/baseline"),
      figure_text(score("baseline")), beats == false && leads ? " That gain is within luck." : ""));
  const std::optional<double> recall = number_at(result, "/" + split + "_measures/recall@20");
  if (const auto popular = number_at(result, "/" + split + "_baseline/recall@20");
      recall && popular > recall && beats == true)
    verdict.sentences.push_back(
        fmt::format("Its suggestions are worse than the most popular targets: its recall@20 is {}, "
                    "and theirs {}.",
                    figure_text(recall), figure_text(popular)));
  for (const auto& [key, name] : {std::pair("adamic_adar", "Counting common neighbours"),
                                  {"without_graph", "The same model without the graph"}}) {
    if (const std::optional<double> other = score(key))
      verdict.sentences.push_back(fmt::format(
          "{} gets {}{}.", name, figure_text(other),
          sign * *other >= sign * score("measures").value_or(0) ? ", which is no worse" : ""));
  }
  if (const auto advice = leak_advice(metric, score("measures").value_or(0));
      !advice.empty() && beats == true)
    verdict.sentences.emplace_back(advice);
  if (text_at(result, "/refitted") == "true")
    verdict.sentences.emplace_back(
        "These figures are from before the saved model was trained again on all the splits.");
  return verdict;
}

TextTable measures_table(const Figures& result) {
  const std::string split = judged_split(result);
  std::vector<std::pair<std::string, std::string>> columns{
      {"valid_measures", "validation"},
      {"test_measures", "test"},
      {split + "_baseline", "baseline"},
      {split + "_adamic_adar", "common neighbours"},
      {split + "_without_graph", "without the graph"}};
  std::erase_if(columns,
                [&](const auto& column) { return part_at(result, "/" + column.first).empty(); });
  TextTable table{{{"metric"}}};
  for (const auto& [key, title] : columns) table.rows[0].push_back(title);
  for (const std::string_view metric : kMetricNames) {
    if (!number_at(result, fmt::format("/{}_measures/{}", split, metric))) continue;
    Cells& row = table.rows.emplace_back(1, std::string(metric));
    for (const auto& [key, title] : columns)
      row.push_back(figure_text(number_at(result, fmt::format("/{}/{}", key, metric))));
  }
  return table;
}

}  // namespace millrace
