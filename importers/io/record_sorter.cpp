#include "importers/io/record_sorter.h"

#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <tuple>
#include <vector>

#include "base/arithmetic.h"

namespace millrace::importers {
namespace {

constexpr std::uint64_t kMostBuckets = 1024;
constexpr std::uint64_t kLongestBlock = 32 * kKiB;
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
                                   kLongestBlock);
}

void sort(std::span<std::uint64_t> records) {
  hwy::VQSort(records.data(), records.size(), hwy::SortAscending());
}

void sort(std::span<Uint128> records) {
  hwy::VQSort(reinterpret_cast<hwy::uint128_t*>(records.data()), records.size(),
              hwy::SortAscending());
}

/// The records of one range. Only their low bytes are stored, which nearly halves the scratch file.
template <class Record>
struct Bucket {
  std::uint64_t unpacked_bytes() const { return pile.bytes / width * sizeof(Record); }

  /// Moves the top block to the start of `out`, and returns the number of its records.
  std::size_t pop(const Spool& spool, std::span<Record> out) {
    std::array<std::byte, kLongestBlock + sizeof(Record)> packed;
    const std::size_t count = spool.pop(pile, packed) / width;
    const Record mask = ~Record{0} >> 8 * (sizeof(Record) - width);
    const Record first = least;
    for (std::size_t i = 0, step = width; i < count; ++i) {
      Record offset = 0;
      std::memcpy(&offset, &packed[i * step], sizeof offset);
      out[i] = first + (offset & mask);
    }
    return count;
  }

  Spool::Pile pile;
  Record least = 0;
  std::size_t width = 1;
};

}  // namespace

/// Deals the records from `least` to `largest` into buckets that each cover an equal range.
template <class Record>
class Buckets {
 public:
  Buckets(Record least, Record largest, std::uint64_t wanted, Spool& spool, const Work& work)
      : spool_(&spool),
        least_(least),
        // The extra line takes the last record's spare bytes. Without it, too, all the blocks' ends
        // would compete for one set of the cache.
        stride_(block_bytes(work) + kCacheLine),
        buckets_(std::max<std::uint64_t>(
            2, std::min({std::bit_ceil(wanted), kMostBuckets, dealing_bytes(work) / stride_}))),
        blocks_(work.threads * buckets_.size() * stride_, "sorting the edges"),
        filled_(work.threads, std::vector<std::uint32_t>(buckets_.size())) {
    while ((largest - least) >> shift_ >= buckets_.size()) ++shift_;
    width_ = std::max<std::size_t>(1, ceil_div(shift_, 8));
    full_ = block_bytes(work) / sizeof(Record) * width_;
    for (std::size_t i = 0; i < buckets_.size(); ++i)
      buckets_[i] = {{}, least + (Record{i} << shift_), width_};
  }

  void add(int thread, std::span<const Record> records) {
    std::uint32_t* const filled = filled_[thread].data();
    std::byte* const blocks = block_of(thread, 0);
    // Copies, since a store of bytes could change any member.
    const auto [least, shift, stride, width, full] =
        std::tuple(least_, shift_, stride_, width_, full_);
    const Record mask = (Record{1} << shift) - 1;
    for (const Record record : records) {
      const auto bucket = static_cast<std::size_t>((record - least) >> shift);
      const Record offset = (record - least) & mask;
      const std::size_t used = filled[bucket];
      std::memcpy(&blocks[bucket * stride + used], &offset, sizeof offset);
      filled[bucket] = used + width;
      if (used + width == full) flush(thread, bucket);
    }
  }

  std::vector<Bucket<Record>> finish() {
    for (std::size_t thread = 0; thread < filled_.size(); ++thread) {
      for (std::size_t bucket = 0; bucket < buckets_.size(); ++bucket) flush(thread, bucket);
    }
    return buckets_;
  }

 private:
  std::byte* block_of(std::size_t thread, std::size_t bucket) const {
    return &blocks_.as<std::byte>()[(thread * buckets_.size() + bucket) * stride_];
  }

  void flush(std::size_t thread, std::size_t bucket) {
    spool_->push(buckets_[bucket].pile,
                 {block_of(thread, bucket), std::exchange(filled_[thread][bucket], 0)});
  }

