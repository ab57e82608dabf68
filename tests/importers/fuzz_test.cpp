// Damages small files at random and imports them. Each must give a sound dataset, or a refusal and
// no dataset. MILLRACE_FUZZ_ROUNDS sets how many of each kind, and --gtest_random_seed which.

#include <gtest/gtest.h>
#include <zip.h>

#include <cstdlib>
#include <map>
#include <random>

#include "base/arithmetic.h"
#include "engine/dataset/check.h"
#include "importers/import.h"
#include "importers/sources/recognise.h"
#include "tests/support/files.h"

namespace millrace::importers {
namespace {

using namespace std::string_view_literals;
using Files = std::map<std::string, std::string>;

constexpr std::array kTokens{","sv,
                             ";"sv,
                             "\t"sv,
                             " "sv,
                             R"(")"sv,
                             R"("")"sv,
                             "\n"sv,
                             "\r"sv,
                             "\r\n"sv,
                             "#"sv,
                             "%"sv,
                             "-"sv,
                             "."sv,
                             "["sv,
                             "]"sv,
                             "("sv,
                             ")"sv,
                             "'"sv,
                             "0"sv,
                             "1"sv,
                             "7"sv,
                             "e9"sv,
                             "nan"sv,
                             "inf"sv,
                             "true"sv,
                             "id"sv,
                             "label"sv,
                             "source"sv,
                             "split"sv,
                             "\0"sv,
                             "\xFF"sv,
                             "\xEF\xBB\xBF"sv,
                             "4294967296"sv,
                             "9223372036854775808"sv,
                             "99999999999999999999"sv,
                             ">"sv,
                             "U"sv,
                             "f"sv,
                             "u"sv,
                             "True"sv,
                             "\xFF\xFF\xFF\x7F"sv};

template <class T>
std::string npy(std::string_view type, std::string_view shape, const std::vector<T>& values,
                bool fortran = false) {
  const std::string header =
      fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': ({}), }}\n", type,
                  fortran ? "True" : "False", shape);
  return fmt::format(
      "\x93NUMPY\x01{0}{1}{0}{2}{3}", '\0', static_cast<char>(header.size()), header,
      std::string_view(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)));
}

void write_zip(const Path& path, const Files& members) {
  zip_t* const zip = zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr);
  for (const auto& [name, bytes] : members) {
    zip_file_add(zip, name.c_str(), zip_source_buffer(zip, bytes.data(), bytes.size(), 0), 0);
  }
  ASSERT_EQ(zip_close(zip), 0);
}

class Fuzz : public testing::Test {
 protected:
  /// Each sample is a folder's files or, if `zipped`, an archive's members.
  void run(const std::vector<Files>& samples, bool zipped = false) {
    const char* const asked = secure_getenv("MILLRACE_FUZZ_ROUNDS");
    const int rounds = asked ? std::stoi(asked) : 200;
    for (const Files& sample : samples) ASSERT_EQ(attempt(sample, zipped), "");
    int refused = 0;
    for (int round = 0; round < rounds && !HasFailure(); ++round) {
      Files files = samples[below(samples.size())];
      std::string& victim = std::next(files.begin(), static_cast<int>(below(files.size())))->second;
      for (std::size_t changes = 1 + below(3); changes > 0; --changes) damage(victim);
      SCOPED_TRACE(testing::PrintToString(files));
      if (!attempt(files, zipped).empty()) ++refused;
    }
    // Otherwise the damage is too slight or too heavy to explore the readers.
    EXPECT_GT(refused, rounds / 50);
    EXPECT_LT(refused, rounds - rounds / 50);
  }

 private:
  std::size_t below(std::size_t bound) { return random_() % bound; }

  void damage(std::string& bytes) {
    const std::size_t at = below(bytes.size() + 1);
    const std::string_view token = kTokens.at(below(kTokens.size()));
    if (bytes.starts_with("\x93NUMPY") && below(2) == 0) {
      // An array of another length is refused at once, so its values need changes of their own.
      bytes[bytes.size() - 1 - below(std::min<std::size_t>(bytes.size(), 24))] =
          static_cast<char>(below(6) - 1);
      return;
    }
    switch (below(7)) {
      case 0:
        bytes.insert(at, token);
        break;
      case 1:
        bytes.erase(at, 1 + below(8));
        break;
      case 2:
        bytes.insert(at, bytes.substr(below(bytes.size() + 1), below(40)));
        break;
      case 3:
        bytes.resize(at);
        break;
      case 4:
        bytes.replace(at, 1, 1, static_cast<char>(random_()));
        break;
      default:
        bytes.replace(at, token.size(), token);
    }
  }

