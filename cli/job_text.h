#pragma once

#include <cstddef>
#include <string>

#include "engine/dataset/shape.h"
#include "millrace/v1/job.pb.h"

namespace millrace {

// A job in words, for people. Each text is whole lines, except the progress.

/// "2,708 nodes, 10,556 edges, ..." and the splits, as two lines of a table.
std::string shape_text(const DatasetShape& shape);

std::string plan_text(const v1::JobSpec& spec, const v1::Plan& plan);

/// The workers that a timing chose, why, and the flags that choose them again.
std::string placed_text(const v1::JobSpec& spec, const v1::Plan& plan);

std::string rebalanced_text(const v1::JobEvent::Rebalanced& change);
std::string process_text(const v1::Process& process);
std::string epoch_text(const v1::Epoch& epoch, std::uint64_t epochs);

/// The position, rate and time left, after a bar of `bar_width` cells unless that is 0.
std::string progress_text(const v1::Job& job, std::size_t bar_width);

/// Where the model is; empty if there is none.
std::string saved_text(const v1::Job& job);

/// The accuracy, where the time went, and which side limited it.
std::string summary_text(const v1::Job& job);

}  // namespace millrace
