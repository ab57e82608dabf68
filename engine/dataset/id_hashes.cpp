#include "engine/dataset/id_hashes.h"

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <boost/hash2/fnv1a.hpp>

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/text.h"

namespace millrace {
namespace {

template <class T>
void for_each_value(const InputFile& file, const std::stop_token& stop, const auto& visit) {
  std::vector<T> values;
  const std::uint64_t total = file.size() / sizeof(T);
  for (std::uint64_t first = 0; first < total; first += values.size()) {
    check_stop(stop);
    values.resize(std::min(kMiB / sizeof(T), total - first));
    file.read(first, std::span(values));
    for (const T value : values) visit(value);
  }
}

constexpr int kKeyBits = 40;
constexpr int kDigitBits = 5;
constexpr std::uint64_t kBase = 1 << kDigitBits;

/// The hashes of ids that differ in their last letter differ little in their top bits.
std::uint64_t key_of(std::uint64_t hash) {
  return hash * 0x9E37'79B9'7F4A'7C15 >> (64 - kKeyBits);
}

}  // namespace

std::uint64_t id_hash(std::string_view id) {
  boost::hash2::fnv1a_64 hash;
  hash.update(id.data(), id.size());
  return hash.result();
}

void for_each_id_hash(const Dataset& dataset, const std::stop_token& stop,
                      const std::function<void(NodeId node, std::uint64_t hash)>& visit) {
  const IdSource& ids = dataset.manifest.ids;
  const std::uint64_t nodes = dataset.shape.nodes;
  std::uint64_t seen = 0;
  const auto add = [&](std::string_view id) {
    if (seen < nodes) visit(static_cast<NodeId>(seen), id_hash(id));
    ++seen;
  };
  const auto add_number = [&](auto id) { add(fmt::format_int(id).c_str()); };
  if (ids.type == IdSource::kCounted) {
    while (seen < nodes) {
      check_stop(stop);
      add_number(static_cast<std::int64_t>(static_cast<std::uint64_t>(ids.first) + seen));
    }
    return;
  }
  const InputFile file(dataset.folder / ids.file(), dataset.root);
  if (ids.type == IdSource::kSigned) for_each_value<std::int64_t>(file, stop, add_number);
  if (ids.type == IdSource::kUnsigned) for_each_value<std::uint64_t>(file, stop, add_number);
  if (ids.type == IdSource::kText) {
    std::string line;
    for_each_value<char>(file, stop, [&](char letter) {
      if (letter == '\n') {
        add(line);
        line.clear();
      } else {
        line += letter;
      }
    });
  }
  if (seen != nodes) {
    fail(Kind::kInvalid,
         "{} has {}, and manifest.json wants one for each of the {}. Copy the dataset again.",
         file.path().native(), counted(seen, "id"), counted(nodes, "node"));
  }
}

std::optional<NodeSet> NodeSet::parse(std::string_view text) {
  NodeSet set;
  std::uint64_t key = 0;
  int shift = 0;
  for (const char letter : text) {
    if (letter < '!' || letter > '`' || shift >= kKeyBits) return std::nullopt;
    key += static_cast<std::uint64_t>(letter - '!') % kBase << shift;
    shift = letter < 'A' ? shift + kDigitBits : 0;
    if (shift == 0) set.keys_.push_back(key);
  }
  return shift == 0 ? std::optional(set) : std::nullopt;
}

void NodeSet::add(const std::vector<std::uint64_t>& hashes) {
  for (const std::uint64_t hash : hashes) keys_.push_back(key_of(hash));
  std::ranges::sort(keys_);
  keys_.erase(std::ranges::unique(keys_).begin(), keys_.end());
}

bool NodeSet::contains(std::uint64_t hash) const {
  return std::ranges::binary_search(keys_, key_of(hash));
}

std::string NodeSet::text() const {
  std::string text;
  std::uint64_t previous = 0;
  for (const std::uint64_t key : keys_) {
    std::uint64_t gap = key - previous;
    for (; gap >= kBase; gap /= kBase) text += static_cast<char>('!' + gap % kBase);
    text += static_cast<char>('A' + gap);
    previous = key;
  }
  return text;
}

double category_code(std::string_view value) {
  const std::locale& ascii = std::locale::classic();
  std::string key = boost::trim_copy(std::string(value), ascii);
  boost::to_lower(key, ascii);
  return static_cast<double>(id_hash(key) >> 11);
}

}  // namespace millrace
