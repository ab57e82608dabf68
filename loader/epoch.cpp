#include "loader/epoch.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/text.h"
#include "engine/features/read_ahead.h"
#include "loader/batch_arrays.h"
#include "loader/epoch_order.h"
#include "shm/batch_queue.h"
#include "worker/runner/fork.h"

namespace millrace {
namespace {

/// A batch's bound is far above its size, so the queue takes memory only as it is written to.
Mapping create_sparse(std::uint64_t bytes) {
  const UniqueFd file(memfd_create("millrace-queue", MFD_CLOEXEC));
  if (file.get() < 0 || ftruncate(file.get(), static_cast<off_t>(bytes)) != 0)
    fail_errno(Kind::kNoRoom, "create", "the queue");
  return {file.get(), Access::kWrite};
}

/// The queue of an epoch, and the processes that fill it.
class Samplers {
 public:
  Samplers(const LoadedData& data, std::uint64_t epoch, const QueueShape& shape)
      : data_(&data),
        epoch_(epoch),
        memory_(create_sparse(BatchQueue::bytes_needed(shape))),
        queue_(BatchQueue::create(memory_.bytes(), shape)),
        forks_(data.request.samplers) {
    for (std::size_t i = 0; i < forks_.size(); ++i) start(i);
  }

  /// Waits for that batch, and replaces the samplers that die or hang. Returns false if Python has
  /// hung up.
  bool read(Ticket ticket, const Channel& python, SampledBatch& batch) {
    StallClock stall;
    for (std::size_t deaths = 0; !python.has_hung_up();) {
      const bool hangs = stall.poll(false) > data_->request.stall_seconds;
      if (hangs) stall.poll(true);
      deaths += replace(hangs);
      if (deaths > kMostDeaths * forks_.size())
        fail(Kind::kFailed,
             "the samplers died or hung {} times over one batch. It may be too large for the "
             "memory: lower batch_size or num_neighbors.",
             deaths);
      try {
        const Deadline soon = Clock::now() + std::chrono::milliseconds(50);
        const std::optional<ReadLease> lease = queue_.acquire(ticket, kReader, soon);
        if (lease) batch.read(lease->bytes(), data_->topology);
        return lease.has_value();
      } catch (const Error& error) {
        if (error.kind() != Kind::kTimeout) throw;
      }
    }
    return false;
  }

 private:
  static constexpr Owner kReader = 0;
  static constexpr std::size_t kMostDeaths = 10;

  static Owner owner_of(std::size_t sampler) { return static_cast<Owner>(sampler + 1); }

  void start(std::size_t i) {
    forks_[i].emplace([&] {
      prctl(PR_SET_NAME, "millrace-sample");
      BatchSampler sampler(*data_);
      while (std::optional<WriteLease> lease = queue_.claim(owner_of(i))) {
        sampler.write(epoch_, lease->ticket(), lease->bytes());
        lease->publish();
      }
    });
  }

  std::size_t replace(bool all) {
    std::size_t replaced = 0;
    for (std::size_t i = 0; std::optional<Fork>& fork : forks_) {
      if (all || !fork || fork->ended()) {
        fork.reset();
        queue_.reclaim(owner_of(i));
        start(i);
        ++replaced;
      }
      ++i;
    }
    return replaced;
  }

  const LoadedData* data_;
  std::uint64_t epoch_;
  Mapping memory_;
  BatchQueue queue_;
  std::vector<std::optional<Fork>> forks_;
};

/// Returns the new segment, if the buffer was too small.
UniqueFd make_room(Mapping& buffer, std::uint64_t bytes) {
  if (bytes <= buffer.bytes().size()) return {};
  buffer = {};
  bytes += bytes / 16;
  require_memory(bytes, "a batch", "Lower batch_size or num_neighbors.");
  UniqueFd segment = create_segment("batch", bytes);
  buffer = Mapping(segment.get(), Access::kWrite);
  return segment;
}

}  // namespace

void serve_epoch(const LoadedData& data, std::uint64_t epoch, std::uint64_t first,
                 const Channel& python) {
  const std::uint64_t batches = EpochOrder(data.request, data.examples()).batches();
  Samplers samplers(data, epoch,
                    {data.request.queue_slots, most_batch_bytes(data), batches, first});
  std::map<std::uint64_t, Mapping> buffers;
  SampledBatch batch;
  DiskWatch disk;
  bool from_disk = true;
  for (Ticket ticket = first; ticket < batches && samplers.read(ticket, python, batch); ++ticket) {
    const BatchArrays arrays(data, batch, from_disk);
    const std::optional<Channel::Message> free = python.receive();
    if (!free) return;
    const std::uint64_t number = std::stoull(free->text);
    const UniqueFd segment = make_room(buffers[number], arrays.bytes());
    arrays.fill(buffers[number].bytes());
    for (const auto& [file, stamp] : data.mapped_files) check_unchanged(file, stamp);
    std::uint64_t rows = 0;
    for (const Subgraph::Nodes& nodes : batch.subgraph.tables) rows += nodes.ids.size();
    from_disk = disk.was_busy(rows);
    const std::array files{segment.get()};
    python.send(StoredJson{{"buffer", number}, {"arrays", arrays.layout()}}.dump(),
                std::span(files).first(segment.get() < 0 ? 0 : 1));
  }
  // To end with messages unread would cut Python off from the batches that it has yet to read.
  while (python.receive()) {
  }
}

}  // namespace millrace
