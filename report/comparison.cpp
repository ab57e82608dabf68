#include "report/comparison.h"

#include <fmt/ranges.h>

#include <cmath>
#include <set>

#include "base/text.h"
#include "job/options.h"
#include "report/chart.h"

namespace millrace {
namespace {

constexpr std::size_t kMostCurves = 8;

/// "classification of plan with 3 classes".
std::string subject_of_run(const Figures& result) {
  std::string task = text_at(result, "/options/task");
  if (task.empty() && number_at(result, "/valid_measures/rmse")) task = "regression";
  if (task.empty())
    task = number_at(result, "/valid_measures/micro_f1") ? "multilabel" : "classification";
  const std::string of = text_at(result, "/options/target") + text_at(result, "/options/relation");
  std::string subject = of.empty() ? task : task + " of " + of;
  if (const std::string positive = text_at(result, "/positive_class"); !positive.empty())
    return subject + " for " + excerpt(positive);
  if (const std::string outputs = text_at(result, "/plan/classes");
      task != "link" && !outputs.empty() && outputs != "1")
    subject +=
        fmt::format(" with {} {}", outputs, task == "classification" ? "classes" : "outputs");
  return subject;
}

}  // namespace

Comparison::Comparison(std::vector<ComparedRun> runs) {
  for (ComparedRun& run : runs) {
    const std::string subject = subject_of_run(run.result);
    const auto known = std::ranges::find(groups_, subject, &Group::subject);
    (known != groups_.end() ? *known : groups_.emplace_back(Group{subject}))
        .runs.push_back(std::move(run));
  }
  for (Group& group : groups_) group.rank();
}

void Comparison::Group::rank() {
  const auto score = [&](const ComparedRun& run) {
    return number_at(run.result, "/valid_measures/" + metric);
  };
  // The metric that most of them have, among those that they chose their epochs by.
  std::set<std::string> chosen_by;
  for (const ComparedRun& run : runs) {
    if (!part_at(run.result, "/valid_measures").empty())
      chosen_by.insert(selection_metric(run.result));
  }
  std::pair<std::ptrdiff_t, std::string> best{0, "loss"};
  for (const std::string& name : chosen_by) {
    metric = name;
    best = std::max(best, {2 * std::ranges::count_if(
                                   runs, [&](const auto& run) { return score(run).has_value(); }) +
                               (name == "loss" ? 0 : 1),
                           name});
  }
  metric = best.second;
  const double sign = lower_is_better(metric) ? 1 : -1;
  std::ranges::stable_sort(runs, {}, [&](const ComparedRun& run) {
    return sign * score(run).value_or(sign * HUGE_VAL);
  });

  for (const Option& option : millrace::options()) {
    if (!option.shapes_model() && option.key != "precision") continue;
    std::set<std::string> values;
    for (const ComparedRun& run : runs) {
      const std::string key = "/options/" + option.result_key();
      if (run.result.contains(Figures::json_pointer(key))) values.insert(text_at(run.result, key));
    }
    if (values.size() > 1) options.push_back(option.result_key());
  }
  if (chosen_by.size() > 1)
    notes.push_back(fmt::format("They chose their best epochs by different metrics: {}.",
                                fmt::join(chosen_by, ", ")));
  if (differ_in("data"))
    notes.emplace_back(
        "Their graphs or features differ. Runs with one letter under data had the same.");
  if (differ_in("validation"))
    notes.emplace_back(
        "Their validation examples differ, so the order holds only among runs with one letter "
        "under split.");
  const auto unknown = std::ranges::count_if(runs, [&](const ComparedRun& run) {
    return score(run) && text_at(run.result, "/data_digest").empty();
  });
  if (unknown > 0)
    notes.push_back(fmt::format("The data and splits of {} are not recorded, and may differ.",
                                counted(unknown, "run")));
}

Cells Comparison::Group::letters(const std::string& digest) const {
  Cells seen;
  Cells all;
  for (const ComparedRun& run : runs) {
    const std::string own = text_at(run.result, "/" + digest + "_digest");
    const auto place = static_cast<std::size_t>(std::ranges::find(seen, own) - seen.begin());
    if (place == seen.size() && !own.empty()) seen.push_back(own);
    all.push_back(own.empty() ? ""
                              : std::string(1 + place / 26, static_cast<char>('A' + place % 26)));
  }
  return all;
}

bool Comparison::Group::differ_in(const std::string& digest) const {
  return std::ranges::count(letters(digest), "B") > 0;
}

TextTable Comparison::Group::table() const {
  TextTable table{std::vector<Cells>(runs.size() + 1)};
  const auto add = [&](const std::string& title, const auto& cell_of) {
    table.rows[0].push_back(title);
    for (std::size_t i = 0; i < runs.size(); ++i)
      table.rows[i + 1].push_back(cell_of(i, runs[i].result));
  };
  add("run", [&](std::size_t i, const Figures&) { return runs[i].name; });
  const auto add_scores = [&](const std::string& title, const std::string& pointer) {
    add(title, [&](std::size_t, const Figures& run) {
      return figure_text(number_at(run, pointer + metric));
    });
  };
  add_scores("validation", "/valid_measures/");
  add_scores("baseline", "/valid_baseline/");
  add_scores("test", "/test_measures/");
  add("time", [](std::size_t, const Figures& run) {
    return human_seconds(number_at(run, "/seconds").value_or(0));
  });
  if (std::ranges::any_of(
          runs, [](const auto& run) { return text_at(run.result, "/state") != "succeeded"; }))
    add("state", [](std::size_t, const Figures& run) { return text_at(run, "/state"); });
  for (const auto& [title, digest] : {std::pair("data", "data"), {"split", "validation"}}) {
    if (differ_in(digest))
      add(title, [all = letters(digest)](std::size_t i, const Figures&) { return all[i]; });
  }
  for (const std::string& key : options)
    add(key, [&](std::size_t, const Figures& run) { return text_at(run, "/options/" + key); });
  return table;
}

std::string Comparison::text() const {
  Cells parts;
  for (const Group& group : groups_) {
    parts.push_back(
        TextTable{{{fmt::format("{}, by validation {}", group.subject, group.metric)}}}.text() +
        group.table().text());
    for (const std::string& note : group.notes) parts.back() += note + "\n";
  }
  return fmt::to_string(fmt::join(parts, "\n"));
}

Figures Comparison::json() const {
  Figures all = Figures::array();
  for (const Group& group : groups_) {
    Figures runs = Figures::array();
    for (const ComparedRun& run : group.runs) {
      Figures entry{{"run", run.name}, {"options", Figures::object()}};
      for (const std::string key : {"job_id", "state", "valid_measures", "test_measures",
                                    "data_digest", "validation_digest"})
        entry[key] = part_at(run.result, "/" + key);
      for (const std::string& key : group.options)
        entry["options"][key] = part_at(run.result, "/options/" + key);
      runs.push_back(std::move(entry));
    }
    all.push_back({{"subject", group.subject},
                   {"metric", group.metric},
                   {"runs", runs},
                   {"notes", group.notes}});
  }
  return {{"format_version", 1}, {"state", "succeeded"}, {"error", nullptr}, {"groups", all}};
}

HtmlPage Comparison::page() const {
  Html body;
  for (const Group& group : groups_) {
    Chart curves{"epoch", group.metric, {}, /*x_is_count=*/true};
    for (const ComparedRun& run :
         std::span(group.runs).first(std::min(kMostCurves, group.runs.size()))) {
      Series& series = curves.series.emplace_back(Series{run.name});
      for (const Figures& epoch : run.history)
        series.points.push_back(
            {number_at(epoch, "/epoch").value_or(NAN),
             number_at(epoch, "/valid_measures/" + group.metric).value_or(NAN)});
    }
    Html notes;
    for (const std::string& note : group.notes)
      notes += Html::element("p", Html::element("strong", note));
    const Html ranking = panel("By validation " + group.metric, notes + group.table().html(),
                               "The best comes first. The test has no say in the order, and "
                               "choosing by it would make it read too high.");
    body += section(group.subject, Html::element(R"(div class="wide")", ranking) +
                                       panel("Validation " + group.metric, draw_chart(curves)));
  }
  return {"Runs side by side", body};
}

}  // namespace millrace
