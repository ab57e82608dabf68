// Damages job files, datasets, checkpoints and models at random. Each is read, or refused with an
// Error that blames the file.

#include <gtest/gtest.h>

#include <boost/hash2/xxhash.hpp>

#include "artifacts/checkpoint.h"
#include "artifacts/model_card.h"
#include "base/error.h"
#include "cli/job_file.h"
#include "engine/dataset/dataset.h"
#include "engine/stored_json.h"
#include "tests/support/files.h"
#include "tests/support/fuzzer.h"

namespace millrace {
namespace {

constexpr std::array kVersions{"v1", "v2"};

std::string fixture(const char* version, const Path& name) {
  return read_system_file(Path(MILLRACE_SOURCE "/tests/fixtures") / version / name);
}

void fuzz(const std::vector<Files>& samples,
          const std::function<void(const Files&, const Path&)>& read) {
  Fuzzer().run(samples, [&](const Files& files) -> std::string {
    const TempDir folder;
    try {
      read(files, folder.path());
      return "";
    } catch (const Error& error) {
      EXPECT_TRUE(error.kind() == Kind::kInvalid || error.kind() == Kind::kNotNow) << error.what();
      return error.what();
    }
  });
}

template <class T>
std::string bytes_of(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

TEST(StoredJson, RefusesANumberThatItsIntegerCannotHold) {
  for (const char* const text : {"-1", "2.4e19", "0.5", "4294967296", "null"})
    EXPECT_THROW(StoredJson::parse(text).get<std::uint32_t>(), StoredJson::exception) << text;
  EXPECT_EQ(StoredJson::parse("[-7, 2.0]").get<std::vector<int>>(), std::vector({-7, 2}));
}

TEST(Fuzz, JobFiles) {
  fuzz({{{"job", R"({"name": "a \ud83d\ude80", "fanout": [5, 5], "lr": 0.1})"}},
        {{"job", "# A job\nname: &a 'x'\nout: *a\nfanout:\n  - 5\n  - 5\nlearning_rate: 1e-3\n"}}},
       [](const Files& files, const Path& folder) {
         CLI::App app;
         for (const char* const name :
              {"--name", "--out", "--fanout", "--memory-limit", "--presample-epoch"})
           app.add_option(name);
         double rate = 0;
         app.add_option("--lr", rate)->type_name("X");
         write_text(folder / "job", files.at("job"));
         apply_job_file(folder / "job", app.get_options());
       });
}

TEST(Fuzz, ManifestsAndMeta) {
  for (const char* const version : kVersions) {
    fuzz({{{"manifest.json", fixture(version, "tiny/manifest.json")},
           {"meta.txt", fixture(version, "tiny/meta.txt")}}},
         [&](const Files& files, const Path& folder) {
           std::filesystem::copy(Path(MILLRACE_SOURCE "/tests/fixtures") / version / "tiny",
                                 folder);
           for (const auto& [name, bytes] : files) write_text(folder / name, bytes);
           open_dataset(folder);
         });
  }
}

// The checksum is made anew, or no damage would get past it.
TEST(Fuzz, Checkpoints) {
  for (const auto& [version, name] : {std::pair("v1", "defaults-run/checkpoint-000000005.ckpt"),
                                      {"v2", "defaults-run/checkpoint-000000021.ckpt"}}) {
    const std::string whole = fixture(version, name);
    const std::size_t end = whole.find('\n');
    fuzz({{{"header", whole.substr(0, end)}}}, [&](const Files& files, const Path& folder) {
      std::string bytes = files.at("header");
      bytes.resize(bytes.size() | 7, ' ');
      bytes += whole.substr(end, whole.size() - end - sizeof(std::uint64_t));
      boost::hash2::xxhash_64 hash;
      hash.update(bytes.data(), bytes.size());
      write_text(folder / "file", bytes + bytes_of(hash.result()));
      const CheckpointFile file(folder / "file");
      std::uint64_t floats = 0;
      for (const auto& [array, values] : file.arrays())
        floats += std::vector(values.begin(), values.end()).size();
      EXPECT_LE(floats * sizeof(float), whole.size());
    });
  }
}

TEST(Fuzz, Models) {
  for (const char* const version : kVersions) {
    const std::string whole = fixture(version, "defaults.safetensors");
    std::uint64_t length = 0;
    std::memcpy(&length, whole.data(), sizeof length);
    fuzz({{{"header", whole.substr(sizeof length, length)}}},
         [&](const Files& files, const Path& folder) {
           const std::string& header = files.at("header");
           write_text(folder / "file", bytes_of(std::uint64_t{header.size()}) + header +
                                           whole.substr(sizeof length + length));
           const SafetensorsFile file{InputFile(folder / "file")};
           file.verify();
           read_model_card(card_of(file));
           trained_nodes_of(file);
         });
  }
}

}  // namespace
}  // namespace millrace
