#include "services/node/dataset_cache.h"

#include <algorithm>

namespace millrace {

DatasetArrays DatasetCache::take(const std::string& name, const std::string& identity,
                                 const BySegment<std::string>& segments) {
  const std::scoped_lock lock(mutex_);
  for (Entry& entry : entries_) {
    if (entry.name == name) entry.stale = entry.identity != identity;
  }
  DatasetArrays arrays;
  for (const auto& wanted : segments) {
    const std::string& segment = wanted.first;
    const std::string& form = wanted.second;
    const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
      return entry.segment == segment && entry.identity == identity && entry.form == form;
    });
    if (found == entries_.end()) {
      entries_.push_front({name, identity, segment, form, std::make_shared<SharedArray>()});
    } else {
      entries_.splice(entries_.begin(), entries_, found);
    }
    arrays[segment] = entries_.front().array;
  }
  return arrays;
}

void DatasetCache::trim(std::uint64_t bytes) {
  // Each holds a descriptor. This is enough for the largest typed dataset.
  constexpr int kMostUnused = 2048;
  std::list<Entry> freed;  // That can take seconds, so it happens once the lock is released.
  const std::scoped_lock lock(mutex_);
  std::uint64_t kept_bytes = 0;
  int kept = 0;
  for (auto next = entries_.begin(); next != entries_.end();) {
    const auto entry = next++;
    if (!entry->unused()) continue;
    if (!entry->stale) kept_bytes += entry->array->bytes();
    if (entry->stale || kept_bytes > bytes || ++kept > kMostUnused)
      freed.splice(freed.end(), entries_, entry);
  }
}

DatasetCache::Contents DatasetCache::contents() const {
  const std::scoped_lock lock(mutex_);
  Contents contents;
  for (const Entry& entry : entries_) {
    const std::uint64_t bytes = entry.array->bytes();
    if (bytes == 0) continue;
    contents.by_segment[entry.segment] += bytes;
    contents.bytes += bytes;
    if (entry.unused()) contents.unused_bytes += bytes;
    const auto listed =
        std::ranges::find(contents.datasets, entry.name, &v1::LoadedDataset::dataset);
    v1::LoadedDataset& dataset =
        listed != contents.datasets.end() ? *listed : contents.datasets.emplace_back();
    dataset.set_dataset(entry.name);
    dataset.set_size_bytes(dataset.size_bytes() + bytes);
    dataset.set_in_use(dataset.in_use() || !entry.unused());
  }
  return contents;
}

}  // namespace millrace
