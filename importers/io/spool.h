#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>

#include "base/file.h"
#include "base/huge_buffer.h"

namespace millrace::importers {

/// Scratch space for piles of blocks: in memory up to a limit, and then in a file with no name.
/// Each block points to the one below it, so the memory does not grow with their number.
class Spool {
 public:
  struct Block {
    std::uint64_t offset = 0;
    std::uint64_t bytes = 0;
  };

  /// A copy can be read without using up the original.
  struct Pile {
    Block top;
    std::uint64_t bytes = 0;
  };

  /// `file` is created, and unlinked at once.
  Spool(const Path& file, std::uint64_t memory);

  /// Safe from any number of threads, even on one pile.
  void push(Pile& pile, std::span<const std::byte> block);

  /// Moves the top block to the start of `out`, which has room for it, and returns its length.
  /// All pushes onto that pile must have returned.
  std::uint64_t pop(Pile& pile, std::span<std::byte> out) const;

  /// Gives back the disk space above `pile`, which must be the only one.
  void trim_to(const Pile& pile);

 private:
  void write(std::uint64_t offset, std::span<const std::byte> bytes) const;
  void read(std::uint64_t offset, std::span<std::byte> out) const;

  HugeBuffer memory_;
  OutputFile writer_;
  InputFile reader_;
  UniqueFd trimmer_;
  std::mutex mutex_;
  std::uint64_t end_ = 0;
};

}  // namespace millrace::importers