  Spool* spool_;
  Record least_;
  std::size_t stride_;
  std::size_t shift_ = 0;
  std::size_t width_ = 0;
  std::size_t full_ = 0;
  std::vector<Bucket<Record>> buckets_;
  HugeBuffer blocks_;
  std::vector<std::vector<std::uint32_t>> filled_;
};

namespace {

template <class Record, class Visit>
void for_each_block(const Spool& spool, Bucket<Record> bucket, const Work& work,
                    const Visit& visit) {
  std::vector<std::vector<Record>> blocks(work.threads);
  const auto take = [&](int thread) {
    blocks[thread].resize(bucket.pile.top.bytes / bucket.width);
    return bucket.pile.bytes > 0 && bucket.pop(spool, blocks[thread]) > 0;
  };
  run_pipeline(work, take, [&](int thread, const InTurn&) { visit(thread, blocks[thread]); });
}

/// Divides buckets until each fits in `capacity` bytes, or holds copies of one record.
/// Returns them from the highest to the lowest.
template <class Record>
std::vector<Bucket<Record>> divide(std::vector<Bucket<Record>> waiting, std::uint64_t capacity,
                                   Spool& spool, const Work& work) {
  std::vector<Bucket<Record>> done;
  while (!waiting.empty()) {
    const Bucket<Record> bucket = waiting.back();
    waiting.pop_back();
    if (bucket.pile.bytes == 0) continue;
    std::vector<Record> least(work.threads, ~Record{0});
    std::vector<Record> largest(work.threads, 0);
    if (bucket.unpacked_bytes() > capacity) {
      for_each_block(spool, bucket, work, [&](int thread, std::span<const Record> block) {
        const auto [low, high] = std::ranges::minmax(block);
        least[thread] = std::min(least[thread], low);
        largest[thread] = std::max(largest[thread], high);
      });
    }
    if (std::ranges::min(least) >= std::ranges::max(largest)) {
      done.push_back(bucket);
      continue;
    }
    Buckets<Record> finer(std::ranges::min(least), std::ranges::max(largest),
                          32 * ceil_div(bucket.unpacked_bytes(), capacity), spool, work);
    for_each_block(spool, bucket, work,
                   [&](int thread, std::span<const Record> block) { finer.add(thread, block); });
    std::ranges::copy(finer.finish(), std::back_inserter(waiting));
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
  std::vector<Bucket<Record>> buckets = buckets_->finish();
  buckets_.reset();
  const std::uint64_t capacity =
      std::max(sorting_bytes(work_) / kCacheLine * kCacheLine, block_bytes(work_));
  std::uint64_t total = 0;
  for (const Bucket<Record>& bucket : buckets) total += bucket.unpacked_bytes();
  work_.progress->expect(total);
  buckets = divide(std::move(buckets), capacity, spool_, work_);

  const HugeBuffer buffers(work_.threads * capacity, "sorting the edges");
  struct Chunk {
    Bucket<Record> bucket;
    std::size_t count = 0;  ///< Already in the thread's buffer.
  };
  std::vector<Chunk> pieces(work_.threads);
  const auto buffer_of = [&, size = capacity / sizeof(Record)](int thread) {
    return buffers.as<Record>().subspan(thread * size, size);
  };
  const auto take = [&](int thread) {
    if (buckets.empty()) return false;
    if (buckets.back().unpacked_bytes() > capacity) {
      pieces[thread] = {{}, buckets.back().pop(spool_, buffer_of(thread))};
    } else {
      pieces[thread] = {buckets.back(), 0};
      buckets.pop_back();
    }
    return true;
  };
  run_pipeline(work_, take, [&](int thread, const InTurn& in_turn) {
    auto [bucket, count] = pieces[thread];
    while (bucket.pile.bytes > 0) count += bucket.pop(spool_, buffer_of(thread).subspan(count));
    const std::span records = buffer_of(thread).first(count);
    sort(records);
    visit(records, in_turn);
    work_.progress->advance(records.size_bytes());
  });
}

template class RecordSorter<std::uint64_t>;
template class RecordSorter<Uint128>;

}  // namespace millrace::importers
