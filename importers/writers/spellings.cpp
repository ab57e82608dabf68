#include "importers/writers/spellings.h"

#include <boost/algorithm/string/case_conv.hpp>

#include "base/text.h"

namespace millrace::importers {

std::map<std::string, std::string> merge_spellings(
    const std::map<std::string, std::uint64_t>& counts, Report& report) {
  constexpr std::size_t kLongestSymbol = 2;
  const auto key_of = [](const std::string& name) {
    return boost::to_lower_copy(name.substr(0, name.find_last_not_of('.') + 1),
                                std::locale::classic());
  };
  std::map<std::string, std::string> commonest;
  for (const auto& [name, count] : counts) {
    std::string& best = commonest.try_emplace(key_of(name), name).first->second;
    if (count > counts.at(best)) best = name;
  }
  const bool apart = report.accepted.contains(Ambiguity::kSimilarNames);
  std::map<std::string, std::string> merged;
  bool told = false;
  for (const auto& [name, count] : counts) {
    const std::string key = key_of(name);
    const std::string& best = commonest.at(key);
    merged[name] = apart ? name : best;
    if (name == best || apart) continue;
    const std::string both = fmt::format("{} and {}", excerpt(best), excerpt(name));
    if (key.size() <= kLongestSymbol && key != "no" && key != "ok") {
      report.ask(Ambiguity::kSimilarNames,
                 fmt::format("the labels {} differ only in letter case or a full stop.", both),
                 "If they are one, spell them alike. If they are two");
    }
    if (!std::exchange(told, true))
      report.note("labels",
                  "spellings such as {} are one (--accept similar-names keeps them apart)", both);
  }
  return merged;
}

}  // namespace millrace::importers
