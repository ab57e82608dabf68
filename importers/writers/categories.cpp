#include "importers/writers/categories.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/text.h"
#include "engine/dataset/manifest.h"
#include "importers/nodes/id_cells.h"

namespace millrace::importers {
namespace {

constexpr std::size_t kMostCategories = 10'000;

std::vector<std::string> find_categories(const Table& table, std::size_t column, const Work& work) {
  if (table.fields[column].has_lists)
    fail(Kind::kInvalid, "--one-hot names {} of {}, which holds lists.", table.title(column),
         table.name);
  std::set<std::string> values;
  work.progress->begin("reading " + table.title(column));
  table.scan(std::array{column}, Order::kRows, work, [&](const Rows& rows) {
    for (std::size_t row = 0; row < rows.count; ++row) {
      const Cell cell = rows.columns[0].at(row);
      if (is_empty(cell)) continue;
      if (const auto [value, is_new] = values.insert(category_of(cell, rows.decimal_mark)); is_new)
        check_name(*value, rows, row);
      if (values.size() > kMostCategories) {
        rows.refuse(row,
                    "{} has more than {} values, which is the limit for --one-hot. Leave it out "
                    "with --drop-columns.",
                    table.title(column), commas(kMostCategories));
      }
    }
  });
  return {values.begin(), values.end()};
}

}  // namespace

Categories::Categories(std::string earlier) : earlier_(std::move(earlier)) {
  if (earlier_.empty()) return;
  if (!read_manifest(earlier_))
    fail(Kind::kInvalid,
         "--categories-from is {}, which is no imported dataset. Give the folder of the one that "
         "the model was trained on.",
         earlier_);
  bool sound = true;
  try {
    for (const auto& entry : nlohmann::json::parse(parse_manifest(earlier_).features)) {
      if (!entry.contains("one_hot")) continue;
      const auto& name = entry.at("name");
      left_.push_back({name.is_null() ? "" : name.get<std::string>(),
                       entry.at("one_hot").get<std::vector<std::string>>()});
      sound = sound && std::ranges::is_sorted(left_.back().values);
    }
  } catch (const nlohmann::json::exception&) {
    sound = false;
  }
  if (!sound)
    fail(Kind::kInvalid, "the \"features\" in {} are damaged. Copy that dataset again.",
         (Path(earlier_) / "manifest.json").native());
}

std::vector<std::string> Categories::of(const Table& table, std::size_t column, const Work& work,
                                        Report& report) {
  if (earlier_.empty()) return find_categories(table, column, work);
  const auto found = std::ranges::find(left_, table.fields[column].name, &OneHot::name);
  if (found == left_.end())
    fail(Kind::kInvalid,
         "--one-hot names {} of {}, and {} has no one-hot column of that name. Name the columns as "
         "they were, or leave this one out with --drop-columns.",
         table.title(column), table.name, earlier_);
  std::vector<std::string> values = std::move(found->values);
  left_.erase(found);
  const std::vector<std::string> present = find_categories(table, column, work);
  std::vector<std::string> unknown;
  std::ranges::set_difference(present, values, std::back_inserter(unknown));
  if (!values.empty() && !present.empty() && unknown.size() == present.size())
    fail(Kind::kInvalid,
         "{} of {} has values such as {}, and none of those in {}, such as {}. Spell them as they "
         "were. If all are new, leave its cells empty.",
         table.title(column), table.name, excerpt(present.front()), earlier_,
         excerpt(values.front()));
  report.note("features", "{} has the categories of {}", table.title(column), earlier_);
  if (!unknown.empty())
    report.warn("{} of {} has {} that {} lacks, such as {}. Those cells give zeros.",
                table.title(column), table.name, counted(unknown.size(), "value"), earlier_,
                excerpt(unknown.front()));
  return values;
}

void Categories::check_all_taken() const {
  if (left_.empty()) return;
  const std::string& name = left_.front().name;
  fail(Kind::kInvalid, "{} made {} one-hot, and this import does not. Add it to --one-hot.",
       earlier_, name.empty() ? "a column without a name" : excerpt(name));
}

}  // namespace millrace::importers
