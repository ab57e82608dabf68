#include "shm/batch_queue.h"

#include <algorithm>
#include <atomic>
#include <memory>
#include <string_view>
#include <thread>

#include "base/arithmetic.h"
#include "base/error.h"
#include "shm/futex.h"

namespace millrace {
namespace {

/// "MRQUEUE" and the layout's version.
constexpr std::uint64_t kMagic = 0x4D52'5155'4555'4501;

/// A process killed between changing a slot and notifying wakes nobody, so sleepers look again.
constexpr std::chrono::milliseconds kLongestSleep{250};

enum class State : std::uint8_t { kFree, kWriting, kReady, kReading };

/// All that is known about a slot, in one word, so that no change can be left half done.
/// The ticket has the top bits: among free slots, the lowest word is the lowest ticket.
using Word = std::uint64_t;

constexpr Word pack(Ticket ticket, State state, Owner owner = 0) {
  return ticket << 18 | static_cast<Word>(state) << 16 | owner;
}
constexpr Ticket ticket_of(Word word) {
  return word >> 18;
}
constexpr State state_of(Word word) {
  return static_cast<State>(word >> 16 & 3);
}
constexpr Owner owner_of(Word word) {
  return static_cast<Owner>(word);
}

struct alignas(kCacheLine) Slot {
  std::atomic<Word> word;

  /// Acquire: the taker sees all that the last holder did to the payload before `give`.
  bool take(Word expected, Word taken) {
    return word.compare_exchange_strong(expected, taken, std::memory_order_acquire,
                                        std::memory_order_relaxed);
  }

  /// Release: the holder's reads and writes of the payload come before the next `take`.
  /// A plain store suffices, since only its holder changes a held slot.
  void give(Word given) { word.store(given, std::memory_order_release); }

  /// Relaxed: a look grants no access to the payload, and `take` checks the word again.
  Word peek() const { return word.load(std::memory_order_relaxed); }
};
static_assert(std::atomic<Word>::is_always_lock_free);

void sleep_on(Futex& futex, std::uint32_t reading, Deadline deadline, std::string_view awaited) {
  const auto now = Clock::now();
  if (now >= deadline) fail(Kind::kTimeout, "timed out waiting for {}", awaited);
  futex.wait(reading, std::min<Clock::duration>(kLongestSleep, deadline - now));
}

}  // namespace

/// Followed in memory by the slots' words, then by their payloads.
struct alignas(kCacheLine) BatchQueue::Header {
  std::uint64_t magic = kMagic;
  QueueShape shape;
  std::atomic<bool> closed = false;
  std::atomic<bool> aborting = false;
  std::atomic<bool> has_mirror = false;
  Mirror mirror = {};
  std::atomic<Ticket> skipped_from = kMaxTickets;
  std::atomic<std::uint64_t> skipped = 0;
  std::atomic<Ticket> end = kMaxTickets;
  alignas(kCacheLine) Futex freed;
  alignas(kCacheLine) Futex filled;

