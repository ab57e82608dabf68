#pragma once

#include "loader/channel.h"
#include "loader/loaded_data.h"

namespace millrace {

/// Gives Python an epoch's batches, from the `first` on, until it hangs up. It forks the samplers,
/// so call it in a process with one thread.
///
/// Each of Python's messages is the number of a buffer that it does not use. The next batch is
/// gathered there, and the answer has its layout, with the buffer itself if that is new.
void serve_epoch(const LoadedData& data, std::uint64_t epoch, std::uint64_t first,
                 const Channel& python);

}  // namespace millrace
