#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include "base/clock.h"

namespace millrace {

/// A batch's position in the order of a host's work, from 0.
using Ticket = std::uint64_t;

/// Names the process that holds a slot. Distinct among a queue's live users.
using Owner = std::uint16_t;

struct QueueShape {
  std::uint64_t slots = 0;
  std::uint64_t slot_bytes = 0;
  Ticket tickets = 0;  ///< One past the last.
  Ticket first = 0;    ///< Those before it never pass through.
};

class WriteLease;
class ReadLease;

/// A view of a bounded queue in shared memory, written and read in place.
///
/// Ticket t uses slot t mod `slots`, and becomes claimable when ticket t - `slots` is released.
/// Any sampler may fill any ticket; each is read once, by the trainer that asks for it. A trainer
/// must ask in rising order, and release each lease before it waits for anything else.
///
/// No lock is involved. A process may be killed at any instruction, and `reclaim` then returns
/// whatever it held.
class BatchQueue {
 public:
  static constexpr Ticket kMaxTickets = Ticket{1} << 45;

  static std::uint64_t bytes_needed(const QueueShape& shape);

  /// Lays an empty queue out in `memory`, which must be aligned to a cache line.
  static BatchQueue create(std::span<std::byte> memory, const QueueShape& shape);

  /// Opens the queue that `create` laid out in `memory`, in this process or another.
  static BatchQueue attach(std::span<std::byte> memory);

  /// Waits for a free slot and takes the lowest ticket on offer. Returns nothing once the queue is
  /// closed or every ticket has been read. Throws Error{Kind::kTimeout} at `deadline`.
  std::optional<WriteLease> claim(Owner owner, Deadline deadline = Deadline::max()) const;

  /// Waits for `ticket` to be published. Returns nothing once the queue is closed.
  /// Throws Error{Kind::kTimeout} at `deadline`.
  std::optional<ReadLease> acquire(Ticket ticket, Owner owner,
                                   Deadline deadline = Deadline::max()) const;

  /// Takes back the slots of `owner`, which must be dead and reaped: a half-written ticket can be
  /// claimed again, and a half-read one acquired again. Returns how many there were.
  std::size_t reclaim(Owner owner) const;

  /// Leaves `count` batches of the work out, so that the tickets from `from` on stand for those
  /// that many later. Call it once at most, before ticket `from` - `slots` is released.
  void skip(Ticket from, std::uint64_t count) const;

  /// Ends the work before that batch, which no trainer has yet asked for.
  void end_at(Ticket batch) const;

  /// The batch that a claimed ticket stands for: its own number, unless some were skipped.
  Ticket batch_of(Ticket ticket) const;

  /// Ends every wait, now and later.
  void close() const;
  bool closed() const;

  /// Tells the host's other trainers that this one is about to abort their all-reduce.
  void announce_abort() const;
  bool abort_announced() const;

  /// Memory that a GPU's trainer offers to the samplers on that GPU, laid out as the queue's.
  struct Mirror {
    int gpu;
    std::array<std::byte, 64> handle;
  };
  /// Once at most. It stands until it is withdrawn.
  void offer_mirror(const Mirror& mirror) const;
  /// Returns once no sampler can be writing to it, or at the deadline.
  void withdraw_mirror(Deadline deadline) const;
  /// A sampler asks after each `claim`, and may use the answer until it publishes.
  std::optional<Mirror> mirror() const;

  /// The batches that are published and not yet acquired.
  std::size_t depth() const;

  const QueueShape& shape() const;

 private:
  friend class WriteLease;
  friend class ReadLease;
  struct Header;

  explicit BatchQueue(Header* header) : header_(header) {}
  std::span<std::byte> payload(Ticket ticket) const;
  void offer_to_samplers(Ticket ticket) const noexcept;
  void offer_to_trainers(Ticket ticket) const noexcept;

  Header* header_;
};

/// An empty slot, held by one sampler. Destroying it unpublished offers its ticket again.
class WriteLease {
 public:
  WriteLease(WriteLease&& other) noexcept
      : queue_(other.queue_), ticket_(other.ticket_), held_(std::exchange(other.held_, false)) {}
  ~WriteLease() {
    if (held_) queue_.offer_to_samplers(ticket_);
  }

  Ticket ticket() const { return ticket_; }
  std::span<std::byte> bytes() const { return queue_.payload(ticket_); }

  /// Hands the slot to the trainers. Its bytes must not be touched afterwards.
  void publish() {
    if (std::exchange(held_, false)) queue_.offer_to_trainers(ticket_);
  }

 private:
  friend class BatchQueue;
  WriteLease(BatchQueue queue, Ticket ticket) : queue_(queue), ticket_(ticket) {}

  BatchQueue queue_;
  Ticket ticket_;
  bool held_ = true;
};

/// A filled slot, held by one trainer. Destroying it hands the slot back to the samplers.
class ReadLease {
 public:
  ReadLease(ReadLease&& other) noexcept
      : queue_(other.queue_), ticket_(other.ticket_), held_(std::exchange(other.held_, false)) {}
  ~ReadLease();

  std::span<const std::byte> bytes() const { return queue_.payload(ticket_); }

 private:
  friend class BatchQueue;
  ReadLease(BatchQueue queue, Ticket ticket) : queue_(queue), ticket_(ticket) {}

  BatchQueue queue_;
  Ticket ticket_;
  bool held_ = true;
};

}  // namespace millrace
