#include "base/child_process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <thread>

#include "base/error.h"

namespace millrace {
namespace {

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> environment_with(const Environment& changes) {
  std::vector<std::string> entries;
  for (char* const* entry = environ; *entry; ++entry) {
    const std::string text = *entry;
    if (!changes.contains(text.substr(0, text.find('=')))) entries.push_back(text);
  }
  for (const auto& [name, value] : changes) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

std::string signal_name(int signal) {
  static const std::map<int, const char*> names{
      {SIGABRT, "SIGABRT"}, {SIGBUS, "SIGBUS"},   {SIGFPE, "SIGFPE"},
      {SIGILL, "SIGILL"},   {SIGKILL, "SIGKILL"}, {SIGQUIT, "SIGQUIT"},
      {SIGSEGV, "SIGSEGV"}, {SIGTERM, "SIGTERM"}, {SIGXFSZ, "SIGXFSZ"}};
  const auto found = names.find(signal);
  return found != names.end() ? found->second : fmt::format("signal {}", signal);
}

}  // namespace

std::string ExitStatus::describe() const {
  if (signal == 0) return fmt::format("exited with status {}", code);
  return "was killed by " + signal_name(signal);
}

ChildProcess::ChildProcess(const Command& command) {
  if (access(command.program.c_str(), X_OK) != 0) {
    fail_errno(Kind::kFailed, "run", command.program.native());
  }
  std::vector<std::string> words = command.arguments;
  words.insert(words.begin(), command.program);
  std::vector<std::string> entries = environment_with(command.environment);
  const std::vector<char*> argv = pointers_to(words);
  const std::vector<char*> envp = pointers_to(entries);
  const pid_t parent = getpid();

  // With SIGCHLD ignored, as some launchers leave it, the kernel would discard exit statuses.
  std::signal(SIGCHLD, SIG_DFL);
  pid_ = fork();
  if (pid_ < 0) fail_errno(Kind::kFailed, "start", command.program.native());
  if (pid_ > 0) return;

  // Other threads may have held locks at the fork, so only async-signal-safe calls follow.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  for (const int ignored : {SIGINT, SIGHUP, SIGPIPE, SIGXFSZ}) std::signal(ignored, SIG_IGN);
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) dup2(command.output, fd);
  for (const int fd : command.inherited) fcntl(fd, F_SETFD, 0);
  execve(argv[0], argv.data(), envp.data());
  _exit(127);
}

ChildProcess::~ChildProcess() {
  if (status_) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void ChildProcess::signal(int number) const {
  if (!status_) kill(pid_, number);
}

std::optional<ExitStatus> ChildProcess::wait(Deadline deadline) {
  while (!status_) {
    int raw = 0;
    const pid_t reaped = waitpid(pid_, &raw, WNOHANG);
    if (reaped < 0) fail_errno(Kind::kFailed, "wait for", "a child process");
    if (reaped == pid_) {
      status_ = WIFSIGNALED(raw) ? ExitStatus{.signal = WTERMSIG(raw)}
                                 : ExitStatus{.code = WEXITSTATUS(raw)};
    } else if (Clock::now() >= deadline) {
      break;
    } else {
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
  }
  return status_;
}

Pipe make_pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_errno(Kind::kFailed, "create", "a pipe");
  fcntl(ends[0], F_SETFL, O_NONBLOCK);
  return {UniqueFd(ends[0]), UniqueFd(ends[1])};
}

Path sibling_program(const std::string& name) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / name;
}

}  // namespace millrace
