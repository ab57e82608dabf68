#include "importers/writers/labels.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <boost/algorithm/string/join.hpp>
#include <map>
#include <set>
#include <unordered_map>

#include "base/text.h"
#include "importers/tables/column_names.h"
#include "importers/writers/appender.h"
#include "importers/writers/spellings.h"
#include "importers/writers/targets.h"

namespace millrace::importers {
namespace {

constexpr std::size_t kLongestClassName = 1000;

/// Numbers a table's distinct labels as they come, and then puts them in order.
class Classes {
 public:
  Classes(const LabelTable& source, const ImportOptions& options)
      : source_(&source), unlabelled_(&options.unlabelled) {}

  Label add(const Rows& rows, std::size_t row, bool is_tested) {
    const Cell cell = rows.columns[0].at(row);
    if (is_empty(cell)) return kUnlabelled;
    const std::optional<Integer> number = to_unpadded_integer(cell, rows.decimal_mark);
    const auto [entry, is_new] =
        numbers_.try_emplace(number ? fmt::to_string(*number) : to_text(cell), values_.size());
    if (!is_new) {
      ++values_[entry->second].count;
      values_[entry->second].untested += is_tested ? 0 : 1;
      return entry->second;
    }

    const std::string& name = entry->first;
    check_name(name, rows, row);
    if (name.size() > kLongestClassName || values_.size() == kMaxClasses) {
      rows.refuse(row,
                  "the label {} passes the limit of {} classes, or of {} bytes a name. Is {} the "
                  "right --label-column?",
                  excerpt(name), commas(kMaxClasses), commas(kLongestClassName), title());
    }
    if (!number && !is_zero_padded(name) && name.find_first_of(".,") != std::string::npos &&
        looks_numeric(name) && !is_listed(name)) {
      rows.refuse(row,
                  "the label {} is a fraction, and so no class. Pass --task regression, or choose "
                  "another --label-column (or none).",
                  excerpt(name));
    }
    values_.push_back({name, number, 1, is_tested ? 0U : 1U});
    return entry->second;
  }

  bool is_blank() const { return values_.empty(); }

  /// Gives `labels` their final numbers and names.
  void settle(Labels& labels, Report& report) {
    std::vector<std::size_t> kept = choose_classes(report);
    std::map<std::string, std::uint64_t> counts;
    for (const std::size_t i : kept) counts[values_[i].name] = values_[i].untested;
    const std::map<std::string, std::string> spellings = merge_spellings(counts, report);
    std::erase_if(kept,
                  [&](std::size_t i) { return spellings.at(values_[i].name) != values_[i].name; });
    const std::vector<std::size_t> late = take_late(kept);
    const bool numeric = std::ranges::all_of(
        kept, [&](std::size_t i) { return values_[i].number.value_or(-1) >= 0; });
    const Integer largest = numeric ? values_[kept.back()].number.value_or(0) : 0;
    labels.class_names = source_->class_names;
    // A class or two may be absent from a sample of a graph, and its numbers should still hold.
    const bool as_they_are =
        numeric && (!labels.class_names.empty() ||
                    (values_[kept[0]].number == 0 &&
                     largest < Integer{std::min(2 * kept.size() + 100, kMaxClasses)}));
    if (!as_they_are) {
      labels.class_names.clear();
    } else if (labels.class_names.empty()) {
      for (int number = 0; number <= largest; ++number)
        labels.class_names.push_back(std::to_string(number));
    } else if (largest >= std::ssize(labels.class_names)) {
      fail(Kind::kInvalid, "{} has the label {}, but there are only {}.",
           source_->nodes.table->name, largest, counted(labels.class_names.size(), "class name"));
    }
    std::vector<Label> final_numbers(values_.size(), kUnlabelled);
    for (const std::size_t i : kept) {
      final_numbers[i] = static_cast<Label>(as_they_are ? values_[i].number.value_or(0)
                                                        : labels.class_names.size());
      if (!as_they_are) labels.class_names.push_back(values_[i].name);
    }
    for (const std::size_t i : late)
      final_numbers[i] = number_late(values_[i], as_they_are ? largest : -1, labels);
    for (const auto& [name, usual] : spellings)
      final_numbers[numbers_.at(name)] = final_numbers[numbers_.at(usual)];
    for (Label& label : labels.of_node) {
      if (label != kUnlabelled) label = final_numbers[label];
    }
    refuse_class_each(kept.size() + late.size(), labels);
    report.note("labels", "{}: {}{}{}", source_->nodes.table->name,
                source_->nodes.table->fields.size() > 1 ? title() + ", " : "",
                counted(labels.class_names.size(), "class", "classes"),
                as_they_are
                    ? ""
                    : fmt::format(", numbered from {} to {}", excerpt(labels.class_names.front()),
                                  excerpt(labels.class_names.back())));
  }