  std::span<Slot> slots() { return {reinterpret_cast<Slot*>(this + 1), shape.slots}; }
  Slot& slot(Ticket ticket) { return slots()[ticket % shape.slots]; }
};

std::uint64_t BatchQueue::bytes_needed(const QueueShape& shape) {
  return sizeof(Header) +
         capped_product({shape.slots, sizeof(Slot) + round_up(shape.slot_bytes, kCacheLine)});
}

BatchQueue BatchQueue::create(std::span<std::byte> memory, const QueueShape& shape) {
  if (shape.slots == 0 || shape.tickets > kMaxTickets || memory.size() < bytes_needed(shape)) {
    fail(Kind::kInvalid,
         "cannot lay out a queue of {} slots of {} bytes for {} batches in {} bytes", shape.slots,
         shape.slot_bytes, shape.tickets, memory.size());
  }
  Header* const header = std::construct_at(reinterpret_cast<Header*>(memory.data()));
  header->shape = shape;
  for (Ticket ticket = shape.first; ticket < shape.first + shape.slots; ++ticket) {
    std::construct_at(&header->slot(ticket))->give(pack(ticket, State::kFree));
  }
  return BatchQueue(header);
}

BatchQueue BatchQueue::attach(std::span<std::byte> memory) {
  auto* const header = reinterpret_cast<Header*>(memory.data());
  if (memory.size() < sizeof(Header) || header->magic != kMagic ||
      memory.size() < bytes_needed(header->shape)) {
    fail(Kind::kFailed, "the shared segment does not hold a batch queue of this version");
  }
  return BatchQueue(header);
}

std::optional<WriteLease> BatchQueue::claim(Owner owner, Deadline deadline) const {
  while (true) {
    const std::uint32_t reading = header_->freed.read();
    if (closed()) return std::nullopt;
    bool unread_tickets = false;
    std::optional<Word> lowest;
    for (const Slot& slot : header_->slots()) {
      // Acquire: whoever sees a ticket also sees any skip that came before its offer.
      const Word word = slot.word.load(std::memory_order_acquire);
      if (batch_of(ticket_of(word)) >= std::min<Ticket>(shape().tickets, header_->end)) continue;
      unread_tickets = true;
      if (state_of(word) == State::kFree) lowest = std::min(word, lowest.value_or(word));
    }
    if (!unread_tickets) return std::nullopt;
    if (!lowest) {
      sleep_on(header_->freed, reading, deadline, "a free slot in the queue");
    } else if (const Ticket ticket = ticket_of(*lowest);
               header_->slot(ticket).take(*lowest, pack(ticket, State::kWriting, owner))) {
      return WriteLease(*this, ticket);
    }
  }
}

std::optional<ReadLease> BatchQueue::acquire(Ticket ticket, Owner owner, Deadline deadline) const {
  Slot& slot = header_->slot(ticket);
  while (true) {
    const std::uint32_t reading = header_->filled.read();
    if (closed()) return std::nullopt;
    if (slot.take(pack(ticket, State::kReady), pack(ticket, State::kReading, owner))) {
      return ReadLease(*this, ticket);
    }
    if (ticket >= shape().tickets || ticket_of(slot.peek()) > ticket) {
      fail(Kind::kFailed, "ticket {} will never arrive: it is past the end or already read",
           ticket);
    }
    sleep_on(header_->filled, reading, deadline, "a batch from the samplers");
  }
}

std::size_t BatchQueue::reclaim(Owner owner) const {
  std::size_t count = 0;
  for (Slot& slot : header_->slots()) {
    const Word word = slot.peek();
    const State state = state_of(word);
    if (owner_of(word) != owner || state == State::kFree || state == State::kReady) continue;
    slot.give(pack(ticket_of(word), state == State::kWriting ? State::kFree : State::kReady));
    ++count;
  }
  // Even with nothing taken back: the owner may have died just before it notified.
  header_->freed.notify_all();
  header_->filled.notify_all();
  return count;
}

void BatchQueue::skip(Ticket from, std::uint64_t count) const {
  header_->skipped = count;
  header_->skipped_from = from;
}

void BatchQueue::end_at(Ticket batch) const {
  header_->end = batch;
  header_->freed.notify_all();
}

Ticket BatchQueue::batch_of(Ticket ticket) const {
  return ticket < header_->skipped_from ? ticket : ticket + header_->skipped;
}

void BatchQueue::close() const {
  header_->closed = true;
  header_->freed.notify_all();
  header_->filled.notify_all();
}

bool BatchQueue::closed() const {
  return header_->closed;
}

void BatchQueue::announce_abort() const {
  header_->aborting = true;
}

bool BatchQueue::abort_announced() const {
  return header_->aborting;
}

void BatchQueue::offer_mirror(const Mirror& mirror) const {
  header_->mirror = mirror;
  header_->has_mirror = true;
}

/// Adding 0 writes each slot's word. So either this sees a sampler's claim, or that claim comes
/// after it and sees the withdrawal.
void BatchQueue::withdraw_mirror(Deadline deadline) const {
  header_->has_mirror = false;
  const auto is_written = [](Slot& slot) {
    return state_of(slot.word.fetch_add(0)) == State::kWriting;
  };
  while (std::ranges::any_of(header_->slots(), is_written) && Clock::now() < deadline)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

std::optional<BatchQueue::Mirror> BatchQueue::mirror() const {
  return header_->has_mirror ? std::optional(header_->mirror) : std::nullopt;
}

std::size_t BatchQueue::depth() const {
  return std::ranges::count(header_->slots(), State::kReady,
                            [](const Slot& slot) { return state_of(slot.peek()); });
}

const QueueShape& BatchQueue::shape() const {
  return header_->shape;
}

std::span<std::byte> BatchQueue::payload(Ticket ticket) const {
  auto* const first = reinterpret_cast<std::byte*>(header_->slots().data() + shape().slots);
  const std::uint64_t stride = round_up(shape().slot_bytes, kCacheLine);
  return {first + ticket % shape().slots * stride, shape().slot_bytes};
}

void BatchQueue::offer_to_samplers(Ticket ticket) const noexcept {
  header_->slot(ticket).give(pack(ticket, State::kFree));
  header_->freed.notify_all();
}

void BatchQueue::offer_to_trainers(Ticket ticket) const noexcept {
  header_->slot(ticket).give(pack(ticket, State::kReady));
  header_->filled.notify_all();
}

ReadLease::~ReadLease() {
  if (held_) queue_.offer_to_samplers(ticket_ + queue_.shape().slots);
}

}  // namespace millrace
