#include "services/node/run_folder.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "artifacts/checkpoint_folder.h"
#include "artifacts/model_card.h"
#include "artifacts/out_folder.h"
#include "base/error.h"
#include "report/page.h"
#include "report/reports.h"
#include "services/api/job_json.h"

namespace millrace {

RunFolder::RunFolder(const Path& folder, bool overwrite, bool resume)
    : lock_(lock_out_folder(folder, overwrite || resume)), folder_(lasting_path(lock_.get())) {
  if (!resume) remove_checkpoints(folder_);
}

bool RunFolder::was_removed() const {
  struct stat status{};
  return fstat(lock_.get(), &status) == 0 && status.st_nlink == 0;
}

void RunFolder::rewind(const std::vector<v1::Epoch>& epochs) {
  const bool own = history_ || !entry_exists(folder_ / kModelFile);
  history_.reset();
  history_bytes_ = 0;
  unwritten_history_.clear();
  epochs_.clear();
  for (const v1::Epoch& epoch : epochs) add_epoch(epoch);
  if (own) replace_earlier_run();
}

void RunFolder::replace_earlier_run() {
  if (history_) return;
  for (const char* const name : {"result.json", "history.jsonl"}) {
    if (unlinkat(lock_.get(), name, 0) != 0 && errno != ENOENT) {
      fail_errno(Kind::kFailed, "replace", (folder_ / name).native());
    }
  }
  remove_reports(folder_);
  history_.emplace(folder_ / "history.jsonl");
  write_history();
}

void RunFolder::add_epoch(const v1::Epoch& epoch) {
  unwritten_history_ += epochs_.emplace_back(epoch_json(epoch));
  write_history();
}

void RunFolder::write_history() {
  if (!history_) return;
  history_->write(history_bytes_, std::span(unwritten_history_));
  history_bytes_ += std::exchange(unwritten_history_, {}).size();
}

void RunFolder::write_result(const v1::Job& job) const {
  if (!history_) return;
  history_->sync();
  write_atomically(folder_ / "result.json", result_json(job));
}

void RunFolder::write_report(const v1::Job& job, const std::string& diagnostics) const {
  if (!history_) return;
  write_page(folder_ / kReportFile,
             run_report(job.spec().display_name(), result_json(job), epochs_, diagnostics));
}

}  // namespace millrace
