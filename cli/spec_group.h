#pragma once

#include <absl/strings/str_split.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <string>
#include <vector>

#include <absl/strings/ascii.h>
#include "base/text.h"
#include "engine/gpu/device.h"
#include "millrace/v1/job.pb.h"
#include "services/program/flags.h"

namespace millrace {

using Spec = v1::JobSpec;

/// Adds those in `word`, between commas or spaces.
template <class T>
void add_numbers(std::string_view flag, std::string_view word,
                 google::protobuf::RepeatedField<T>& list) {
  for (const std::string_view part :
       absl::StrSplit(word, absl::ByAnyChar(", "), absl::SkipEmpty())) {
    const std::string number(part);
    T value = 0;
    const char* const last = number.data() + number.size();
    if (const auto [end, error] = std::from_chars(number.data(), last, value);
        error != std::errc() || end != last) {
      fail(Kind::kInvalid, "{} has {}. Give {}.", flag, excerpt(number),
           std::is_integral_v<T> ? "a whole number for each layer, as in 15,10,5"
                                 : "numbers between commas, as in 0.8,0.1,0.1");
    }
    list.Add(value);
  }
}

/// Adds flags to one group of the help.
struct SpecGroup {
  CLI::App* command;
  Spec* spec;
  const char* title;

  template <class T>
  CLI::Option* number(const std::string& names, void (Spec::*set)(T),
                      const std::string& help) const {
    const auto store = [to = spec, set](T value) { (to->*set)(value); };
    return decimal(command->add_option_function<T>(names, store, help))
        ->type_name(std::is_integral_v<T> ? "N" : "X")
        ->group(title);
  }

  CLI::Option* size(const std::string& name, void (Spec::*set)(std::int64_t),
                    const std::string& help) const {
    return sized(number(name, set, help));
  }

  void flag(const std::string& name, void (Spec::*set)(bool), const std::string& help) const {
    command->add_flag_callback(name, [to = spec, set] { (to->*set)(true); }, help)->group(title);
  }

  /// A flag that a rule may choose, and that `--name=false` turns off.
  void toggle(const std::string& name, void (Spec::*set)(bool), const std::string& help) const {
    const auto store = [to = spec, set](std::int64_t count) { (to->*set)(count > 0); };
    command->add_flag_function(name, store, help)->group(title);
  }

  /// A name, in any letter case, which `check_spec` knows or refuses.
  void word(const std::string& name, std::string* (Spec::*field)(), const std::string& words,
            const std::string& help) const {
    const auto store = [to = spec, field](const std::string& given) {
      *(to->*field)() = absl::AsciiStrToLower(given);
    };
    command->add_option_function<std::string>(name, store, help)->type_name(words)->group(title);
  }

  /// One word with commas in it, since a list of words would swallow the dataset after it.
  template <class T>
  void numbers(const std::string& name, google::protobuf::RepeatedField<T>* list,
               const std::string& help) const {
    const auto store = [=](const std::string& given) {
      list->Clear();
      add_numbers(name, given, *list);
      if (list->empty()) fail(Kind::kInvalid, "{} has no number.", name);
    };
    command->add_option_function<std::string>(name, store, help)
        ->type_name(std::is_integral_v<T> ? "N,N,..." : "X,X,...")
        ->group(title);
  }

  /// A number of workers, or "auto".
  void workers(const std::string& names, void (Spec::*set)(std::int64_t), void (Spec::*clear)(),
               const std::string& help) const {
    const auto store = [=, to = spec](const std::string& given) {
      if (absl::AsciiStrToLower(given) == "auto") {
        (to->*clear)();
        to->set_time_workers(true);
        return;
      }
      std::int64_t count = 0;
      if (!CLI::detail::lexical_cast(given, count)) {
        fail(Kind::kInvalid, "{} is {}. Give a number, or auto.", names.substr(0, names.find(',')),
             excerpt(given));
      }
      (to->*set)(count);
    };
    decimal(command->add_option_function<std::string>(names, store, help))
        ->type_name("N|auto")
        ->group(title);
  }

  /// One word, since a list of words would swallow the dataset after it.
  void devices(const std::string& name, google::protobuf::RepeatedPtrField<std::string>* list,
               const std::string& help) const {
    const auto store = [=](const std::string& given) {
      list->Clear();
      for (const std::string& word : CLI::detail::split(given, ','))
        list->Add(name_of(parse_device(CLI::detail::trim_copy(word), name)));
    };
    command->add_option_function<std::string>(name, store, help)
        ->type_name("A,B,...")
        ->group(title);
  }

  /// A flag that takes one of a few words, in any letter case.
  template <class Enum>
  void choice(const std::string& name, void (Spec::*set)(Enum),
              const std::vector<std::pair<std::string, Enum>>& choices,
              const std::string& help) const {
    std::vector<std::string> words;
    words.reserve(choices.size());
    for (const auto& [word, value] : choices) words.push_back(word);
    const auto choose = [=, to = spec](const std::string& given) {
      for (const auto& [word, value] : choices) {
        if (word == absl::AsciiStrToLower(given)) return (to->*set)(value);
      }
      fail(Kind::kInvalid, "{} is {}, and this release has {}.{}", name, excerpt(given),
           fmt::join(words, ", "),
           given.starts_with("cuda:") ? " --trainer-devices names a GPU." : "");
    };
    command->add_option_function<std::string>(name, choose, help)
        ->type_name(fmt::to_string(fmt::join(words, "|")))
        ->group(title);
  }
};

}  // namespace millrace
