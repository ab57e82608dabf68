#include "importers/typed/write_target.h"

#include "base/text.h"
#include "importers/sql/sql_labels.h"
#include "importers/times/examples.h"
#include "importers/writers/manifest.h"
#include "importers/writers/splits.h"
#include "importers/writers/staging.h"

namespace millrace::importers {
namespace {

/// The target's labels and splits as those of a type whose nodes are the rows of their table.
Parts by_rows(Parts parts, std::uint64_t rows) {
  if (auto* const classes = std::get_if<LabelTable>(&parts.labels))
    classes->nodes.id_column.reset();
  if (auto* const values = std::get_if<TargetTable>(&parts.labels)) values->nodes.id_column.reset();
  for (SplitRule& rule : parts.splits) rule.nodes.id_column.reset();
  parts.times.reset();
  parts.nodes = Stated{rows, "the target has"};
  return parts;
}

void note_empty_periods(const TargetPart& target, const SplitSizes& sizes, Report& report) {
  const ImportOptions& options = target.options;
  const Shares shares = options.split.value_or(kTimeShares);
  const bool wants_valid = shares[kValidSplit] > 0 &&
                           (options.valid_from.empty() || options.valid_from != options.test_from);
  for (const auto& [split, is_wanted, name] : {std::tuple(kValidSplit, wants_valid, "validation"),
                                               {kTestSplit, shares[kTestSplit] > 0, "test"}}) {
    if (!is_wanted || sizes.at(split) > 0) continue;
    report.warn("no example lies in the {} period. Choose another --valid-from or --test-from{}.",
                name, target.events ? ", or a shorter within" : "");
  }
}

void check_labels(const TargetPart& target, const Labels& labels, Report& report) {
  if (labels.of_node.empty()) {
    fail(Kind::kInvalid, "{}",
         target.options.label_expression.empty()
             ? "the column of labels is empty. Pass --label-column none."
             : "--label-expression is NULL for every row, so there is nothing to learn.");
  }
  if (target.events && labels.task->labels == LabelKind::kClass && labels.class_names.size() > 2 &&
      std::ranges::all_of(labels.class_names,
                          [](const std::string& name) { return looks_numeric(name); }))
    report.warn(
        "the label gives {} different numbers, and each is a class. To forecast an amount, pass "
        "--task regression.",
        commas(labels.class_names.size()));
}

}  // namespace

TimeRange write_target(TargetPart& target, const TargetScope& scope, const Path& folder,
                       const Work& work) {
  const ImportOptions& options = target.options;
  Report& report = target.report;
  const Path scratch = full_path(folder) / "sql";
  if (!options.label_expression.empty()) create_folder(scratch);
  std::optional<Periods> periods;
  if (target.has_examples() || scope.row_times) {
    const Path own = folder / arrays::kRowTimes.file;
    periods = periods_of(options, target.has_examples() ? own : scope.row_times.value_or(own),
                         scope.times->unit());
    periods->text = target.on_edges ? "Each edge is an example at its own time."
                                    : "Each node is an example at its own time.";
  }

  Examples examples;
  std::uint64_t count = 0;
  if (target.events && periods) {
    scope.times->ask_about_strays(*target.events, scope.events, report);
    const Windows windows =
        plan_windows(target.events->forecast, options, scope.events, *periods, work);
    count =
        compute_window_labels(target, *scope.typed, *scope.times, windows, scratch, folder, work);
    periods->text = windows.text;
    report.note("examples", "{} at up to {} (every, at and active choose)", commas(count),
                counted(windows.times.size(), "time"));
  } else if (!options.label_expression.empty()) {
    const TypedParts& typed = *scope.typed;
    compute_row_labels(target,
                       target.on_edges
                           ? static_cast<const TypedPart&>(typed.relations[target.owner])
                           : typed.types[target.owner],
                       *scope.rows, scratch, work);
  } else if (target.parts.times && periods) {
    examples = write_examples(target, *scope.times, folder, work);
    count = examples.of_row.size();
    periods->text = "Each row of the labels is an example at its own time.";
  }

  const Parts parts = target.has_examples() ? by_rows(target.parts, count) : target.parts;
  std::optional<Numbering> of_examples;
  if (target.has_examples())
    of_examples.emplace(parts, options, work, report, TypeScope{target.name})
        .reorder(examples.of_row);
  const Numbering& numbering = of_examples ? *of_examples : *scope.rows;
  Labels labels = write_labels(
      parts.labels, numbering, options, folder, work, report,
      {periods && parts.splits.empty() ? tested_examples(*periods) : std::vector<bool>()});
  check_labels(target, labels, report);
  const DatasetShape shape{
      .nodes = numbering.ids().size(),
      .classes = labels.class_names.size(),
      .splits = write_splits(parts, numbering, labels, options, folder, work, report,
                             scope.edges ? &*scope.edges : nullptr, periods ? &*periods : nullptr),
      .task = labels.task};
  if (periods && parts.splits.empty()) note_empty_periods(target, shape.splits, report);
  std::filesystem::remove_all(scratch);
  write_manifest(folder, shape, target.parts,
                 {.ids = {0, "", ""},
                  .class_names = std::move(labels.class_names),
                  .target_offsets = labels.target_offsets,
                  .hidden_columns = target.hidden_columns,
                  .periods = periods ? periods->text : "",
                  .late_classes = labels.late_classes});
  write_meta(folder, shape);
  return examples.range;
}

}  // namespace millrace::importers
