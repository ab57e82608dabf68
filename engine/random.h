#pragma once

#include <bit>
#include <cstdint>

namespace millrace {

/// What a stream of random numbers is for. The values are part of every result: never renumber.
enum class Purpose : std::uint8_t {
  kShuffle = 1,
  kNeighbors = 2,
  kDropout = 3,
  kWeights = 4,
  kFeatures = 5,
  kLabels = 6,
  kGraph = 7,
  kCache = 8,
  kSplit = 9,
  kEdgeSplit = 10,
  kNegatives = 11,
  kDownsample = 12,
  kEmbeddings = 13,
  kRanking = 14,
};

/// A counter-based random number: a pure function of the seed and of the path of `at` calls that
/// led to it. Any process, thread or device gets the same number without sharing any state.
class Random {
 public:
  constexpr Random(std::uint64_t seed, Purpose purpose)
      : bits_(Random(seed).at(0).at(static_cast<std::uint64_t>(purpose)).bits_) {}

  /// The independent number at `index` below this one: one step of SplitMix64.
  constexpr Random at(std::uint64_t index) const {
    std::uint64_t z = bits_ + (index + 1) * 0x9E37'79B9'7F4A'7C15;
    z = (z ^ z >> 30) * 0xBF58'476D'1CE4'E5B9;
    z = (z ^ z >> 27) * 0x94D0'49BB'1331'11EB;
    return Random(z ^ z >> 31);
  }

  constexpr std::uint32_t bits32() const { return static_cast<std::uint32_t>(bits_ >> 32); }

  /// In [0, bound), each value with a probability within 2^-32 of its share.
  constexpr std::uint32_t below(std::uint32_t bound) const {
    return static_cast<std::uint32_t>(std::uint64_t{bits32()} * bound >> 32);
  }

  /// In [0, 1).
  constexpr float unit() const { return static_cast<float>(bits_ >> 40) * 0x1p-24F; }

  /// Close to normal, with mean 0 and variance 1: a scaled sum of four uniform numbers.
  constexpr float bell() const {
    const std::uint64_t sum =
        (bits_ & 0xFFFF) + (bits_ >> 16 & 0xFFFF) + (bits_ >> 32 & 0xFFFF) + (bits_ >> 48);
    return (static_cast<float>(sum) - 131070.0F) / 37837.2F;
  }

 private:
  explicit constexpr Random(std::uint64_t bits) : bits_(bits) {}

  std::uint64_t bits_;
};

/// A random order of [0, size) that takes no memory: a Feistel network over the next power of
/// four, applied again until it lands inside the range.
class Permutation {
 public:
  constexpr Permutation(std::uint64_t size, Random random)
      : size_(size), half_((65 - std::countl_zero(size)) / 2), random_(random) {}

  /// `index` must be below the size.
  constexpr std::uint64_t operator[](std::uint64_t index) const {
    const std::uint64_t mask = (std::uint64_t{1} << half_) - 1;
    do {
      for (std::uint64_t round = 0; round < 8; ++round) {
        const std::uint64_t low = index & mask;
        index = low << half_ | (((index >> half_) + random_.at(low << 3 | round).bits32()) & mask);
      }
    } while (index >= size_);
    return index;
  }

 private:
  std::uint64_t size_;
  int half_;
  Random random_;
};

}  // namespace millrace
