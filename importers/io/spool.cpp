#include "importers/io/spool.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"

namespace millrace::importers {

Spool::Spool(const Path& file, std::uint64_t memory)
    : memory_(memory, "sorting the edges"),
      writer_(file),
      reader_(file),
      trimmer_(open(file.c_str(), O_WRONLY | O_CLOEXEC)) {
  std::filesystem::remove(file);
}

void Spool::push(Pile& pile, std::span<const std::byte> block) {
  if (block.empty()) return;
  std::unique_lock lock(mutex_);
  const Block placed{std::exchange(end_, end_ + sizeof(Block) + block.size()), block.size()};
  const Block below = std::exchange(pile.top, placed);
  pile.bytes += block.size();
  lock.unlock();
  write(placed.offset, std::as_bytes(std::span(&below, 1)));
  write(placed.offset + sizeof(Block), block);
}

std::uint64_t Spool::pop(Pile& pile, std::span<std::byte> out) const {
  const Block top = pile.top;
  read(top.offset, std::as_writable_bytes(std::span(&pile.top, 1)));
  read(top.offset + sizeof(Block), out.first(top.bytes));
  pile.bytes -= top.bytes;
  return top.bytes;
}

// Pages that are dropped before the kernel has written them out cost no I/O at all.
void Spool::trim_to(const Pile& pile) {
  const std::uint64_t needed = pile.top.offset + sizeof(Block) + pile.top.bytes;
  if (end_ > needed + 64 * kMiB && ftruncate(trimmer_.get(), static_cast<off_t>(needed)) == 0)
    end_ = needed;
}

// What does not fit in memory whole lies in the file, at the same offset.
void Spool::write(std::uint64_t offset, std::span<const std::byte> bytes) const {
  const std::span memory = memory_.as<std::byte>();
  if (offset + bytes.size() <= memory.size()) {
    std::ranges::copy(bytes, memory.subspan(offset).begin());
  } else {
    writer_.write(offset, bytes);
  }
}

void Spool::read(std::uint64_t offset, std::span<std::byte> out) const {
  const std::span memory = memory_.as<std::byte>();
  if (offset + out.size() <= memory.size()) {
    std::ranges::copy(memory.subspan(offset, out.size()), out.begin());
  } else {
    reader_.read(offset, out);
  }
}

}  // namespace millrace::importers
