#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/dataset/labels.h"
#include "engine/graph/time.h"
#include "importers/report.h"

namespace millrace::importers {

constexpr Shares kTimeShares{0.7, 0.15, 0.15};

/// A target's examples in time, and how to part them.
struct Periods {
  Path times;  ///< The file that has each example's.
  TimeUnit unit = TimeUnit::kMicroseconds;
  std::optional<Time> valid_from = {};
  std::optional<Time> test_from = {};
  std::string text = {};  ///< Sentences on how the examples and the splits came about.
};

/// Reads --valid-from and --test-from.
Periods periods_of(const ImportOptions& options, Path times, TimeUnit unit);

/// Whether each example lies in the test period. Empty unless its start is given.
std::vector<bool> tested_examples(const Periods& periods);

/// Gives each labelled example a Split by its time, and any other kNoSplit. A period that has no
/// start gets the one that comes nearest to its share without parting equal times.
std::vector<std::uint8_t> split_by_time(Periods& periods, std::span<const Label> labels,
                                        const ImportOptions& options, Report& report);

/// Adds each split's first and last time to the text, and warns if training reaches past the
/// others.
void describe_periods(Periods& periods, std::span<const std::uint8_t> sides, Report& report);

}  // namespace millrace::importers
