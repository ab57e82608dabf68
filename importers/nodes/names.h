#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace millrace::importers {

/// Numbers distinct strings from 0. Each takes its length and about 20 bytes.
class Names {
 public:
  /// One of the strings. It lasts until another is added.
  class Entry {
   public:
    explicit Entry(const char* bytes) : bytes_(bytes) {}
    std::uint32_t number() const;
    std::string_view text() const;
    void prefetch() const { __builtin_prefetch(bytes_); }

   private:
    const char* bytes_;
  };

  struct Added {
    std::uint64_t number;  ///< Past 32 bits, the caller must give up.
    bool is_new;
  };

  Names();
  Names(const Names&) = delete;
  Names& operator=(const Names&) = delete;
  ~Names();

  /// Safe from any number of threads. `text` is no longer than kLongestId.
  Added add(std::string_view text);

  /// Adds many, several times as fast, and numbers the new ones in no certain order.
  std::vector<Added> add(std::span<const std::string_view> texts);

  /// The rest are for when no thread is adding.
  std::vector<std::optional<std::uint32_t>> find(std::span<const std::string_view> texts) const;
  std::uint64_t size() const { return size_; }

  /// In the order of their numbers.
  std::vector<Entry> entries() const;

  /// In the order of their bytes. No string may be another with zero bytes added.
  std::vector<Entry> sorted() const;

 private:
  class Shard;

  std::vector<std::unique_ptr<Shard>> shards_;
  std::atomic<std::uint64_t> size_ = 0;
};

}  // namespace millrace::importers
