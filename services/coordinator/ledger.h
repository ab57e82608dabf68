#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace millrace {

/// What one job takes of a node agent, besides GPUs, which it leases there.
struct Claim {
  int cores = 0;
  int ports = 0;
  std::uint64_t own_bytes = 0;
  std::map<std::string, std::uint64_t> shared;  ///< The bytes of arrays that jobs share, by name.

  std::uint64_t bytes() const;
};

/// What an agent has for all its jobs together.
struct Offer {
  int cores = 0;
  std::optional<int> ports;  ///< Unlimited, if absent.
  std::uint64_t memory_bytes = 0;
  /// What the host has free at this moment, or can free. Other programs may have taken more than
  /// the claims explain.
  std::uint64_t free_bytes = 0;
};

/// The claims of the jobs on one agent.
class Ledger {
 public:
  void set(const std::string& job_id, Claim claim) { claims_[job_id] = std::move(claim); }
  void drop(const std::string& job_id) { claims_.erase(job_id); }

  const Claim& of(const std::string& job_id) const { return claims_.at(job_id); }
  std::vector<std::string> job_ids() const;

  /// All the claims as one, in which each shared array counts once.
  Claim total() const;

  /// The memory that one more claim would add.
  std::uint64_t added_by(const Claim& claim) const;

  /// The part of the offer's memory that nobody has claimed.
  std::uint64_t unclaimed(const Offer& offer) const;

  /// What one more job would have to wait for, in words that follow "waiting for". Nothing if it
  /// fits.
  std::optional<std::string> lacking(const Claim& claim, const Offer& offer,
                                     const std::string& node) const;

 private:
  std::map<std::string, Claim> claims_;
};

}  // namespace millrace
