// docs/options.md is made here from the option table. `./dev docs` writes it.

#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <fstream>
#include <regex>

#include "base/text.h"
#include "job/options.h"
#include "tests/support/files.h"

namespace millrace {
namespace {

constexpr std::string_view kIntroduction = R"(# Options

<!-- `./dev docs` writes this page from job/option_table.h. Edit that file. -->

These are the flags of `millrace train` and `millrace submit`. Each is also a key of a
[job file](commands.md#job-files). No flag is required, and most jobs need none but `--out`:

```sh
millrace train my-graph --out my-run
millrace train my-graph --model gat --fanout 10 15 --epochs 20 --out gat-run
```

A default that is "chosen" comes from the dataset, by [rules](defaults.md). A size is a whole number with an optional
unit: `64M` and `8GB` are decimal, and `8GiB` is binary. [Commands](commands.md) describes the files and the JSON that
a job writes, the default `--out`, and the flags that belong to the command and not to the job.
)";

constexpr std::array<std::string_view, Option::kGroupTitles.size()> kExplainedIn{
    "[Models](models.md#models) and [Defaults](defaults.md)",
    "[Models](models.md#samplers), [Typed graphs](types.md) and [Time](time.md)",
    "[Models](models.md#tasks), [Recommending](recommending.md) and [Time](time.md)",
    "[Models](models.md) and [Defaults](defaults.md)",
    "[Commands](commands.md#millrace-train) and [GPUs](gpus.md#placement)",
    "[GPUs](gpus.md#the-feature-cache)",
    "[Recovery](recovery.md)",
    "[Commands](commands.md#files)"};

std::string with_flags_as_code(std::string_view text) {
  return std::regex_replace(std::string(text), std::regex("--[a-z-]+|=false"), "`$&`");
}

std::string values_of(const Option& option) {
  if (option.type == Option::kName) return fmt::format("`{}`", fmt::join(option.names, "`, `"));
  if (option.type == Option::kText && option.range.most < HUGE_VAL)
    return fmt::format(
        "{}, up to {} bytes",
        option.value_name.empty()
            ? "text"
            : std::regex_replace(std::string(option.value_name), std::regex("\\|"), " or "),
        commas(static_cast<std::uint64_t>(option.range.most)));
  return option.range_text();
}

std::string row_of(const Option& option) {
  std::string meaning = fmt::format("{}.", option.help);
  if (!option.needs.text.empty()) meaning += fmt::format(" Needs {}.", option.needs.text);
  return fmt::format("| `{}` | {} | {} | {} |\n", option.flag(),
                     with_flags_as_code(option.default_in_words()), values_of(option),
                     with_flags_as_code(meaning));
}

std::string options_page() {
  std::string page(kIntroduction);
  for (std::size_t group = 0; group < Option::kGroupTitles.size(); ++group) {
    page += fmt::format(
        "\n## {}\n\nSee {}.\n\n| Flag | Default | Range | Meaning |\n|---|---|---|---|\n",
        Option::kGroupTitles.at(group), kExplainedIn.at(group));
    for (const Option& option : options()) {
      if (option.group == group && !option.flags.empty()) page += row_of(option);
    }
  }
  return page;
}

Path docs_page(const std::string& name) {
  return Path(MILLRACE_SOURCE) / "docs" / name;
}

TEST(OptionDocs, DISABLED_Write) {
  std::ofstream file(docs_page("options.md"));
  ASSERT_TRUE(file << options_page() << std::flush);
}

TEST(OptionDocs, AreWhatTheTableGives) {
  EXPECT_EQ(read_text(docs_page("options.md")), options_page()) << "Run ./dev docs.";
}

TEST(OptionDocs, ExplainEveryModelSamplerTaskAndMetric) {
  const std::string page = read_text(docs_page("models.md"));
  for (const char* const key : {"model", "sample_type", "task", "select_metric"}) {
    for (const std::string& name : find_option(key)->names)
      EXPECT_THAT(page, testing::HasSubstr("`" + name + "`"));
  }
}

}  // namespace
}  // namespace millrace
