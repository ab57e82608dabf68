#include "importers/nodes/names.h"

#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>
#include <bit>
#include <boost/unordered/unordered_flat_set.hpp>
#include <cstring>
#include <mutex>
#include <span>

#include "base/error.h"

namespace millrace::importers {
namespace {

constexpr std::size_t kShards = 64;

// An entry is its number, its length and its text.
constexpr std::size_t kLengthAt = sizeof(std::uint32_t);
constexpr std::size_t kTextAt = kLengthAt + sizeof(std::uint16_t);

template <class T>
T load(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

struct Key {
  explicit Key(std::string_view of) : text(of), hash(std::hash<std::string_view>()(of)) {}

  /// The table uses the hash's highest and lowest bits.
  std::size_t shard() const { return (hash >> 16) % kShards; }

  std::string_view text;
  std::size_t hash;
};

/// Lets a table hold only offsets into `entries`, and be searched by text.
struct ByText {
  using is_transparent = void;
  using is_avalanching = std::true_type;

  std::string_view text(std::uint32_t offset) const {
    return Names::Entry(&(*entries)[offset]).text();
  }

  std::size_t operator()(const Key& key) const { return key.hash; }
  std::size_t operator()(std::uint32_t offset) const { return Key(text(offset)).hash; }
  bool operator()(const Key& key, std::uint32_t offset) const { return key.text == text(offset); }
  bool operator()(std::uint32_t a, std::uint32_t b) const { return a == b; }

  const std::vector<char>* entries;
};

/// How many entries ahead a walk fetches, since each lies somewhere else.
constexpr std::size_t kEntriesAhead = 16;

/// Sorts the entries that the items' values are, by eight bytes at a time. Comparing whole
/// strings would miss the cache at every step.
void sort_by_text(std::span<hwy::K64V64> items) {
  const auto entry = [](const hwy::K64V64& item) {
    return std::bit_cast<Names::Entry>(item.value);
  };
  std::vector<std::pair<std::span<hwy::K64V64>, std::size_t>> waiting{{items, 0}};
  while (!waiting.empty()) {
    const auto [some, depth] = waiting.back();
    waiting.pop_back();
    for (std::size_t i = 0; i < some.size(); ++i) {
      if (i + kEntriesAhead < some.size()) entry(some[i + kEntriesAhead]).prefetch();
      const std::string_view text = entry(some[i]).text();
      std::uint64_t key = 0;
      for (std::size_t at = depth; at < depth + 8; ++at)
        key = key << 8 | (at < text.size() ? static_cast<unsigned char>(text[at]) : 0);
      some[i].key = key;
    }
    hwy::VQSort(some.data(), some.size(), hwy::SortAscending());
    for (std::size_t start = 0, end = 1; start < some.size(); start = end++) {
      while (end < some.size() && some[end].key == some[start].key) ++end;
      const std::span ties = some.subspan(start, end - start);
      if (ties.size() > kEntriesAhead && depth < Names::kLongest) {
        waiting.emplace_back(ties, depth + 8);
      } else {
        std::ranges::sort(ties, {}, [&](const hwy::K64V64& item) { return entry(item).text(); });
      }
    }
  }
}

}  // namespace

class Names::Shard {
 public:
  std::optional<std::uint32_t> find(const Key& key) const {
    const auto found = table_.find(key);
    if (found == table_.end()) return std::nullopt;
    return Entry(&entries_[*found]).number();
  }

  Added add(const Key& key, std::atomic<std::uint64_t>& count) {
    const std::scoped_lock lock(mutex_);
    if (const auto known = find(key)) return {*known, false};
    const std::size_t offset = entries_.size();
    if (offset > UINT32_MAX)
      fail(Kind::kNoRoom, "the ids take more than 256 GiB, which is the limit. Number the nodes.");
    const std::uint64_t number = count++;
    const auto narrow = static_cast<std::uint32_t>(number);
    const auto length = static_cast<std::uint16_t>(key.text.size());
    entries_.resize(offset + kTextAt + length);
    std::memcpy(&entries_[offset], &narrow, sizeof narrow);
    std::memcpy(&entries_[offset + kLengthAt], &length, sizeof length);
    std::ranges::copy(key.text, entries_.end() - length);
    table_.insert(static_cast<std::uint32_t>(offset));
    return {number, true};
  }

  template <class Visit>
  void for_each(const Visit& visit) const {
    for (std::size_t offset = 0; offset < entries_.size();) {
      const Entry entry(&entries_[offset]);
      visit(entry);
      offset += kTextAt + entry.text().size();
    }
  }

 private:
  std::mutex mutex_;
  std::vector<char> entries_;
  boost::unordered_flat_set<std::uint32_t, ByText, ByText> table_{0, ByText{&entries_},
                                                                  ByText{&entries_}};
};

std::uint32_t Names::Entry::number() const {
  return load<std::uint32_t>(bytes_);
}

std::string_view Names::Entry::text() const {
  return {bytes_ + kTextAt, load<std::uint16_t>(bytes_ + kLengthAt)};
}

Names::Names() : shards_(kShards) {
  for (auto& shard : shards_) shard = std::make_unique<Shard>();
}

Names::~Names() = default;

Names::Added Names::add(std::string_view text) {
  const Key key(text);
  return shards_[key.shard()]->add(key, size_);
}

std::optional<std::uint32_t> Names::find(std::string_view text) const {
  const Key key(text);
  return shards_[key.shard()]->find(key);
}

std::vector<Names::Entry> Names::entries() const {
  std::vector<Entry> by_number(size_, Entry(nullptr));
  for (const auto& shard : shards_)
    shard->for_each([&](Entry entry) { by_number[entry.number()] = entry; });
  return by_number;
}

std::vector<Names::Entry> Names::sorted() const {
  std::vector<hwy::K64V64> items;
  items.reserve(size_);
  for (const auto& shard : shards_) {
    shard->for_each(
        [&](Entry entry) { items.push_back({std::bit_cast<std::uint64_t>(entry), 0}); });
  }
  sort_by_text(items);
  std::vector<Entry> in_order;
  in_order.reserve(items.size());
  for (const hwy::K64V64& item : items) in_order.push_back(std::bit_cast<Entry>(item.value));
  return in_order;
}

}  // namespace millrace::importers
