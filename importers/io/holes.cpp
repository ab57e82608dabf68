#include "importers/io/holes.h"

#include <unistd.h>

#include <cerrno>

#include "base/arithmetic.h"
#include "base/parallel.h"

namespace millrace::importers {

bool is_hole(const InputFile& file, std::uint64_t offset, std::uint64_t bytes) {
  const off_t data = lseek(file.fd(), static_cast<off_t>(offset), SEEK_DATA);
  return data < 0 ? errno == ENXIO : static_cast<std::uint64_t>(data) - offset >= bytes;
}

std::uint64_t bytes_outside_holes(const InputFile& file) {
  std::uint64_t total = 0;
  for (off_t data = 0, hole = 0; (data = lseek(file.fd(), hole, SEEK_DATA)) >= 0;) {
    hole = lseek(file.fd(), data, SEEK_HOLE);
    if (hole <= data) return file.size();
    total += hole - data;
  }
  return errno == ENXIO ? total : file.size();
}

void copy_file(const Path& from, const Path& to, const Work& work) {
  const InputFile source(from);
  const OutputFile copy(to);
  work.progress->begin("copying " + from.filename().native(), source.size());
  const auto copy_piece = [&](std::uint64_t first, std::uint64_t count) {
    work.progress->advance(count);
    if (first + count < source.size() && is_hole(source, first, count)) return;
    std::vector<char> bytes(count);
    source.read(first, std::span(bytes));
    copy.write(first, std::span(bytes));
  };
  for_each_chunk(source.size(), kMiB, work.stop, copy_piece, work.threads);
  copy.sync();
}

}  // namespace millrace::importers
