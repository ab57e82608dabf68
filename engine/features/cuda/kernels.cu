#include "engine/features/cuda/kernels.h"

#include "engine/gpu/launch.h"

namespace millrace::gpu {
namespace {

/// Which read gets a row its place varies from run to run, and changes no value.
struct ClaimPlaces {
  Fetch fetch;
  const std::uint32_t* reads;
  std::uint64_t size;

  MILLRACE_GPU std::uint64_t count() const { return size; }
  MILLRACE_GPU void operator()(std::uint64_t i) const {
    const std::uint32_t row = reads[i];
    if (fetch.table.cache.holds(row) || !atomic_replace(&fetch.places[row], Fetch::kNoPlace, 0))
      return;
    const auto place = static_cast<std::uint32_t>(atomic_add(&fetch.counts->fetched, 1));
    fetch.places[row] = place;
    fetch.missing[place] = row;
  }
};

/// Few enough threads that their additions to one word cost nothing.
struct RenameReads {
  Fetch fetch;
  std::uint32_t* reads;
  std::uint64_t size;

  constexpr std::uint64_t count() const { return ceil_div(size, 32); }
  MILLRACE_GPU void operator()(std::uint64_t thread) const {
    const RowCache& cache = fetch.table.cache;
    std::uint64_t hits = 0;
    for (std::uint64_t i = thread; i < size; i += count()) {
      const std::uint32_t rank = cache.rank(reads[i]);
      hits += rank < cache.rows ? 1 : 0;
      reads[i] = rank < cache.rows ? rank : fetch.first + fetch.places[reads[i]];
    }
    atomic_add(&fetch.counts->hits, hits);
  }
};

struct alignas(16) SixteenBytes {
  std::uint64_t low;
  std::uint64_t high;
};

template <class Piece>
struct CopyMissing {
  Fetch fetch;
  std::uint32_t each;  ///< The pieces of a row.

  MILLRACE_GPU std::uint64_t count() const { return fetch.counts->fetched * each; }
  MILLRACE_GPU void operator()(std::uint64_t i) const {
    const std::uint32_t row = fetch.missing[i / each];
    reinterpret_cast<Piece*>(fetch.out)[i] =
        reinterpret_cast<const Piece*>(fetch.table.row(row))[i % each];
    if (i % each == 0) fetch.places[row] = Fetch::kNoPlace;
  }
};

template <class Piece>
bool copy_in_pieces(const Fetch& fetch) {
  if (fetch.table.row_bytes() % sizeof(Piece) != 0) return false;
  const auto each = static_cast<std::uint32_t>(fetch.table.row_bytes() / sizeof(Piece));
  for_each_up_to(fetch.room * each, CopyMissing<Piece>{fetch, each}, Stream::kCopy);
  return true;
}

}  // namespace

void scatter_rows(const std::byte* from, std::span<const std::uint32_t> places,
                  std::uint64_t row_bytes, std::byte* to) {
  const std::uint32_t* const place = places.data();
  for_each_cell(places.size(), row_bytes, [=] MILLRACE_GPU(std::uint64_t row, std::uint32_t at) {
    to[place[row] * row_bytes + at] = from[row * row_bytes + at];
  });
}

void fetch_missing_rows(const Fetch& fetch, std::span<const std::span<std::uint32_t>> reads) {
  for (const std::span<std::uint32_t> rows : reads)
    for_each_up_to(rows.size(), ClaimPlaces{fetch, rows.data(), rows.size()}, Stream::kCopy);
  for (const std::span<std::uint32_t> rows : reads) {
    const RenameReads rename{fetch, rows.data(), rows.size()};
    for_each_up_to(rename.count(), rename, Stream::kCopy);
  }
  if (!copy_in_pieces<SixteenBytes>(fetch) && !copy_in_pieces<std::uint64_t>(fetch) &&
      !copy_in_pieces<std::uint32_t>(fetch))
    copy_in_pieces<std::byte>(fetch);
}

}  // namespace millrace::gpu
