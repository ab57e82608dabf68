#include "importers/writers/original_ids.h"

#include <algorithm>

#include "importers/writers/appender.h"

namespace millrace::importers {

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
