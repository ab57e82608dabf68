#include "importers/nodes/names.h"

#include <boost/unordered/unordered_flat_set.hpp>
#include <cstring>
#include <mutex>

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

  void list(std::vector<Entry>& by_number) const {
    for (std::size_t offset = 0; offset < entries_.size();) {
      const Entry entry(&entries_[offset]);
      by_number[entry.number()] = entry;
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
  for (const auto& shard : shards_) shard->list(by_number);
  return by_number;
}

}  // namespace millrace::importers
