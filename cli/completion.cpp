#include "cli/completion.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

namespace millrace {
namespace {

/// The help shows them in lower case, as in "f32|f16" or "N|auto".
std::vector<std::string> choices_of(const CLI::Option& option) {
  std::vector<std::string> words = absl::StrSplit(option.get_type_name(), '|', absl::SkipEmpty());
  std::erase_if(words, [](const std::string& word) { return !absl::ascii_islower(word[0]); });
  return words;
}

const CLI::App& command_in(const CLI::App& app, const std::vector<std::string>& words) {
  const CLI::App* command = &app;
  for (const std::string& word : words) {
    const auto named =
        command->get_subcommands([&](const CLI::App* each) { return each->get_name() == word; });
    if (!named.empty()) command = named.front();
  }
  return *command;
}

}  // namespace

std::string completions(const CLI::App& app, std::vector<std::string> words) {
  // Bash makes three words of "--flag=value", and the other shells one.
  if (words.back() == "=") words.emplace_back();
  std::erase(words, "=");
  const std::string typed = words.back();
  words.pop_back();
  const std::string joined = typed.substr(0, typed.find('=') + 1);
  if (!joined.empty()) words.push_back(joined.substr(0, joined.size() - 1));

  std::string lines;
  const auto offer = [&](const std::string& word, const std::string& help) {
    if (word.starts_with(typed)) lines += word + (help.empty() ? "" : "\t") + help + "\n";
  };
  const CLI::App& command = command_in(app, words);
  const CLI::Option* const flag = !words.empty() && words.back().starts_with('-')
                                      ? command.get_option_no_throw(words.back())
                                      : nullptr;
  if (flag && flag->get_items_expected_max() > 0) {
    for (const std::string& choice : choices_of(*flag)) offer(joined + choice, "");
  } else if (typed.starts_with('-')) {
    for (const CLI::Option* const option : command.get_options()) {
      if (option->get_group().empty()) continue;
      for (const std::string& name : option->get_lnames())
        offer("--" + name, option->get_description());
    }
  } else {
    for (const CLI::App* const each : command.get_subcommands({}))
      offer(each->get_name(), each->get_description());
  }
  return lines;
}

}  // namespace millrace
