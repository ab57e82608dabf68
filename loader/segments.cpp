#include "loader/segments.h"

#include "base/error.h"
#include "base/host.h"
#include "base/text.h"

namespace millrace {

void require_memory(std::uint64_t bytes, std::string_view purpose, std::string_view advice) {
  const MemoryBudget budget = available_memory();
  if (bytes <= budget.bytes) return;
  fail(Kind::kNoRoom, "the loader needs {} more for {}, and there is {} {}. {}", human_bytes(bytes),
       purpose, human_bytes(budget.bytes), budget.source, advice);
}

std::byte* Segments::create_bytes(const std::string& name, std::uint64_t bytes) {
  const std::string kind = name.substr(0, name.find(' '));
  require_memory(bytes, "the dataset's " + kind,
                 R"(Free some, or pass feature_store="mapped" or feature_dtype="f16".)");
  adopt(name, create_segment(kind, bytes));
  return (mappings_[name] = Mapping(descriptor(name), Access::kWrite)).bytes().data();
}

const Mapping& Segments::mapping(const std::string& name) const {
  const auto [entry, is_new] = mappings_.try_emplace(name);
  if (is_new && has(name)) entry->second = Mapping(descriptor(name), Access::kRead);
  return entry->second;
}

}  // namespace millrace
