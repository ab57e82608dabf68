#include "report/reports.h"

#include <fmt/ranges.h>

#include <boost/algorithm/string/replace.hpp>
#include <cmath>

#include "base/text.h"
#include "report/chart.h"
#include "report/plots.h"

namespace millrace {
namespace {

Html wide(const Html& inner) {
  return inner.empty() ? Html() : Html::element(R"(div class="wide")", inner);
}

/// With the state of a run that did not succeed, and the warnings.
Html verdict_box(const Figures& result) {
  const Verdict verdict = verdict_of(result);
  Html inner = Html::element("strong", verdict.headline);
  for (const std::string& sentence : verdict.sentences) inner += Html::element("p", sentence);
  if (const std::string state = text_at(result, "/state"); state != "succeeded")
    inner += Html::element("p", fmt::format("The run is {}. {}", state, text_at(result, "/error")));
  for (const Figures& warning : part_at(result, "/warnings"))
    inner += Html::element("p", "Warning: " + text_at(warning, ""));
  const char* tone = "";
  if (verdict.beats) tone = *verdict.beats ? " good" : " bad";
  return Html::element(fmt::format(R"(div class="verdict{}")", tone), inner);
}

Html measures_panel(const Figures& result) {
  const TextTable table = measures_table(result);
  const std::string positive = text_at(result, "/positive_class");
  const Html whole = panel("Measures", table.rows.size() > 1 ? table.html() : Html(),
                           positive.empty() ? "" : "The positive class is " + positive + ".");
  return table.rows[0].size() > 5 ? wide(whole) : whole;
}

Html curve_panels(const Figures& result, const std::vector<std::string>& epochs) {
  const std::string metric = selection_metric(result);
  Chart losses{"epoch", "loss", {{"training"}, {"validation"}}, /*x_is_count=*/true};
  Chart scores{"epoch",
               metric,
               {{"validation"}, {"saved", {}, Series::kDots}, {"baseline", {}, Series::kGuide}},
               true};
  for (const std::string& line : epochs) {
    const Figures epoch = Figures::parse(line);
    const auto point = [&](const Figures& json, const std::string& key) {
      return Point{epoch.at("epoch"), number_at(json, key).value_or(NAN)};
    };
    losses.series[0].points.push_back(point(epoch, "/train_loss"));
    losses.series[1].points.push_back(point(epoch, "/valid_measures/loss"));
    scores.series[0].points.push_back(point(epoch, "/valid_measures/" + metric));
    if (epoch.at("epoch") == part_at(result, "/best_epoch"))
      scores.series[1].points.push_back(scores.series[0].points.back());
    scores.series[2].points.push_back(point(result, "/valid_baseline/" + metric));
  }
  return panel("Validation " + metric, metric == "loss" ? Html() : draw_chart(scores)) +
         panel("Loss", draw_chart(losses));
}

Html schema_panels(const Figures& plan) {
  const auto count = [](const Figures& json, const char* key) {
    return commas(std::llround(number_at(json, key).value_or(0)));
  };
  const Figures& tables = part_at(plan, "/topology/tables");
  if (tables.empty()) {
    const TextTable sizes{{{"nodes", "edges", "inputs"},
                           {count(plan, "/nodes"), count(plan, "/edges"), count(plan, "/inputs")}}};
    return plan.empty() ? Html() : panel("One type and one relation", sizes.html());
  }
  TextTable types{{{"table", "of", "rows", "inputs"}}};
  for (const Figures& table : tables)
    types.rows.push_back({text_at(table, "/name"), table.at("of_edges") == true ? "edges" : "nodes",
                          count(table, "/rows"), count(table, "/inputs")});
  TextTable relations{{{"relation", "from", "to", "edges"}}};
  for (const Figures& relation : part_at(plan, "/topology/relations")) {
    const Figures& target = tables.at(relation.at("target").get<std::size_t>());
    if (target.at("of_edges") == true) continue;
    relations.rows.push_back({text_at(relation, "/name"),
                              text_at(tables.at(relation.at("source").get<std::size_t>()), "/name"),
                              text_at(target, "/name"), count(relation, "/edges")});
  }
  return panel("Tables", types.html()) + panel("Relations", relations.html());
}

Html cost_panels(const Figures& result) {
  std::vector<Bar> times;
  const auto add_time = [&](const std::string& name, double seconds) {
    if (seconds > 0) times.push_back({name, seconds, human_seconds(seconds)});
  };
  add_time("the whole run", number_at(result, "/seconds").value_or(0));
  add_time("loading", number_at(result, "/load_seconds").value_or(0));
  for (const std::string side : {"samplers", "trainers"}) {
    for (const auto& [stage, seconds] : part_at(result, "/" + side + "/stage_seconds").items())
      add_time(fmt::format("{}: {}", side, stage), seconds);
  }
  std::vector<Bar> memory;
  for (const auto& [name, bytes] : part_at(result, "/plan/memory_bytes").items()) {
    if (bytes > 0) memory.push_back({name, bytes, human_bytes(bytes)});
  }
  return panel("Time", draw_bars(times),
               "Samplers and trainers run at once, and each kind's times are summed.") +
         panel("Memory", draw_bars(memory), "The most that the plan allowed on a host.");
}

std::string shell_word(const std::string& word) {
  constexpr const char* kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789@%_+=:,./-";
  if (!word.empty() && word.find_first_not_of(kPlain) == std::string::npos) return word;
  return "'" + boost::replace_all_copy(word, "'", R"('\'')") + "'";
}

Html command_panel(const Figures& result) {
  Cells words;
  for (const Figures& word : part_at(result, "/command")) words.push_back(shell_word(word));
  return wide(panel("Command", Html::element("pre", fmt::to_string(fmt::join(words, " "))),
                    "It includes what Millrace chose. With the same data, machine and --threads it "
                    "gives the same weights."));
}

Html importance_panels(const Figures& importance) {
  constexpr std::size_t kMostShown = 20;
  Html panels;
  for (const auto& [key, title] : {std::pair("/columns", "Columns"), {"/relations", "Relations"}}) {
    const Figures& all = part_at(importance, key);
    std::vector<Bar> bars;
    for (std::size_t i = 0; i < std::min(all.size(), kMostShown); ++i)
      bars.push_back({all[i].at("name"), all[i].at("cost"),
                      cost_text(all[i].at("cost")) + " \u00B1 " + cost_text(all[i].at("spread"))});
    panels += panel(title, draw_bars(bars),
                    fmt::format("How much worse {} gets when each is shuffled.{}",
                                text_at(importance, "/metric"),
                                all.size() > kMostShown ? " --json lists the rest." : ""));
  }
  return panels;
}

}  // namespace

HtmlPage run_report(const std::string& name, const std::string& result,
                    const std::vector<std::string>& epochs, const std::string& diagnostics) {
  const Figures run = Figures::parse(result);
  const std::string dataset = Path(text_at(run, "/options/dataset")).filename();
  return {fmt::format("{}{} on {}", name.empty() ? "" : name + ": ", text_at(run, "/options/model"),
                      dataset),
          verdict_box(run) + section("Results", curve_panels(run, epochs) + measures_panel(run)) +
              diagnostic_sections(diagnostics.empty() ? Figures() : Figures::parse(diagnostics)) +
              section("The graph", schema_panels(part_at(run, "/plan"))) +
              section("Cost", cost_panels(run)) + section("To repeat it", command_panel(run))};
}

HtmlPage evaluation_report(const std::string& evaluation) {
  const Figures all = Figures::parse(evaluation);
  return {
      fmt::format("{} on {}", Path(text_at(all, "/run")).filename().native(),
                  Path(text_at(all, "/dataset")).filename().native()),
      verdict_box(all) +
          section("Results", measures_panel(all) + importance_panels(part_at(all, "/importance"))) +
          diagnostic_sections(part_at(all, "/diagnostics")) +
          section("The graph", schema_panels(part_at(all, "/plan")))};
}

}  // namespace millrace
