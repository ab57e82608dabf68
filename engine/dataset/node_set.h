#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace millrace {

/// A set of nodes by their `id_hash`es, which holds in any dataset and is small enough for a
/// model's metadata. It keeps 40 bits of each, so a set of a million also has one stranger in a
/// million.
class NodeSet {
 public:
  /// With more, the text would not fit the header that other readers of a safetensors file allow.
  static constexpr std::uint64_t kMostNodes = 10'000'000;

  /// Nothing if the text is damaged.
  static std::optional<NodeSet> parse(std::string_view text);

  void add(const std::vector<std::uint64_t>& hashes);
  bool contains(std::uint64_t hash) const;
  std::uint64_t size() const { return keys_.size(); }

  /// The gaps between the sorted keys. Each is digits of base 32, the lowest first, in which
  /// 'A' to '`' stand for a last digit and '!' to '@' for any other.
  std::string text() const;

 private:
  std::vector<std::uint64_t> keys_;  ///< Ascending.
};

}  // namespace millrace