 private:
  struct Value {
    std::string name;
    std::optional<Integer> number;
    std::uint64_t count;
    std::uint64_t untested;  ///< Of those.
  };

  /// Takes out the classes that only the test period has, unless the source lists its classes.
  std::vector<std::size_t> take_late(std::vector<std::size_t>& kept) const {
    const auto is_early = [&](std::size_t i) { return values_[i].untested > 0; };
    if (!source_->class_names.empty() || std::ranges::none_of(kept, is_early)) return {};
    const auto tail = std::ranges::stable_partition(kept, is_early);
    std::vector late(tail.begin(), tail.end());
    kept.erase(tail.begin(), tail.end());
    return late;
  }

  /// A late class keeps its number if the others have left room for it, up to `largest`.
  static Label number_late(const Value& value, Integer largest, Labels& labels) {
    const Integer number = value.number.value_or(-1);
    if (number >= 0 && number <= largest) return static_cast<Label>(number);
    labels.class_names.push_back(value.name);
    ++labels.late_classes;
    return static_cast<Label>(labels.class_names.size() - 1);
  }

  std::string title() const { return source_->nodes.table->title(source_->column); }

  void refuse_class_each(std::uint64_t classes, const Labels& labels) const {
    constexpr std::uint64_t kFewestToTell = 10;
    const std::uint64_t labelled =
        labels.of_node.size() - std::ranges::count(labels.of_node, kUnlabelled);
    if (labelled < kFewestToTell || 4 * classes <= 3 * labelled) return;
    fail(Kind::kInvalid,
         "{} of {} has {} for {}, so hardly any class could be both learnt and tested.\nIf those "
         "are names or ids, choose another --label-column (or none). If they are amounts, pass "
         "--task regression.",
         title(), source_->nodes.table->name, counted(classes, "class", "classes"),
         counted(labelled, "labelled node"));
  }

  bool is_listed(const std::string& name) const {
    return *unlabelled_ && std::ranges::count(**unlabelled_, name) > 0;
  }

  enum class LabelWord : std::uint8_t { kClass, kNone, kEither };

  /// What the labels are like, but for the words that may stand for none.
  struct Others {
    std::uint64_t numbers = 0;  ///< True and false too.
    std::uint64_t words = 0;
    std::uint64_t negatives = 0;
    Integer largest = -1;
  };

  static bool may_mean_none(const std::string& name) {
    const std::string simple = simplified(name);
    return is_blank_word(name) || simple == "unlabeled" || simple == "unlabelled" ||
           simple == "nolabel" || simple == "unk";
  }

  Others survey() const {
    Others others;
    for (const auto& [name, number, count, untested] : values_) {
      if (may_mean_none(name)) continue;
      ++(looks_numeric(name) ? others.numbers : others.words);
      others.negatives += static_cast<int>(number.value_or(0) < 0);
      others.largest = std::max(others.largest, number.value_or(-1));
    }
    return others;
  }

  /// Without --unlabelled.
  LabelWord sense_of(const Value& value, const Others& others) const {
    const auto& [name, number, count, untested] = value;
    if (number && *number >= 0) return LabelWord::kClass;
    if (number) {
      const bool is_sentinel =
          (*number == -100 ||
           (*number <= -99 && name.find_first_not_of("-9") == std::string::npos)) &&
          others.negatives == 1 && others.largest < 99;
      const bool is_among_words = others.words > 0 && others.numbers == 1;
      return source_->negatives_mean_none || !source_->class_names.empty() || is_sentinel ||
                     is_among_words
                 ? LabelWord::kNone
                 : LabelWord::kEither;
    }
    if (!may_mean_none(name)) {
      const bool is_stray = others.words == 1 && others.numbers > 1 && !looks_numeric(name) &&
                            name.find_first_of("0123456789") == std::string::npos;
      return is_stray ? LabelWord::kEither : LabelWord::kClass;
    }
    if (others.words == 0) return LabelWord::kNone;
    const std::string simple = simplified(name);
    const bool may_be_class = !marks_missing(name) || simple == "none" || name == "NA" ||
                              (name == "null" && others.words + others.numbers == 1);
    return may_be_class && !simple.starts_with("unlabel") ? LabelWord::kEither : LabelWord::kNone;
  }

