#include "importers/writers/value_counts.h"

#include <algorithm>
#include <tuple>

#include "engine/dataset/columns.h"

namespace millrace::importers {

void ValueCounts::add(double code, std::string_view value) {
  constexpr std::size_t kLongestValue = 500;
  if (!recounting_) ++cells_;
  if (value.size() > kLongestValue) return;
  if (const auto found = entries_.find(code); found != entries_.end()) {
    ++found->second.count;
    if (value < found->second.value) found->second.value = value;
  } else if (recounting_) {
    return;
  } else if (entries_.size() < capacity_) {
    entries_.emplace(code, Entry{std::string(value), 1});
  } else {
    overflowed_ = true;
    for (auto& [key, entry] : entries_) --entry.count;
    std::erase_if(entries_, [](const auto& each) { return each.second.count == 0; });
  }
}

bool ValueCounts::start_recount() {
  if (!overflowed_) return false;
  // A count is short by no more than cells / capacity, which is half the threshold.
  std::erase_if(entries_, [&](const auto& each) { return each.second.count <= threshold() / 2; });
  for (auto& [key, entry] : entries_) entry.count = 0;
  recounting_ = true;
  return !entries_.empty();
}

bool ValueCounts::is_free_text() const {
  constexpr std::uint64_t kFewestToTell = 20;
  std::uint64_t shared = 0;
  std::uint64_t largest = 0;
  for (const auto& [key, entry] : entries_) {
    if (entry.count <= std::max<std::uint64_t>(threshold(), 1)) continue;
    shared += entry.count;
    largest = std::max(largest, entry.count);
  }
  if (overflowed_) return 10 * shared < cells_;
  return cells_ >= kFewestToTell && 2 * shared < cells_ && 5 * largest < cells_;
}

std::vector<std::string> ValueCounts::commonest() const {
  std::vector<const Entry*> found;
  for (const auto& [key, entry] : entries_) {
    if (entry.count > threshold()) found.push_back(&entry);
  }
  std::ranges::sort(found, [](const Entry* a, const Entry* b) {
    return std::tie(b->count, a->value) < std::tie(a->count, b->value);
  });
  found.resize(std::min(found.size(), kMostNamedCategories));
  std::vector<std::string> values;
  values.reserve(found.size());
  for (const Entry* entry : found) values.push_back(entry->value);
  return values;
}

}  // namespace millrace::importers
