#include "engine/dataset/fingerprint.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/hash2/xxhash.hpp>
#include <vector>

#include "base/arithmetic.h"
#include "base/parallel.h"

namespace millrace {
namespace {

std::uint64_t hash_of(std::span<const std::byte> bytes) {
  boost::hash2::xxhash_64 hash;
  hash.update(bytes.data(), bytes.size());
  return hash.result();
}

std::string combined(std::span<const std::uint64_t> hashes) {
  return fmt::format("{:016x}", hash_of(std::as_bytes(hashes)));
}

}  // namespace

std::string digest_of(std::span<const std::byte> bytes, const std::stop_token& stop) {
  constexpr std::uint64_t kPiece = 16 * kMiB;
  std::vector<std::uint64_t> hashes(ceil_div(bytes.size(), kPiece));
  for_each_chunk(bytes.size(), kPiece, stop, [&](std::uint64_t first, std::uint64_t count) {
    hashes[first / kPiece] = hash_of(bytes.subspan(first, count));
  });
  return combined(hashes);
}

std::string sampled_digest_of(const InputFile& file, const std::stop_token& stop) {
  constexpr std::uint64_t kPieces = 1024;
  constexpr std::uint64_t kPiece = 16 * kKiB;
  const std::uint64_t stride = std::max(kPiece, ceil_div(file.size(), kPieces));
  std::vector<std::uint64_t> hashes(ceil_div(file.size(), stride));
  for_each_chunk(file.size(), stride, stop, [&](std::uint64_t first, std::uint64_t count) {
    std::vector<std::byte> piece(std::min(kPiece, count));
    file.read(first, std::span(piece));
    hashes[first / stride] = hash_of(piece);
  });
  return combined(hashes);
}

std::optional<std::string> first_difference(const Fingerprint& one, const Fingerprint& other) {
  for (const auto& [part, digest] : one) {
    const auto found = other.find(part);
    if (found != other.end() && found->second != digest) return part;
  }
  return std::nullopt;
}

}  // namespace millrace
