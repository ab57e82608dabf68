#include "importers/nodes/names.h"

#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <mutex>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "importers/tables/cell.h"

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
  Key() = default;
  Key(std::string_view of, std::size_t at) : text(of), index(at) {
    const std::size_t hash = std::hash<std::string_view>()(of);
    tag = hash >> 32 | 1;
    shard = hash % kShards;
  }

  std::string_view text;
  std::size_t index = 0;  ///< Among those that came together.
  std::uint32_t tag = 0;  ///< Half of its hash, and never 0.
  std::uint32_t shard = 0;
};

/// Calls `visit(shard, its keys)` for each shard that has some.
void for_each_shard(std::span<const std::string_view> texts, const auto& visit) {
  std::vector<Key> keys;
  keys.reserve(texts.size());
  std::array<std::size_t, kShards + 1> starts{};
  for (std::size_t i = 0; i < texts.size(); ++i)
    ++starts.at(keys.emplace_back(texts[i], i).shard + 1);
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<Key> grouped(keys.size());
  auto next = starts;
  for (const Key& key : keys) grouped[next.at(key.shard)++] = key;
  for (std::size_t i = 0; i < kShards; ++i) {
    // Threads start at different shards, or else each would follow the one before it.
    const std::size_t shard = (i + (keys.empty() ? 0 : keys.back().shard)) % kShards;
    const std::size_t count = starts.at(shard + 1) - starts.at(shard);
    if (count > 0) visit(shard, std::span<const Key>(grouped).subspan(starts.at(shard), count));
  }
}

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
      if (ties.size() > kEntriesAhead && depth < kLongestId) {
        waiting.emplace_back(ties, depth + 8);
      } else {
        std::ranges::sort(ties, {}, [&](const hwy::K64V64& item) { return entry(item).text(); });
      }
    }
  }
}

}  // namespace

/// A hash table with linear probing. A lookup misses the cache twice, at its slot and at its entry.
/// No library's table lets both be fetched ahead, which is what makes many lookups fast.
class Names::Shard {
 public:
  void find(std::span<const Key> keys, std::span<std::optional<std::uint32_t>> out) const {
    fetching_ahead(keys, [&](const Key& key) {
      if (const Slot slot = slots_[place_of(key)]; slot.tag != 0)
        out[key.index] = Entry(&entries_[slot.offset]).number();
    });
  }

  void add(std::span<const Key> keys, std::atomic<std::uint64_t>& count, std::span<Added> out) {
    const std::scoped_lock lock(mutex_);
    fetching_ahead(keys, [&](const Key& key) {
      Slot& slot = slots_[place_of(key)];
      if (slot.tag != 0) {
        out[key.index] = {Entry(&entries_[slot.offset]).number(), false};
        return;
      }
      out[key.index] = {count++, true};
      slot = {key.tag, append(key.text, static_cast<std::uint32_t>(out[key.index].number))};
      if (++used_ * 4 > slots_.size() * 3) grow();
    });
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
  struct Slot {
    std::uint32_t tag = 0;     ///< 0 if it is empty.
    std::uint32_t offset = 0;  ///< Of its entry.
  };

  std::size_t home_of(std::uint32_t tag) const { return tag * slots_.size() >> 32; }

  /// The first slot from the tag's home on that is empty or `matches`.
  std::size_t probe(std::uint32_t tag, const auto& matches) const {
    std::size_t place = home_of(tag);
    while (slots_[place].tag != 0 && !matches(slots_[place]))
      place = place + 1 == slots_.size() ? 0 : place + 1;
    return place;
  }

  std::size_t place_of(const Key& key) const {
    return probe(key.tag, [&](Slot slot) {
      return slot.tag == key.tag && Entry(&entries_[slot.offset]).text() == key.text;
    });
  }

  void fetching_ahead(std::span<const Key> keys, const auto& visit) const {
    for (std::size_t i = 0; i < keys.size() + 2 * kEntriesAhead; ++i) {
      if (i < keys.size()) {
        __builtin_prefetch(&slots_[home_of(keys[i].tag)]);
        __builtin_prefetch(keys[i].text.data());
      }
      if (const std::size_t next = i - kEntriesAhead; next < keys.size()) {
        const std::uint32_t tag = keys[next].tag;
        __builtin_prefetch(entries_.data() +
                           slots_[probe(tag, [&](Slot slot) { return slot.tag == tag; })].offset);
      }
      if (i >= 2 * kEntriesAhead) visit(keys[i - 2 * kEntriesAhead]);
    }
  }

  std::uint32_t append(std::string_view text, std::uint32_t number) {
    const std::size_t offset = entries_.size();
    if (offset > UINT32_MAX)
      fail(Kind::kNoRoom, "the ids take more than 256 GiB, which is the limit. Number the nodes.");
    const auto length = static_cast<std::uint16_t>(text.size());
    entries_.resize(offset + kTextAt + length);
    std::memcpy(&entries_[offset], &number, sizeof number);
    std::memcpy(&entries_[offset + kLengthAt], &length, sizeof length);
    std::ranges::copy(text, entries_.end() - length);
    return offset;
  }

  void grow() {
    for (const Slot slot : std::exchange(slots_, std::vector<Slot>(slots_.size() * 3 / 2))) {
      if (slot.tag != 0) slots_[probe(slot.tag, [](Slot /*other*/) { return false; })] = slot;
    }
  }

  std::mutex mutex_;
  std::vector<char> entries_;
  std::vector<Slot> slots_ = std::vector<Slot>(16);
  std::size_t used_ = 0;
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
  const Key key(text, 0);
  Added added{};
  shards_[key.shard]->add({&key, 1}, size_, {&added, 1});
  return added;
}

std::vector<Names::Added> Names::add(std::span<const std::string_view> texts) {
  std::vector<Added> added(texts.size());
  for_each_shard(texts, [&](std::size_t shard, std::span<const Key> keys) {
    shards_[shard]->add(keys, size_, added);
  });
  return added;
}

std::vector<std::optional<std::uint32_t>> Names::find(
    std::span<const std::string_view> texts) const {
  std::vector<std::optional<std::uint32_t>> found(texts.size());
  for_each_shard(texts, [&](std::size_t shard, std::span<const Key> keys) {
    shards_[shard]->find(keys, found);
  });
  return found;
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
