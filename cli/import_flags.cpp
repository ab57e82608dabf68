#include "cli/import_flags.h"

#include <fmt/ranges.h>

#include <absl/strings/ascii.h>

#include "base/error.h"
#include "base/text.h"
#include "services/api/prediction_spec.h"
#include "services/program/flags.h"

namespace millrace {
namespace {

using importers::DateOrder;
using importers::IdType;
using importers::ImportOptions;
using importers::kAmbiguityNames;
using importers::TextOptions;
using importers::TimeScale;

std::vector<std::string> items_of(const std::string& list) {
  std::vector items = CLI::detail::split(list, list.ends_with(kItemEnd) ? kItemEnd : ',');
  if (list.ends_with(kItemEnd)) items.pop_back();
  for (std::string& item : items) CLI::detail::trim(item);
  return items;
}

/// Adds flags under one title of the help.
struct Group {
  CLI::App* command;
  std::string title;

  /// Refuses an empty value, which is usually a shell variable that was never set.
  CLI::Option* take(const std::string& name, const std::string& type, const std::string& help,
                    const std::function<void(const std::string&)>& store) const {
    const auto checked = [=](const std::string& given) {
      if (given.empty())
        fail(Kind::kInvalid, "{} is empty. Give it a value, or leave it out.", name);
      store(given);
    };
    return command->add_option_function<std::string>(name, checked, help)
        ->type_name(type)
        ->group(title);
  }

  void text(const std::string& name, const std::string& type, std::string& to,
            const std::string& help) const {
    take(name, type, help, [&to](const std::string& given) { to = given; });
  }

  /// Values between commas. The flag may also be repeated.
  void list(const std::string& name, const std::string& type, const std::string& help,
            const std::function<void(const std::string&)>& add) const {
    take(name, type, help, [=](const std::string& given) {
      std::ranges::for_each(items_of(given), add);
    })->trigger_on_parse();
  }

  template <class T>
  void choice(const std::string& name, T& to,
              const std::vector<std::pair<std::string, std::type_identity_t<T>>>& choices,
              const std::string& help) const {
    std::vector<std::string> words;
    words.reserve(choices.size());
    for (const auto& [word, value] : choices) words.push_back(word);
    take(name, fmt::to_string(fmt::join(words, "|")), help, [=, &to](const std::string& given) {
      const auto found = std::ranges::find(words, absl::AsciiStrToLower(given));
      if (found == words.end())
        fail(Kind::kInvalid, "{} is {}, and must be one of {}.", name, excerpt(given),
             fmt::join(words, ", "));
      to = choices[found - words.begin()].second;
    });
  }

  template <class T>
  CLI::Option* number(const std::string& name, T& to, const std::string& help) const {
    return decimal(command->add_option(name, to, help))->type_name("N")->group(title);
  }

