#include "importers/io/record_sorter.h"

#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>
#include <bit>
#include <vector>

#include "base/arithmetic.h"

namespace millrace::importers {
namespace {

constexpr std::uint64_t kMostBuckets = 1024;
constexpr std::uint64_t kBucketBytes = 512 * kKiB;  // So that a bucket is sorted in the L2 cache.

/// A thread's share of the memory for dealing records, and for sorting them.
std::uint64_t dealing_bytes(const Work& work) {
  return work.memory / 100 * 15 / work.threads;
}

std::uint64_t sorting_bytes(const Work& work) {
  return work.memory / 100 * 40 / work.threads;
}

std::uint64_t block_bytes(const Work& work) {
  return std::clamp<std::uint64_t>(std::bit_floor(dealing_bytes(work) / kMostBuckets), 4 * kKiB,
                                   32 * kKiB);
}

void sort(std::span<std::uint64_t> records) {
  hwy::VQSort(records.data(), records.size(), hwy::SortAscending());
}

void sort(std::span<Uint128> records) {
  hwy::VQSort(reinterpret_cast<hwy::uint128_t*>(records.data()), records.size(),
              hwy::SortAscending());
}

}  // namespace

/// Deals the records from `least` to `largest` into piles that each cover an equal range.
template <class Record>
class Buckets {
 public:
  Buckets(Record least, Record largest, std::uint64_t wanted, Spool& spool, const Work& work)
      : spool_(&spool),
        least_(least),
        block_(block_bytes(work) / sizeof(Record)),
        // Without the extra line, all the blocks' ends would compete for one set of the cache.
        stride_(block_ + kCacheLine / sizeof(Record)),
        piles_(std::max<std::uint64_t>(
            2, std::min({std::bit_ceil(wanted), kMostBuckets,
                         dealing_bytes(work) / (stride_ * sizeof(Record))}))),
        blocks_(work.threads * piles_.size() * stride_ * sizeof(Record), "sorting the edges"),
        filled_(work.threads, std::vector<std::uint32_t>(piles_.size())) {
    while ((largest - least) >> shift_ >= piles_.size()) ++shift_;
  }

  void add(int thread, std::span<const Record> records) {
    std::uint32_t* const filled = filled_[thread].data();
    Record* const blocks = block_of(thread, 0);
    const Record least = least_;
    const std::size_t shift = shift_;
    const std::size_t stride = stride_;
    for (const Record record : records) {
      const auto bucket = static_cast<std::size_t>((record - least) >> shift);
      blocks[bucket * stride + filled[bucket]] = record;
      if (++filled[bucket] == block_) flush(thread, bucket);
    }
  }

  std::vector<Spool::Pile> finish() {
    for (std::size_t thread = 0; thread < filled_.size(); ++thread) {
      for (std::size_t bucket = 0; bucket < piles_.size(); ++bucket) flush(thread, bucket);
    }
    return piles_;
  }

 private:
  Record* block_of(std::size_t thread, std::size_t bucket) const {
    return &blocks_.as<Record>()[(thread * piles_.size() + bucket) * stride_];
  }

  void flush(std::size_t thread, std::size_t bucket) {
    const std::span block(block_of(thread, bucket), std::exchange(filled_[thread][bucket], 0));
    spool_->push(piles_[bucket], std::as_bytes(block));
  }