  /// The values that are classes, in order.
  std::vector<std::size_t> choose_classes(Report& report) const {
    const Others others = survey();
    std::vector<std::size_t> kept;
    std::set<std::string> passed_over;
    std::set<std::string> doubtful;
    for (std::size_t i = 0; i < values_.size(); ++i) {
      const std::string& name = values_[i].name;
      LabelWord sense = is_listed(name) ? LabelWord::kNone : LabelWord::kClass;
      if (!*unlabelled_) sense = sense_of(values_[i], others);
      if (sense == LabelWord::kClass) kept.push_back(i);
      if (sense != LabelWord::kClass)
        (sense == LabelWord::kNone ? passed_over : doubtful).insert(name);
    }
    const std::string& file = source_->nodes.table->name;
    if (!doubtful.empty()) {
      constexpr std::ptrdiff_t kMostListed = 10;
      // Alone, "none" is the flag's own word.
      const auto listed = [&] {
        return excerpt(
            passed_over == std::set<std::string>{"none"} ? "none," : boost::join(passed_over, ","));
      };
      const std::string as_class = passed_over.empty() ? "none" : listed();
      passed_over.insert(doubtful.begin(),
                         std::next(doubtful.begin(), std::min(std::ssize(doubtful), kMostListed)));
      fail(Kind::kInvalid,
           "{} has the label {}, which could be a class or could mean that a node has none.\nPass "
           "--unlabelled {} if it is a class, or else --unlabelled={}.",
           file, excerpt(*doubtful.begin()), as_class, listed());
    }
    if (kept.empty())
      fail(Kind::kInvalid,
           "{} gives no node a label in {}. Choose another --label-column (or none).", file,
           title());
    if (!passed_over.empty())
      report.note("labels", "taken to mean no label: {} (--unlabelled chooses)",
                  fmt::join(passed_over, ", "));
    std::ranges::sort(kept, {}, [&](std::size_t i) {
      return std::tuple(!values_[i].number, values_[i].number, std::string_view(values_[i].name));
    });
    return kept;
  }

  const LabelTable* source_;
  const std::optional<std::vector<std::string>>* unlabelled_;
  std::unordered_map<std::string, Label> numbers_;
  std::vector<Value> values_;
};

}  // namespace

Labels write_labels(const LabelSource& source, const Numbering& numbering,
                    const ImportOptions& options, const Path& folder, const Work& work,
                    Report& report, const TestExamples& tested) {
  const std::uint64_t nodes = numbering.ids().size();
  if (std::holds_alternative<std::monostate>(source)) {
    report.counts.unlabelled_nodes = nodes;
    report.note("labels", "none (--label-column or --labels gives them)");
    return {};
  }
  work.progress->begin("reading the labels");
  Labels labels{std::vector<Label>(nodes, kUnlabelled), {}};
  if (const auto* table = std::get_if<LabelTable>(&source)) {
    Classes classes(*table, options);
    numbering.for_each_node(table->nodes, {table->column}, Order::kRows,
                            [&](const Rows& rows, std::span<const NodeId> found) {
                              for (std::size_t row = 0; row < rows.count; ++row)
                                labels.of_node[found[row]] =
                                    classes.add(rows, row, tested.has(found[row]));
                            });
    // A table to predict on often keeps the column, with nothing in it yet.
    if (classes.is_blank() && options.label_column.empty() && options.labels.empty()) {
      report.counts.unlabelled_nodes = nodes;
      report.note("labels", "none: {} of {} is empty", table->nodes.table->title(table->column),
                  table->nodes.table->name);
      return {};
    }
    classes.settle(labels, report);
  } else if (const auto* targets = std::get_if<TargetTable>(&source)) {
    labels = write_targets(*targets, numbering, tested, options, folder, report);
  } else if (const auto& stored = std::get<StoredLabels>(source);
             stored.dataset->shape.has_targets()) {
    labels = copy_targets(stored, folder, work);
    report.note("labels", "the dataset's own, for {}", labels.task->name);
  } else {
    const auto& [dataset, class_names] = stored;
    load_labels(*dataset, labels.of_node, work.stop);
    labels.class_names = class_names;
    report.note("labels", "the dataset's own: {}", counted(class_names.size(), "class", "classes"));
  }
  report.counts.unlabelled_nodes = std::ranges::count(labels.of_node, kUnlabelled);
  report.note("labels", "{}",
              report.counts.unlabelled_nodes == 0
                  ? "every node has one"
                  : counted(report.counts.unlabelled_nodes, "node") + " without one");

  if (labels.task->labels != LabelKind::kClass) return labels;
  work.progress->begin("saving the labels");
  Appender<std::int64_t> file(folder / "label.bin");
  for (const Label label : labels.of_node) file.add(label);
  file.finish();
  return labels;
}

}  // namespace millrace::importers
