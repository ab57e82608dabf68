#include "importers/nodes/similar_ids.h"

#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>

#include "base/text.h"
#include "importers/tables/cell.h"

namespace millrace::importers {
namespace {

/// What a spreadsheet, or a person who types it again, may leave of the name.
void wear_down(std::string_view name, std::string& out) {
  name = trimmed(name);
  if (name.ends_with(".0")) name.remove_suffix(2);
  if (name.find_first_of("+0") == 0 && name.find_first_not_of("0123456789", 1) == std::string::npos)
    name.remove_prefix(std::min(name.find_first_not_of("+0"), name.size() - 1));
  out = name;
  for (char& c : out) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
}

}  // namespace

void ask_about_similar_ids(std::span<const Names::Entry> names, std::uint64_t of_edges,
                           Report& report) {
  constexpr std::size_t kFetchedAhead = 16;
  constexpr std::size_t kMostCompared = 16;
  std::vector<hwy::K32V32> hashes(names.size());
  std::string worn;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (i + kFetchedAhead < names.size()) names[i + kFetchedAhead].prefetch();
    wear_down(names[i].text(), worn);
    hashes[i] = {static_cast<std::uint32_t>(i),
                 static_cast<std::uint32_t>(std::hash<std::string>()(worn))};
  }
  hwy::VQSort(hashes.data(), hashes.size(), hwy::SortAscending());
  std::string other;
  for (std::size_t i = 0; i < hashes.size(); ++i) {
    for (std::size_t k = i + 1;
         k < std::min(hashes.size(), i + kMostCompared) && hashes[k].key == hashes[i].key; ++k) {
      const auto [first, second] = std::minmax(hashes[i].value, hashes[k].value);
      const Names::Entry a = names[first];
      const Names::Entry b = names[second];
      wear_down(a.text(), worn);
      wear_down(b.text(), other);
      const bool by_case = boost::iequals(a.text(), b.text(), std::locale::classic());
      if (worn != other || (!by_case && (a.number() < of_edges) == (b.number() < of_edges)))
        continue;
      report.ask(
          Ambiguity::kSimilarNames,
          fmt::format("the ids {} and {} differ only in {}.", excerpt(a.text()), excerpt(b.text()),
                      by_case ? "letter case" : "spaces, zeros or a plus sign"),
          by_case || !to_integer(worn)
              ? "If they are one node, spell them alike. If they are two"
              : "If all ids are numbers, pass --id-type integer. If these are two nodes");
      return;
    }
  }
}

}  // namespace millrace::importers
