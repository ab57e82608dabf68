#include "services/coordinator/job_table.h"

#include "base/text.h"
#include "services/common/messages.h"

namespace millrace {
namespace {

/// Keeps a message well under gRPC's limit of 4 MiB.
constexpr int kEventsPerMessage = 1000;

auto& entry_in(auto& entries, const std::string& id) {
  const auto found = entries.find(id);
  if (found == entries.end()) fail(Kind::kNotFound, "there is no job {}", excerpt(id));
  return found->second;
}

}  // namespace

void JobTable::add(const v1::Job& job) {
  const std::scoped_lock lock(mutex_);
  entries_[job.id()].job = job;
}

v1::Job JobTable::get(const std::string& id) const {
  const std::scoped_lock lock(mutex_);
  return entry_in(entries_, id).job;
}

bool JobTable::record(const std::string& id, v1::JobEvent event) {
  const std::scoped_lock lock(mutex_);
  Entry& entry = entry_in(entries_, id);
  if (!apply_event(event, entry.job)) return false;
  if (!is_final(entry.job.state())) entry.last_live_state = entry.job.state();
  event.set_sequence(entry.events.size() + 1);
  entry.events.push_back(std::move(event));
  ++entry.revision;
  changed_.notify_all();
  return true;
}

void JobTable::set_progress(const std::string& id, const v1::Progress& progress) {
  const std::scoped_lock lock(mutex_);
  Entry& entry = entry_in(entries_, id);
  if (is_final(entry.job.state())) return;
  *entry.job.mutable_progress() = progress;
  ++entry.revision;
  changed_.notify_all();
}

std::optional<v1::WatchJobResponse> JobTable::next(const std::string& id, Cursor& cursor,
                                                   Deadline deadline) const {
  std::unique_lock lock(mutex_);
  const Entry& entry = entry_in(entries_, id);
  const auto behind = [&] { return cursor.sequence < entry.events.size(); };
  if (!changed_.wait_until(lock, deadline,
                           [&] { return behind() || cursor.revision != entry.revision; })) {
    return std::nullopt;
  }
  v1::WatchJobResponse response;
  while (behind() && response.events_size() < kEventsPerMessage) {
    *response.add_events() = entry.events[cursor.sequence++];
  }
  *response.mutable_job() = entry.job;
  if (behind()) response.mutable_job()->set_state(entry.last_live_state);
  cursor.revision = entry.revision;
  return response;
}

JobTable::Summary JobTable::summary() const {
  const std::scoped_lock lock(mutex_);
  Summary summary;
  for (const auto& [id, entry] : entries_) {
    const v1::Progress& progress = entry.job.progress();
    ++summary.jobs[entry.job.state()];
    add_work(progress.samplers(), summary.samplers);
    add_work(progress.trainers(), summary.trainers);
    if (entry.job.state() == v1::JOB_STATE_RUNNING) summary.running[id] = progress;
  }
  return summary;
}

}  // namespace millrace