  void flag(const std::string& name, bool& to, const std::string& help) const {
    command->add_flag(name, to, help)->group(title);
  }
};

std::string parse_separator(const std::string& given, const std::string& flag) {
  const std::string word = absl::AsciiStrToLower(given);
  if (word == "tab" || word == "\\t") return "\t";
  if (word == "space") return " ";
  if (word == "comma") return ",";
  if (word == "semicolon") return ";";
  const bool in_numbers =
      std::ranges::all_of(given, [](unsigned char c) { return std::isalnum(c) != 0; }) ||
      (given.size() == 1 && given.find_first_of(".+-") == 0);
  if (in_numbers || given.size() > kLongestSeparator ||
      given.find_first_of("\"\r\n") != std::string::npos) {
    fail(Kind::kInvalid,
         "{} is {}. Give tab, space, comma, semicolon, or up to {} characters that are no number, "
         "word or quote.",
         flag, excerpt(given), kLongestSeparator);
  }
  return given;
}

void add_text_flags(const Group& group, TextOptions& text, const std::string& files) {
  const std::string separator = text.prefix + "separator";
  group.take(separator, "TEXT",
             "Between the fields of " + files + ": tab, space, comma, semicolon, or as in ::",
             [&text, separator](const std::string& given) {
               text.separator = parse_separator(given, separator);
             });
  group.choice(text.prefix + "header", text.header, {{"yes", true}, {"no", false}},
               "Whether the first row names the columns");
  group.number(text.prefix + "skip-lines", text.skip_lines, "Lines to pass over first");
}

void add_feature_type(const Group& group, ImportOptions& options, const std::string& help) {
  group.choice(
      "--feature-dtype", options.feature_type,
      {{"f32", FeatureType::kF32}, {"f16", FeatureType::kF16}, {"int8", FeatureType::kInt8}}, help);
}

void add_output_flags(CLI::App& command, ImportRequest& request) {
  command.add_option("OUT", request.options.out.folder, "The new dataset's folder")
      ->required()
      ->type_name("");
  const Group group{&command, "Output"};
  sized(group.number("--memory-limit", request.options.memory_limit,
                     "Memory to work in, beside a few bytes a node [1G]"));
  group.flag("--overwrite", request.options.out.overwrite,
             "Replace a dataset in OUT, once the new one is whole");
  group.flag("--json", request.json, "Print the summary on stdout as one JSON object");
}

void add_edge_flags(const Group& group, ImportOptions& options) {
  CLI::App& command = *group.command;
  CLI::Option* const undirected = command
                                      .add_flag_callback(
                                          "--undirected", [&options] { options.undirected = true; },
                                          "Add each edge's reverse, and drop duplicates")
                                      ->group(group.title);
  command
      .add_flag_callback(
          "--directed", [&options] { options.undirected = false; },
          "Add none, even if the source says that it is undirected")
      ->excludes(undirected)
      ->group(group.title);
  group.flag("--drop-duplicates", options.drop_duplicates,
             "Keep one of each set of parallel edges");
  group.flag("--drop-self-loops", options.drop_self_loops, "Drop edges from a node to itself");
  group.text("--src-column", "COLUMN", options.src_column,
             "Where edges start. A column is a name, a number from 1, or last");
  group.text("--dst-column", "COLUMN", options.dst_column, "Where edges end");
  group.text("--weight-column", "COLUMN", options.weight_column, "Their weights, or none");
  group.choice("--edges-in", options.edges_in_rows, {{"rows", true}, {"columns", false}},
               "Whether an array is E x 2 or 2 x E");
  group.text("--valid-edges", "FILE", options.held_out_files[0],
             "Links to validate a model of links on, in place of a drawn share");
  group.text("--test-edges", "FILE", options.held_out_files[1], "Likewise for the test");
  group.text("--src-type", "NAME", options.src_type,
             "The kind of node where edges start, for a typed dataset");
  group.text("--dst-type", "NAME", options.dst_type, "The kind where they end");
  command.get_option("--src-type")->needs("--dst-type");
  command.get_option("--dst-type")->needs("--src-type");
  group.list("--edge-features", "COLUMN,...", "Columns that are the edges' features, or none",
             [&options](const std::string& column) {
               if (!options.edge_features) options.edge_features.emplace();
               if (column != "none") options.edge_features->push_back(column);
             });
}

void add_time_columns(const Group& group, ImportOptions& options, const std::string& rows) {
  group.list(
      "--time-column", "COLUMN,...",
      rows + " times: a column, a date and its time of day, or none [one named like time]",
      [&options](const std::string& column) {
        options.time.columns.push_back(absl::AsciiStrToLower(column) == "none" ? "none" : column);
      });
  group.choice("--time-unit", options.time.scale,
               {{"s", TimeScale::kSeconds},
                {"ms", TimeScale::kMilliseconds},
                {"us", TimeScale::kMicroseconds},
                {"ns", TimeScale::kNanoseconds},
                {"excel", TimeScale::kSpreadsheetDays},
                {"ticks", TimeScale::kTicks}},
               "What times that are numbers count [by their size]");
}

void add_time_flags(const Group& group, ImportOptions& options) {
  add_time_columns(group, options, "The edges'");
  group.text("--times", "FILE", options.time.file, "Or an array with a time for each row");
  group.text("--time-offset", "DURATION", options.time.offset,
             "Add this to each time, as in -1d or 12h");
}

void add_date_order(const Group& group, ImportOptions& options) {
  group.choice("--date-order", options.date_order,
               {{"dmy", DateOrder::kDayFirst},
                {"mdy", DateOrder::kMonthFirst},
                {"ymd", DateOrder::kYearFirst}},
               "For a column whose dates, like 01/02/2024, could all be read in two ways");
}

void add_feature_flags(const Group& group, ImportOptions& options) {
  const auto take_features = [&options](const std::vector<std::string>& files) {
    for (const std::string& given : files) {
      if (given.empty())
        fail(Kind::kInvalid, "--features is empty. Give it a value, or leave it out.");
      const std::vector<std::string> several = CLI::detail::split(given, ',');
      const bool is_one = entry_exists(given) || !entry_exists(several[0]);
      std::ranges::copy(is_one ? std::vector{given} : several,
                        std::back_inserter(options.features));
    }
  };
  group.command
      ->add_option_function<std::vector<std::string>>(
          "--features", take_features,
          "A table, a folder of its parts, a .npy or FILE.npz:KEY. Several are joined")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->allow_extra_args(false)
      ->type_name("FILE")
      ->group(group.title);
  group.list("--categories", "COLUMN,...", "These hold categories, even if they look like numbers",
             [&options](const std::string& column) { options.categories.push_back(column); });
  group.list("--missing", "A,B,...", "These stand for a missing feature, as NA and null do",
             [&options](const std::string& word) { options.missing.push_back(word); });
  add_date_order(group, options);
  group.list("--one-hot", "COLUMN,...", "Make a feature of each value in these columns",
             [&options](const std::string& column) { options.one_hot.push_back(column); });
  group.text("--categories-from", "DIR", options.categories_from,
             "Give those columns this earlier dataset's values, so that its models fit");
  group.list("--drop-columns", "COLUMN,...", "Leave these out of the features",
             [&options](const std::string& column) { options.drop_columns.push_back(column); });
  group.number("--fill", options.fill, "Put this number in place of missing numbers")
      ->type_name("X");
  add_feature_type(group, options, "Type of feat.bin [f16 for an array of f16, else f32]");
}

void add_label_flags(const Group& group, ImportOptions& options) {
  group.text("--labels", "FILE", options.labels,
             "A table or an array; it may be the features' table");
  std::vector<std::pair<std::string, const Task*>> tasks;
  for (const Task* const task : kTaskTypes) {
    if (task == default_task(task->labels) && !task->on_links())
      tasks.emplace_back(task->name, task);
  }
  group.choice("--task", options.task, tasks,
               "Whether a node has a class, several labels or values [classification]");
  group.text("--label-column", "COLUMN", options.label_column,
             "The labels, or none. For the last two tasks, several between commas");
  group.text("--label-expression", "SQL", options.label_expression,
             "Or compute each row's label from its columns, as in \"rating < 0\"");
  group
      .take("--unlabelled", "A,B,...",
            "The labels that stand for no label, or none [NaN, null and the like]",
            [&options](const std::string& given) {
              if (!options.unlabelled) options.unlabelled.emplace();
              if (given == "none") return;
              std::ranges::copy(items_of(given), std::back_inserter(*options.unlabelled));
            })
      ->trigger_on_parse();
}

void add_id_flags(const Group& group, ImportOptions& options) {
  group.text("--id-column", "COLUMN", options.id_column,
             "The tables' node ids, or none if row k is node k");
  group.choice("--id-type", options.id_type,
               {{"integer", IdType::kInteger}, {"text", IdType::kText}},
               "Whether ids are numbers or names");
  group.text("--node-ids", "FILE", options.node_ids,
             "The id of each row of the files that have no ids");
  group.number("--first-id", options.first_id, "Or the id of their first row [0]");
  group.number("--nodes", options.nodes, "The number of nodes, to keep ids that no edge has");
}

void add_split_flags(const Group& group, ImportOptions& options) {
  CLI::Option* const shares = group.command->add_option_function<std::array<double, 3>>(
      "--split", [&options](const std::array<double, 3>& given) { options.split = given; },
      "Draw the splits from the ids, with these shares [the source's splits, or 0.6,0.2,0.2]");
  shares->delimiter(',')->type_name("X,X,X")->group(group.title);
  group.number("--seed", options.seed, "Decides that draw [0]");
  group.text("--train", "FILE", options.split_files[0],
             "The nodes to train on: a list of ids, or a mask");
  group.text("--valid", "FILE", options.split_files[1], "Those to validate on");
  group.text("--test", "FILE", options.split_files[2], "Those to test on");
  group.text("--split-column", "COLUMN", options.split_column,
             "A node table's column of train, valid and test, or none");
  group.text("--split-name", "NAME", options.split_name,
             "Which of the source's splits: OGB's name for it, or a number from 0");
  group.text("--valid-from", "TIME", options.valid_from,
             "Where examples have times, validate on those from this one on [after 70 % of them]");
  group.text("--test-from", "TIME", options.test_from,
             "And test on those from this one on [after 85 %]");
  shares->excludes("--train", "--valid", "--test", "--split-name");
}

}  // namespace

void add_import_flags(CLI::App& command, ImportRequest& request) {
  ImportOptions& options = request.options;
  command
      .add_option(
          "SOURCE", options.source,
          "An edge list, Parquet, Matrix Market, .npy or .npz file, a folder, or SCHEMA.yaml")
      ->required()
      ->type_name("");
  add_edge_flags({&command, kEdgeFlags}, options);
  add_id_flags({&command, kIdFlags}, options);
  add_time_flags({&command, kTimeFlags}, options);
  add_feature_flags({&command, kFeatureFlags}, options);
  add_label_flags({&command, kLabelFlags}, options);
  add_split_flags({&command, kSplitFlags}, options);
  const Group text{&command, kTextFlags};
  add_text_flags(text, options.edge_text, "the edges");
  add_text_flags(text, options.node_text, "the nodes' files");
  text.take("--comments", "CHARS", "What starts a comment, or none [#%]",
            [&options](const std::string& given) {
              options.edge_text.comments = absl::AsciiStrToLower(given) == "none" ? "" : given;
            });
  text.choice("--decimal-mark", options.edge_text.decimal_mark, {{"point", '.'}, {"comma", ','}},
              "In numbers");
  const Group questions{&command, "Questions"};
  questions.list(
      "--accept", "NAME,...", "Go on where import has asked about a sign of a fault",
      [&options](const std::string& name) {
        const auto* const found = std::ranges::find(kAmbiguityNames, absl::AsciiStrToLower(name));
        if (found == kAmbiguityNames.end())
          fail(Kind::kInvalid, "--accept is {}, and must be among {}.", excerpt(name),
               fmt::join(kAmbiguityNames, ", "));
        options.accepted.insert(static_cast<importers::Ambiguity>(found - kAmbiguityNames.begin()));
      });
  command.callback([&options] {
    options.node_text.comments = options.edge_text.comments;
    options.node_text.decimal_mark = options.edge_text.decimal_mark;
  });
  add_output_flags(command, request);
  // Before OUT, the words after a --features FILE are SOURCE and OUT. After it, they are more
  // files.
  command.get_option("OUT")->trigger_on_parse()->each([&command](const std::string& /*folder*/) {
    command.get_option("--features")->allow_extra_args();
  });
}

void add_list_flags(CLI::App& command, ImportOptions& options) {
  const Group group{&command, "The list, if it cannot be told from the file"};
  group.text("--id-column", "COLUMN", options.id_column,
             "The nodes' ids. A column is a name, a number from 1, or last");
  group.text("--src-column", "COLUMN", options.src_column, "One end of each pair");
  group.text("--dst-column", "COLUMN", options.dst_column, "The other");
  group.choice("--edges-in", options.edges_in_rows, {{"rows", true}, {"columns", false}},
               "Whether an array of pairs is P x 2 or 2 x P");
  add_time_columns(group, options, "The rows'");
  add_date_order(group, options);
  add_text_flags(group, options.edge_text, "the list");
}

void add_convert_flags(CLI::App& command, ImportRequest& request) {
  command.add_option("DIR", request.options.source, "The dataset's folder")
      ->required()
      ->type_name("");
  const Group group{&command, "Output"};
  add_feature_type(group, request.options, "Type of the new feat.bin [f16]");
  group.number("--fill", request.options.fill, "Put this number in place of NaN")->type_name("X");
  add_output_flags(command, request);
}

void add_schema_flags(CLI::App& command, ImportOptions& options) {
  command.add_option("SOURCE", options.source, "A folder of tables, or an SQLite database")
      ->required()
      ->type_name("");
  const Group group{&command, "Output"};
  group.take("--out", "FILE", "Write the draft here, and not to stdout",
             [&options](const std::string& file) { options.out.folder = file; });
  group.flag("--overwrite", options.out.overwrite, "Replace that file");
  sized(group.number("--memory-limit", options.memory_limit, "Memory to work in [1G]"));
}

}  // namespace millrace