  /// Returns the refusal, if there is one.
  std::string attempt(const Files& files, bool zipped) {
    const TempDir folder;
    ImportOptions options;
    options.source = folder / "in";
    options.out.folder = folder / "out";
    if (zipped) {
      write_zip(options.source, files);
    } else {
      for (const auto& [name, bytes] : files) write_text(folder / "in" / name, bytes);
    }
    options.undirected = below(2) == 0;
    if (below(2) == 0) options.fill = 0;
    Progress progress;
    try {
      Report unused;
      const Parts parts = find_parts(options, unused);
      if (parts.nodes && parts.nodes->number > 10'000 && parts.nodes->number <= kMaxNodes)
        return "valid, but slow";
      import_dataset(options, {&progress, {}, 1, kMiB});
    } catch (const Error& error) {
      EXPECT_TRUE(error.kind() == Kind::kInvalid || error.kind() == Kind::kNoRoom) << error.what();
      EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1)
          << error.what();
      return error.what();
    }
    EXPECT_EQ(check_dataset(open_dataset(options.out.folder), {}).errors,
              std::vector<std::string>());
    return "";
  }

  std::mt19937_64 random_{static_cast<std::uint64_t>(GTEST_FLAG_GET(random_seed))};
};

TEST_F(Fuzz, EdgeLists) {
  run({{{"edges",
         "# Undirected graph\n# Nodes: 4 Edges: 3\n# "
         "FromNodeId\tToNodeId\n1\t20\n20\t300\n123456789012\t1\n"}},
       {{"edges", "% sym posweighted\n1 2 0.5 99\n2 3 1.5 99\n3 1 2 99\n"}},
       {{"edges",
         "My graph;;\r\nSource;Target;Weight\r\n\"a;b\";c;0,5\r\n;;\r\nc;\"d \"\"e\"\"\";2\r\n"}},
       {{"edges-1", "src,dst\n1,2\n2,3\n"}, {"edges-2", "src,dst\n3,1\n"}}});
}

TEST_F(Fuzz, NodeTables) {
  const std::string edges = "0 1\n1 2\n2 3\n";
  run({{{"edges", edges},
        {"nodes", "id,a,b,label,split\n2,1.5,\"[1, 2]\",x,train\n0,,\"[3, 4]\",y,test\n3,2,,x,\n"}},
       {{"edges", edges},
        {"nodes",
         "id,on,at,cost,zip,ok\n0,31/12/2024,2024-12-31T13:30:00.5+05:30,\"$1,200.50\",02134,true\n"
         "1,1.2.2024 1:30 PM,\"Dec 31st, 2024\",($4),NA,\n"}},
       {{"edges", edges},
        {"labels", "1\n0\nnan\n1\n"},
        {"train", "0\n1\n"},
        {"test", "false\nfalse\nfalse\ntrue\n"}},
       {{"edges", edges},
        {"node_ids", "3\n2\n1\n0\n"},
        {"a.content", "0\t1\t0\tx\n1\t0\t1\ty\n2\t1\t1\tx\n"}}});
}

TEST_F(Fuzz, MatrixMarketAndOgb) {
  run({{{"a.mtx",
         "%%MatrixMarket matrix coordinate real symmetric\n% A comment\n4 4 3\n2 1 0.5\n3 1 -1\n4 "
         "4 2e0\n"}},
       {{"raw/edge.csv", "0,1\n1,2\n"},
        {"raw/num-node-list.csv", "3\n"},
        {"raw/num-edge-list.csv", "2\n"},
        {"raw/node-feat.csv", "1,2\n3,4\n5,6\n"},
        {"raw/node-label.csv", "0\n1\n0\n"},
        {"split/a/train.csv", "0\n"},
        {"split/a/valid.csv", "1\n"},
        {"split/a/test.csv", "2\n"}}});
}

TEST_F(Fuzz, Arrays) {
  run({{{"edges.npy", npy<std::int32_t>("<i4", "2, 4", {0, 1, 2, 0, 1, 2, 0, 2})},
        {"x.npy", npy<double>("<f8", "3, 2", {1, 2, 3, 4, 5, 6}, true)},
        {"y.npy", npy<float>("<f4", "3,", {0, 1, 0})}}});
}

TEST_F(Fuzz, Archives) {
  run({{{"adj_indptr.npy", npy<std::int32_t>("<i4", "4,", {0, 2, 2, 3})},
        {"adj_indices.npy", npy<std::int32_t>("<i4", "3,", {1, 2, 0})},
        {"adj_shape.npy", npy<std::int64_t>("<i8", "2,", {3, 3})},
        {"attr_indptr.npy", npy<std::int16_t>("<i2", "4,", {0, 1, 1, 3})},
        {"attr_indices.npy", npy<std::uint8_t>("|u1", "3,", {0, 0, 1})},
        {"attr_data.npy", npy<std::uint16_t>("<f2", "3,", {0x3C00, 0x4000, 0x4200})},
        {"attr_shape.npy", npy<std::int64_t>("<i8", "2,", {3, 2})},
        {"labels.npy", npy<std::int8_t>("|i1", "3,", {0, 1, 0})},
        {"class_names.npy", npy<char32_t>("<U1", "2,", {U'a', U'b'})},
        {"node_names.npy", npy<char>("|S1", "3,", {'x', 'y', 'z'})},
        {"train_masks.npy", npy<std::uint8_t>("|b1", "2, 3", {1, 1, 0, 0, 1, 1})}}},
      true);
}

}  // namespace
}  // namespace millrace::importers
