#include <gmock/gmock.h>

#include <boost/algorithm/string.hpp>
#include <regex>

#include "job/options.h"
#include "tests/support/files.h"

namespace millrace {
namespace {

/// Without links and code marks, and in lower case.
std::string plain_cell(const std::string& cell) {
  const std::string text = std::regex_replace(cell, std::regex(R"(\]\([^)]*\)|[\[`])"), "");
  return boost::to_lower_copy(boost::trim_copy(text));
}

/// The cells of each row in the docs' tables of options.
std::multimap<std::string, Words> documented_options() {
  std::multimap<std::string, Words> rows;
  for (const char* const page : {"options.md", "models.md", "recovery.md"}) {
    std::istringstream text(read_text(Path(MILLRACE_SOURCE) / "docs" / page));
    bool in_table = false;
    for (std::string line; std::getline(text, line);) {
      in_table =
          line == "| Flag | Default | Range | Meaning |" || (in_table && line.starts_with('|'));
      if (!in_table || !line.starts_with("| `")) continue;
      Words cells;
      boost::split(cells, line.substr(1), boost::is_any_of("|"));
      std::ranges::transform(cells, cells.begin(), plain_cell);
      rows.emplace(cells[0], cells);
    }
  }
  return rows;
}

TEST(OptionDocs, HaveEachOptionOnceWithItsDefaultAndRangeAndNoOther) {
  std::multimap<std::string, Words> rows = documented_options();
  for (const Option& option : options()) {
    if (option.flags.empty()) continue;
    SCOPED_TRACE(option.flag());
    EXPECT_EQ(rows.count(option.flag()), 1U);
    const auto row = rows.extract(option.flag());
    if (!row) continue;
    // A folder's default depends on the command.
    if (option.key != "out_dir") {
      EXPECT_EQ(row.mapped().at(1), plain_cell(option.default_in_words()));
    }
    // Another table lists the models, samplers, tasks and metrics, and the cell links to it.
    if (option.value_name == "NAME" || option.key == "model" || option.key == "sample_type" ||
        option.key == "task") {
      const std::string page = read_text(Path(MILLRACE_SOURCE) / "docs/models.md");
      for (const std::string& name : option.names)
        EXPECT_THAT(page, testing::HasSubstr("`" + name + "`"));
    } else if (!option.range_text().empty()) {
      EXPECT_EQ(row.mapped().at(2), option.range_text());
    }
  }
  EXPECT_THAT(rows, testing::IsEmpty());
}

}  // namespace
}  // namespace millrace
