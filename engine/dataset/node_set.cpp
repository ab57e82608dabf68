#include "engine/dataset/node_set.h"

#include <algorithm>

namespace millrace {
namespace {

constexpr int kKeyBits = 40;
constexpr int kDigitBits = 5;
constexpr std::uint64_t kBase = 1 << kDigitBits;

/// The hashes of ids that differ in their last letter differ little in their top bits.
std::uint64_t key_of(std::uint64_t hash) {
  return hash * 0x9E37'79B9'7F4A'7C15 >> (64 - kKeyBits);
}

}  // namespace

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

}  // namespace millrace
