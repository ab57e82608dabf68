#include "importers/sql/duckdb.h"

#include <unistd.h>

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <cstdlib>

#include "base/arithmetic.h"
#include "base/child_process.h"
#include "base/error.h"
#include "importers/sources/sql_expression.h"

namespace millrace::importers {
namespace {

Path duckdb_program() {
  std::vector<Path> places{sibling_program("duckdb"), MILLRACE_DUCKDB};
  std::vector<std::string> folders;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing here changes the environment.
  if (const char* const path = std::getenv("PATH"))
    boost::split(folders, path, boost::is_any_of(":"));
  for (const Path folder : folders) {
    if (folder.is_absolute()) places.push_back(folder / "duckdb");
  }
  for (const Path& place : places) {
    if (access(place.c_str(), X_OK) == 0) return place;
  }
  fail(Kind::kInvalid,
       "a label in SQL needs the program duckdb, which is not on the PATH. Install it, as "
       "conda-forge's duckdb-cli, or give the labels in a column.");
}

}  // namespace

std::optional<std::string> run_select(const std::string& select, const Path& out,
                                      const Work& work) {
  const Path folder = out.parent_path();
  const auto literal = [](const std::string& text) { return sql_quoted(text, '\''); };
  // It gets half of the memory, since it takes some beyond its limit.
  // query() takes a single SELECT, whatever the user's part of it holds.
  std::string script = fmt::format(
      "SET threads = 1; SET memory_limit = '{}MiB'; SET temp_directory = {}; SET TimeZone = 'UTC'; "
      "SET allowed_directories = [{}]; SET autoinstall_known_extensions = false; "
      "SET autoload_known_extensions = false; SET enable_external_access = false; "
      "SET lock_configuration = true; SET VARIABLE seed = setseed(0); "
      "COPY (FROM query({})) TO {} (FORMAT parquet, ROW_GROUP_SIZE 32768);",
      std::max<std::uint64_t>(work.memory / 2 / kMiB, 48), literal(folder / "spilled"),
      literal(folder.native() + "/"), literal(select), literal(out));
  // The program takes a line that starts with a dot for a command of its own.
  std::ranges::replace_if(script, [](char c) { return c == '\n' || c == '\r'; }, ' ');
  const Pipe pipe = make_pipe();
  ChildProcess child({.program = duckdb_program(),
                      .arguments = {"-no-init", "-no-stdin", "-batch", "-bail", "-c", script},
                      .environment = {},
                      .inherited = {},
                      .output = pipe.write_end.get()});
  std::string output;
  std::optional<ExitStatus> status;
  while (!status) {
    check_stop(work.stop);
    status = child.wait(Clock::now() + std::chrono::milliseconds(5));
    std::array<char, 4096> some{};
    for (ssize_t count = 0; (count = read(pipe.read_end.get(), some.data(), some.size())) > 0;) {
      if (output.size() < some.size()) output.append(some.data(), count);
    }
  }
  if (status->ok()) return std::nullopt;
  return output.empty() ? "it " + status->describe() : output.substr(0, output.find('\n'));
}

}  // namespace millrace::importers
