#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/file.h"

namespace millrace {

using Environment = std::map<std::string, std::string>;

struct Command {
  Path program;
  std::vector<std::string> arguments;
  Environment environment;     ///< Set on top of this process's own.
  std::vector<int> inherited;  ///< Descriptors that stay open in the child, under their numbers.
  int output = 2;              ///< The descriptor that its stdout and stderr go to.
};

/// How a process ended.
struct ExitStatus {
  int code = 0;
  int signal = 0;  ///< 0 unless a signal ended it.

  bool ok() const { return code == 0 && signal == 0; }

  /// "exited with status 3", "was killed by SIGKILL".
  std::string describe() const;
};

/// A child that cannot outlive its parent: the kernel kills it when the thread that started it
/// ends, and the destructor kills and reaps it. It ignores SIGINT and SIGHUP, which a terminal
/// sends to the whole group and which are the parent's to act on.
class ChildProcess {
 public:
  explicit ChildProcess(const Command& command);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  pid_t pid() const { return pid_; }

  /// Does nothing once the child has been reaped, when its pid may be somebody else's.
  void signal(int number) const;

  /// Reaps the child if it ends by `deadline`. The default does not wait.
  std::optional<ExitStatus> wait(Deadline deadline = {});

 private:
  pid_t pid_ = -1;
  std::optional<ExitStatus> status_;
};

struct Pipe {
  UniqueFd read_end;  ///< Never blocks.
  UniqueFd write_end;
};

Pipe make_pipe();

/// The executable `name` in the folder of the running one.
Path sibling_program(const std::string& name);

}  // namespace millrace
