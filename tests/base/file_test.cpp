#include "base/file.h"

#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>

#include "base/staged_folder.h"
#include "base/text.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"
#include "worker/runner/fork.h"

namespace millrace {
namespace {

std::ptrdiff_t entries_in(const Path& folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

TEST(File, AWriteThatFailsHalfwayLeavesTheOldContentAndNothingElse) {
  const TempDir dir;
  write_atomically(dir / "model", "old");
  Fork writer([&] {
    const rlimit tiny{.rlim_cur = 10, .rlim_max = 10};
    std::signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &tiny);
    write_atomically(dir / "model", std::string(100, 'x'));
  });
  EXPECT_FALSE(writer.succeeded());
  EXPECT_EQ(read_text(dir / "model"), "old");
  EXPECT_EQ(entries_in(dir.path()), 1);
}

TEST(File, ASecondWriterIsRefusedAndAKilledOnesFileIsUsedAgain) {
  const TempDir dir;
  write_text(dir / "out.millrace.partial", "what a killed writer left");
  write_atomically(dir / "out", [&](const OutputFile& file) {
    file.write(0, std::span(std::string_view("first")));
    EXPECT_TRUE(throws(Kind::kInvalid, [&] { write_atomically(dir / "out", "second"); },
                       {"another process is writing"}));
  });
  EXPECT_EQ(read_text(dir / "out"), "first");
  EXPECT_EQ(entries_in(dir.path()), 1);
}

TEST(File, APipeIsRefusedWithoutWaitingForAWriter) {
  const TempDir dir;
  ASSERT_EQ(mkfifo((dir / "pipe").c_str(), 0600), 0);
  EXPECT_TRUE(throws(Kind::kInvalid, [&] { InputFile(dir / "pipe"); }, {"pipe or device"}));
}

TEST(StagedFolder, AppearsOnlyWhenCommitted) {
  const TempDir dir;
  {
    const StagedFolder abandoned(dir / "out", 0);
    write_text(abandoned.path() / "a", "1");
  }
  EXPECT_EQ(entries_in(dir.path()), 0);
  const StagedFolder staged(dir / "out/", 0);
  write_text(staged.path() / "a", "2");
  staged.commit("a");
  EXPECT_EQ(read_text(dir / "out/a"), "2");
}

TEST(StagedFolder, RefusesAFolderInUseAndADiskTooSmall) {
  const TempDir dir;
  write_text(dir / "out/a", "1");
  EXPECT_TRUE(throws(Kind::kInvalid, [&] { StagedFolder(dir / "out", 0); }, {"already exists"}));
  write_text(dir / "killed/killed.partial-7/a", "1");
  EXPECT_TRUE(throws(Kind::kInvalid, [&] { StagedFolder(dir / "killed", 0); },
                     {"killed.partial-7", "did not finish"}));
  EXPECT_TRUE(throws(Kind::kNoRoom, [&] { StagedFolder(dir / "new", 1ULL << 60); }, {"1.15 EB"}));
}

TEST(Text, NumbersReadAsPeopleWriteThem) {
  EXPECT_EQ(commas(3'612'134'270), "3,612,134,270");
  EXPECT_EQ(human_bytes(121'751'666ULL * 768 * 4), "374 GB");
  EXPECT_EQ(human_bytes(999'700), "1 MB");
  EXPECT_EQ(human_seconds(125), "2 min 05 s");
  EXPECT_EQ(excerpt("a\x1B[2J\xFF"), R"("a\x1b[2J\xff")");
}

}  // namespace
}  // namespace millrace
