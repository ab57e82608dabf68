// millrace-loader: holds a dataset for one of Python's loaders, and forks a process for each of its
// epochs. Its stdin is a Channel, on which it answers these in turn:
//
//   the dataset's folder                    describe_schema
//   a LoaderRequest, with its files         describe_loaded
//   an epoch and a batch, with a socket     serve_epoch, on that socket; any number of times
//
// In place of any answer may come an "error", and its "kind".

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <list>

#include "loader/description.h"
#include "loader/epoch.h"
#include "worker/runner/fork.h"

namespace millrace {
namespace {

void answer(const Channel& python, const StoredJson& json) {
  python.send(json.dump(-1, ' ', false, StoredJson::error_handler_t::replace));
}

void report_errors(const Channel& python, const std::function<void()>& work) {
  try {
    work();
  } catch (...) {
    const Error error = current_error();
    const char* kind = error.kind() == Kind::kInvalid ? "invalid" : "failed";
    if (error.kind() == Kind::kNoRoom) kind = "no room";
    answer(python, {{"error", error.what()}, {"kind", kind}});
    while (python.receive()) {
    }
  }
}

/// A fork of Python may keep the socket open, and PR_SET_PDEATHSIG goes by a thread, not a process.
void end_with_parent() {
  std::thread([parent = getppid()] {
    while (getppid() == parent) std::this_thread::sleep_for(std::chrono::milliseconds(200));
    _exit(1);
  }).detach();
}

void serve_epochs(const LoadedData& data, const Channel& python) {
  std::list<Fork> epochs;
  while (true) {
    epochs.remove_if([](Fork& epoch) { return epoch.ended(); });
    if (!python.is_ready(100)) continue;
    std::optional<Channel::Message> order = python.receive();
    if (!order) return;
    const StoredJson json = StoredJson::parse(order->text);
    const Channel channel(std::move(order->files.at(0)));
    epochs.emplace_back([&] {
      prctl(PR_SET_NAME, "millrace-gather");
      report_errors(channel,
                    [&] { serve_epoch(data, json.at("epoch"), json.at("first"), channel); });
    });
  }
}

void serve(const Channel& python) {
  const std::optional<Channel::Message> folder = python.receive();
  if (!folder) return;
  LoadedData data{{}, open_dataset(folder->text)};
  answer(python, describe_schema(data.dataset));
  std::optional<Channel::Message> request = python.receive();
  if (!request) return;
  data.request = StoredJson::parse(request->text);
  for (std::size_t i = 0; const std::string& name : data.request.files)
    data.segments.adopt(name, std::move(request->files.at(i++)));
  HostShare share;
  data.load(share);
  answer(python, describe_loaded(data));
  data.segments.unmap();
  serve_epochs(data, python);
}

}  // namespace
}  // namespace millrace

int main() {
  using namespace millrace;
  try {
    if (isatty(STDIN_FILENO) != 0)
      fail(Kind::kInvalid, "this program serves millrace.NeighborLoader, in Python.");
    // With SIGCHLD ignored, as some launchers leave it, the kernel would discard exit statuses.
    std::signal(SIGCHLD, SIG_DFL);
    // A container may have no process that reaps orphans.
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    raise_file_limit();
    end_with_parent();
    const Channel python{UniqueFd(STDIN_FILENO)};
    report_errors(python, [&] { serve(python); });
    while (wait(nullptr) > 0) {
    }
    return 0;
  } catch (...) {
    return report_current_error();
  }
}