  Spool* spool_;
  Record least_;
  std::size_t shift_ = 0;
  std::size_t block_;
  std::size_t stride_;
  std::vector<Spool::Pile> piles_;
  HugeBuffer blocks_;
  std::vector<std::vector<std::uint32_t>> filled_;
};

namespace {

template <class Record, class Visit>
void for_each_block(const Spool& spool, Spool::Pile pile, const Work& work, const Visit& visit) {
  std::vector<std::vector<Record>> blocks(work.threads);
  const auto take = [&](int thread) {
    blocks[thread].resize(pile.top.bytes / sizeof(Record));
    return pile.bytes > 0 && spool.pop(pile, std::as_writable_bytes(std::span(blocks[thread]))) > 0;
  };
  run_pipeline(work, take, [&](int thread, const InTurn&) { visit(thread, blocks[thread]); });
}

/// Divides piles until each fits in `capacity` bytes, or holds copies of one record.
/// Returns them from the highest to the lowest.
template <class Record>
std::vector<Spool::Pile> divide(std::vector<Spool::Pile> waiting, std::uint64_t capacity,
                                Spool& spool, const Work& work) {
  std::vector<Spool::Pile> done;
  while (!waiting.empty()) {
    const Spool::Pile pile = waiting.back();
    waiting.pop_back();
    if (pile.bytes == 0) continue;
    std::vector<Record> least(work.threads, ~Record{0});
    std::vector<Record> largest(work.threads, 0);
    if (pile.bytes > capacity) {
      for_each_block<Record>(spool, pile, work, [&](int thread, std::span<const Record> block) {
        const auto [low, high] = std::ranges::minmax(block);
        least[thread] = std::min(least[thread], low);
        largest[thread] = std::max(largest[thread], high);
      });
    }
    if (std::ranges::min(least) >= std::ranges::max(largest)) {
      done.push_back(pile);
      continue;
    }
    Buckets<Record> buckets(std::ranges::min(least), std::ranges::max(largest),
                            32 * ceil_div(pile.bytes, capacity), spool, work);
    for_each_block<Record>(spool, pile, work, [&](int thread, std::span<const Record> block) {
      buckets.add(thread, block);
    });
    std::ranges::copy(buckets.finish(), std::back_inserter(waiting));
  }
  return done;
}

}  // namespace

template <class Record>
RecordSorter<Record>::RecordSorter(Record largest, std::uint64_t expected, const Path& scratch_file,
                                   Work work)
    : work_(std::move(work)),
      spool_(scratch_file, work_.memory / 2),
      buckets_(std::make_unique<Buckets<Record>>(
          0, largest, std::min(expected / (kBucketBytes / sizeof(Record)), kMostBuckets), spool_,
          work_)) {}

template <class Record>
RecordSorter<Record>::~RecordSorter() = default;

template <class Record>
void RecordSorter<Record>::add(int thread, std::span<const Record> records) {
  buckets_->add(thread, records);
}

template <class Record>
void RecordSorter<Record>::drain(const Visit& visit) {
  std::vector<Spool::Pile> piles = buckets_->finish();
  buckets_.reset();
  const std::uint64_t capacity =
      std::max(sorting_bytes(work_) / kCacheLine * kCacheLine, block_bytes(work_));
  std::uint64_t total = 0;
  for (const Spool::Pile& pile : piles) total += pile.bytes;
  work_.progress->expect(total);
  piles = divide<Record>(std::move(piles), capacity, spool_, work_);

  const HugeBuffer buffers(work_.threads * capacity, "sorting the edges");
  struct Piece {
    Spool::Pile pile;
    std::uint64_t bytes = 0;  ///< Already in the thread's buffer.
  };
  std::vector<Piece> pieces(work_.threads);
  const auto buffer_of = [&](int thread) {
    return buffers.as<std::byte>().subspan(thread * capacity, capacity);
  };
  const auto take = [&](int thread) {
    if (piles.empty()) return false;
    if (piles.back().bytes > capacity) {
      pieces[thread] = {{}, spool_.pop(piles.back(), buffer_of(thread))};
    } else {
      pieces[thread] = {piles.back(), 0};
      piles.pop_back();
    }
    return true;
  };
  run_pipeline(work_, take, [&](int thread, const InTurn& in_turn) {
    auto [pile, bytes] = pieces[thread];
    while (pile.bytes > 0) bytes += spool_.pop(pile, buffer_of(thread).subspan(bytes));
    const std::span records(reinterpret_cast<Record*>(buffer_of(thread).data()),
                            bytes / sizeof(Record));
    sort(records);
    visit(records, in_turn);
    work_.progress->advance(bytes);
  });
}

template class RecordSorter<std::uint64_t>;
template class RecordSorter<Uint128>;

}  // namespace millrace::importers
