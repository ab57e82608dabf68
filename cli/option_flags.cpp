#include "cli/option_flags.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <fmt/ranges.h>

#include <charconv>

#include "base/text.h"
#include "services/api/spec_fields.h"
#include "services/program/flags.h"

namespace millrace {
namespace {

template <class T>
std::string number_word(const Option& option, const std::string& word) {
  T value = 0;
  const char* const last = word.data() + word.size();
  if (const auto [end, error] = std::from_chars(word.data(), last, value);
      error == std::errc() && end == last)
    return fmt::to_string(value);
  fail(Kind::kInvalid, "{} has {}. Give {}.", option.flag(), excerpt(word),
       std::is_integral_v<T> ? "a whole number for each layer, as in 15,10,5"
                             : "numbers between commas, as in 0.8,0.1,0.1");
}

/// For a flag whose value CLI11 does not convert. A list is one word, since a list of words would
/// swallow the dataset after it.
Words read_value(const Option& option, const std::string& given, v1::JobSpec& spec) {
  if (option.type == Option::kText) return {given};
  Words words{absl::AsciiStrToLower(given)};
  if (option.type == Option::kName) {
    option.check(words);
  } else if (option.type == Option::kDevice) {
    words = CLI::detail::split(given, ',');
    for (std::string& word : words)
      word = name_of(parse_device(CLI::detail::trim_copy(word), option.flag()));
  } else if (option.is_list) {
    words = numbers_in(option, given);
  } else if (words[0] == "auto") {
    spec.set_time_workers(true);
    words.clear();
  } else {
    std::int64_t count = 0;
    if (!CLI::detail::lexical_cast(given, count))
      fail(Kind::kInvalid, "{} is {}. Give a number, or auto.", option.flag(), excerpt(given));
    words = {fmt::to_string(count)};
  }
  return words;
}

std::string value_name(const Option& option) {
  if (!option.value_name.empty()) return std::string(option.value_name);
  if (option.type == Option::kName) return fmt::to_string(fmt::join(option.names, "|"));
  if (option.type == Option::kDevice) return "A,B,...";
  if (option.type == Option::kText) return "TEXT";
  return fmt::format(fmt::runtime(option.is_list ? "{0},{0},..." : "{0}"),
                     option.type == Option::kInteger ? "N" : "X");
}

}  // namespace

Words numbers_in(const Option& option, std::string_view text) {
  Words words = absl::StrSplit(text, absl::ByAnyChar(", "), absl::SkipEmpty());
  if (words.empty()) fail(Kind::kInvalid, "{} has no number.", option.flag());
  for (std::string& word : words)
    word = (option.type == Option::kInteger ? number_word<std::int32_t>
                                            : number_word<double>)(option, word);
  return words;
}

CLI::Option* add_option_flag(CLI::App& command, const Option& option, v1::JobSpec& spec) {
  const std::string flags(option.flags);
  const std::string usual = option.default_in_words();
  const std::string help = std::string(option.help) + (usual.empty() ? "" : " [" + usual + "]");
  const auto store = [&](auto value) { set_words(spec, option, {fmt::to_string(value)}); };
  command.option_defaults()->group(Option::kGroupTitles.at(option.group));
  if (option.type == Option::kFlag)
    return command.add_option_function<bool>(flags, store, help)->expected(0)->type_name("");
  const bool is_number = option.type == Option::kInteger || option.type == Option::kNumber;
  CLI::Option* added = nullptr;
  if (!is_number || option.is_list || option.value_name == "N|auto") {
    const auto read = [&](const std::string& given) {
      set_words(spec, option, read_value(option, given, spec));
    };
    added = command.add_option_function<std::string>(flags, read, help);
  } else if (option.type == Option::kNumber) {
    added = command.add_option_function<double>(flags, store, help);
  } else if (field_of(option).type() == google::protobuf::FieldDescriptor::TYPE_UINT64) {
    added = command.add_option_function<std::uint64_t>(flags, store, help);
  } else {
    added = command.add_option_function<std::int64_t>(flags, store, help);
  }
  // Each use of such a flag adds to the list.
  if (option.value_name.starts_with("NAME=")) added->join(',');
  if (is_number && !option.is_list) (option.value_name == "SIZE" ? sized : decimal)(added);
  return added->type_name(value_name(option));
}

}  // namespace millrace
