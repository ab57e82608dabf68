#include "importers/writers/original_ids.h"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>

#include "base/text.h"
#include "importers/writers/appender.h"

namespace millrace::importers {

namespace {

void warn_of_letter_case(const NodeIds& ids, Report& report) {
  const auto hash_of = [](std::string_view name) {
    return std::hash<std::string>()(boost::to_lower_copy(std::string(name)));
  };
  std::vector<std::size_t> hashes;
  hashes.reserve(ids.size());
  ids.for_each([&](Integer /*id*/, std::string_view name) { hashes.push_back(hash_of(name)); });
  std::ranges::sort(hashes);
  const auto twin = std::ranges::adjacent_find(hashes);
  if (twin == hashes.end()) return;
  std::vector<std::string> names;
  ids.for_each([&](Integer /*id*/, std::string_view name) {
    if (names.size() < 2 && hash_of(name) == *twin) names.push_back(excerpt(name));
  });
  report.warn(
      "the ids {} and {} differ only in letter case, and are two nodes. If they are one, spell "
      "them alike.",
      names[0], names[1]);
}

}  // namespace

OriginalIds write_original_ids(const NodeIds& ids, const Path& folder, Report& report) {
  const bool integers = ids.type() == IdType::kInteger;
  Integer least = UINT64_MAX;
  Integer largest = INT64_MIN;
  bool consecutive = true;
  if (integers) {
    ids.for_each([&, first = true](Integer id, std::string_view /*name*/) mutable {
      consecutive &= std::exchange(first, false) || id == largest + 1;
      least = std::min(least, id);
      largest = std::max(largest, id);
    });
  }
  if (integers && consecutive && largest <= INT64_MAX) {
    report.note("ids", "{} to {}, in order", least, largest);
    return {static_cast<std::int64_t>(least), "", ""};
  }
  if (integers && (least >= 0 || largest <= INT64_MAX)) {
    Appender<std::uint64_t> file(folder / "node_ids.bin");
    ids.for_each(
        [&](Integer id, std::string_view /*name*/) { file.add(static_cast<std::uint64_t>(id)); });
    file.finish();
    report.note("ids", "integers from {} to {}, renumbered from 0 and kept in node_ids.bin", least,
                largest);
    return {std::nullopt, "node_ids.bin", largest <= INT64_MAX ? "i64" : "u64"};
  }
  if (!integers) warn_of_letter_case(ids, report);
  Appender<char> file(folder / "node_ids.txt");
  ids.for_each([&](Integer id, std::string_view name) {
    for (const char c : integers ? fmt::to_string(id) : std::string(name)) file.add(c);
    file.add('\n');
  });
  file.finish();
  report.note("ids", "{}, numbered from 0 and kept in node_ids.txt",
              integers ? "integers" : "names");
  return {std::nullopt, "node_ids.txt", "text"};
}

}  // namespace millrace::importers
