#include "services/coordinator/job_table.h"

#include <google/protobuf/util/time_util.h>

#include <algorithm>

#include "base/text.h"
#include "services/api/job_spec.h"
#include "services/api/job_state.h"
#include "services/state/layout.h"

namespace millrace {

using google::protobuf::util::TimeUtil;

JobTable::JobTable(const Path& database, std::uint64_t most_queued,
                   std::vector<JobObserver*> observers)
    : store_(database),
      folders_(database.empty() ? Path() : database.parent_path() / kJobFolders),
      most_queued_(most_queued),
      observers_(std::move(observers)),
      counts_(store_.counts()) {
  const std::vector<JobNumber> queued = store_.numbers({v1::JOB_STATE_QUEUED});
  queue_.assign(queued.rbegin(), queued.rend());
  for (const v1::JobState state : job_states()) {
    if (is_final(state)) continue;
    for (const JobNumber number : store_.numbers({state})) {
      if (const std::optional<JobStore::Row> row = store_.find(number)) note_reader(row->job);
    }
  }
}

std::optional<v1::Job> JobTable::repeated(const std::string& request_id,
                                          const v1::JobSpec& spec) const {
  std::optional<JobStore::Row> row =
      request_id.empty() ? std::nullopt : store_.find_request(request_id);
  if (!row) return std::nullopt;
  const std::optional<Submission> first = store_.submission(row->number);
  if (!first) return std::nullopt;
  if (spec.SerializeAsString() != first->sent.SerializeAsString()) {
    fail(Kind::kExists,
         "request id {} made job {}, which has other options. Give each job an id of its own.",
         excerpt(request_id), row->job.id());
  }
  return as_it_stands(std::move(*row));
}

v1::Job JobTable::add(v1::Job job, const Submission& submission) {
  const std::scoped_lock writing(writing_);
  if (std::optional<v1::Job> first = repeated(job.request_id(), submission.sent))
    return std::move(*first);
  if (const std::scoped_lock lock(mutex_); queue_.size() >= most_queued_) {
    fail(Kind::kNoRoom,
         "the queue is full, with {}. Wait, cancel some, or raise the server's --max-queued.",
         counted(queue_.size(), "job"));
  }
  // It may have been deleted while the node agents were being asked.
  if (const std::string source = source_job(job.spec()); !source.empty()) {
    row_of(source);
    if (erasing_.contains(source))
      fail(Kind::kNotNow, "job {} is being deleted. Use another's model.", source);
  }
  job.set_state(v1::JOB_STATE_QUEUED);
  *job.mutable_create_time() = TimeUtil::GetCurrentTime();
  const JobNumber number = store_.insert(job, submission);
  note_reader(job);
  {
    const std::scoped_lock lock(mutex_);
    queue_.push_back(number);
    ++counts_[v1::JOB_STATE_QUEUED];
  }
  return as_it_stands({number, std::move(job)});
}

bool JobTable::record(const std::string& id, v1::JobEvent event) {
  const std::scoped_lock writing(writing_);
  JobStore::Row row = row_of(id);
  row.job = as_it_stands(row);
  row.job.clear_waiting_for();
  const v1::JobState from = row.job.state();
  event.set_sequence(row.job.last_sequence() + 1);
  *event.mutable_event_time() = TimeUtil::GetCurrentTime();
  if (!apply_event(event, row.job)) return false;
  row.job.set_last_sequence(event.sequence());
  // A small graph's epochs come faster than a disk syncs.
  try {
    store_.append(row, event, /*sync=*/row.job.state() != from || event.has_cancelling());
  } catch (const Error& error) {
    const std::scoped_lock lock(mutex_);
    stuck_ = fmt::format("room in the state folder: {}", error.what());
    throw;
  }
  // First, so that whoever reads the event finds the observers up to date.
  for (JobObserver* const observer : observers_) observer->on_event(row.job, event);
  note_reader(row.job);
  note_move(row, from);
  return true;
}

void JobTable::note_reader(const v1::Job& job) {
  const std::pair reading(source_job(job.spec()), job.id());
  if (reading.first.empty()) return;
  if (is_final(job.state())) {
    readers_.erase(reading);
  } else {
    readers_.insert(reading);
  }
}

void JobTable::note_move(const JobStore::Row& row, v1::JobState from) {
  const std::scoped_lock lock(mutex_);
  stuck_.clear();
  const v1::JobState to = row.job.state();
  --counts_[from];
  ++counts_[to];
  const auto place = std::ranges::lower_bound(queue_, row.number);
  if (from == v1::JOB_STATE_QUEUED) {
    queue_.erase(place);
    waiting_.erase(row.number);
  } else if (to == v1::JOB_STATE_QUEUED) {
    queue_.insert(place, row.number);
  }
  if (is_active(to)) {
    active_[row.job.id()].revision = ++last_revision_;
  } else {
    active_.erase(row.job.id());
  }
  changed_.notify_all();
}

void JobTable::set_progress(const std::string& id, const v1::Progress& progress) {
  for (JobObserver* const observer : observers_) observer->on_progress(id, progress);
  const std::scoped_lock lock(mutex_);
  const auto found = active_.find(id);
  if (found == active_.end()) return;
  found->second = {progress, ++last_revision_};
  changed_.notify_all();
}

void JobTable::set_waiting(std::map<JobNumber, std::string> reasons) {
  const std::scoped_lock lock(mutex_);
  waiting_ = std::move(reasons);
}

void JobTable::erase(const std::string& id, const std::function<void()>& remove_files) {
  std::unique_lock writing(writing_);
  const JobStore::Row row = row_of(id);
  if (!is_final(row.job.state()))
    fail(Kind::kNotNow, "job {} is {}. Cancel it first.", id, name_of(row.job.state()));
  if (const auto reader = readers_.lower_bound({id, ""});
      reader != readers_.end() && reader->first == id)
    fail(Kind::kNotNow,
         "job {} predicts with the model of job {}. Wait for it, or cancel it first.",
         reader->second, id);
  erasing_.insert(id);
  writing.unlock();
  remove_files();
  writing.lock();
  if (erasing_.erase(id) == 0) return;  // Another call has finished it.
  store_.erase(row.number);
  const std::scoped_lock lock(mutex_);
  --counts_[row.job.state()];
}

v1::Job JobTable::get(const std::string& id) const {
  return as_it_stands(row_of(id));
}

JobTable::Page JobTable::list(const std::set<v1::JobState>& states, JobNumber end,
                              int limit) const {
  Page page;
  for (const auto& [state, count] : counts()) page.total += states.contains(state) ? count : 0;
  for (int seen = 0; const JobNumber number : store_.numbers(states, end, limit + 1)) {
    if (seen++ == limit) {
      page.next = number + 1;
      break;
    }
    // It may have moved on since.
    if (auto row = store_.find(number); row && states.contains(row->job.state()))
      page.jobs.push_back(as_it_stands(std::move(*row)));
  }
  return page;
}

std::optional<JobTable::Queued> JobTable::next_queued(JobNumber after) const {
  for (JobNumber number = after;;) {
    {
      const std::scoped_lock lock(mutex_);
      const auto next = std::ranges::upper_bound(queue_, number);
      if (next == queue_.end()) return std::nullopt;
      number = *next;
    }
    std::optional<JobStore::Row> row = store_.find(number);
    std::optional<Submission> submission = store_.submission(number);
    if (!row || !submission) continue;
    if (!folders_.empty() && !submission->spec.out_dir().empty())
      submission->spec.set_out_dir((folders_ / row->job.id()).native());
    return Queued{number, std::move(row->job), std::move(*submission)};
  }
}

v1::WatchJobResponse JobTable::history(const std::string& id, std::uint64_t sequence,
                                       int limit) const {
  JobStore::Row row = row_of(id);
  const std::uint64_t last = row.job.last_sequence();
  if (sequence > last)
    fail(Kind::kInvalid, "job {} has had {}, so none follows event {}.", id, counted(last, "event"),
         sequence);
  v1::WatchJobResponse response;
  const auto count = static_cast<int>(std::min<std::uint64_t>(limit, last - sequence));
  for (v1::JobEvent& event : store_.events(row.number, sequence, count))
    *response.add_events() = std::move(event);
  *response.mutable_job() = as_it_stands(std::move(row));
  return response;
}

std::uint64_t JobTable::revision(const std::string& id) const {
  const std::scoped_lock lock(mutex_);
  return revision_of(id);
}

void JobTable::await_change(const std::string& id, std::uint64_t revision,
                            Deadline deadline) const {
  std::unique_lock lock(mutex_);
  changed_.wait_until(lock, deadline, [&] { return revision_of(id) != revision; });
}

JobTable::Counts JobTable::counts() const {
  const std::scoped_lock lock(mutex_);
  return counts_;
}

JobStore::Row JobTable::row_of(const std::string& id) const {
  if (id.empty()) fail(Kind::kInvalid, "the request names no job. Set job_id.");
  std::optional<JobStore::Row> row = store_.find_id(id);
  if (!row) fail(Kind::kNotFound, "there is no job {}. `millrace jobs` lists them.", excerpt(id));
  return std::move(*row);
}

v1::Job JobTable::as_it_stands(JobStore::Row row) const {
  const std::scoped_lock lock(mutex_);
  const auto active = active_.find(row.job.id());
  if (is_active(row.job.state()) && active != active_.end()) {
    *row.job.mutable_progress() = active->second.progress;
    row.job.set_waiting_for(row.job.progress().waiting_for());
  }
  if (row.job.state() == v1::JOB_STATE_QUEUED) {
    const auto reason = waiting_.find(row.number);
    const auto ahead = std::ranges::lower_bound(queue_, row.number) - queue_.begin();
    const std::string turn = ahead == 0 ? "its turn" : "its turn, behind " + counted(ahead, "job");
    row.job.set_waiting_for(reason != waiting_.end() ? reason->second : turn);
  }
  if (!is_final(row.job.state()) && !stuck_.empty()) row.job.set_waiting_for(stuck_);
  // The state folder may have moved since the job was stored.
  if (!folders_.empty() && !row.job.spec().out_dir().empty())
    row.job.mutable_spec()->set_out_dir((folders_ / row.job.id()).native());
  return std::move(row.job);
}

std::uint64_t JobTable::revision_of(const std::string& id) const {
  const auto found = active_.find(id);
  return found == active_.end() ? 0 : found->second.revision;
}

}  // namespace millrace
