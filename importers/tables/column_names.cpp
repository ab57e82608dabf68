#include "importers/tables/column_names.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>

namespace millrace::importers {
namespace {

struct Vocabulary {
  Meaning meaning;
  std::string_view stems;    ///< Each between two spaces.
  std::string_view endings;  ///< That may follow a stem. Likewise.
};

constexpr std::string_view kNodeEndings = " id node nodeid idx index name vertex ";
constexpr std::string_view kSplitEndings = " mask masks idx index ids nodes set ";

constexpr std::array<Vocabulary, 12> kVocabularies{{
    {Meaning::kSource,
     " source src from u head start startid node1 id1 nodea vertex1 citing sender origin ",
     kNodeEndings},
    {Meaning::kTarget,
     " target dst dest destination tgt to v tail end endid node2 id2 nodeb vertex2 cited receiver ",
     kNodeEndings},
    {Meaning::kWeight, " weight weights edgeweight edgeweights w ", ""},
    {Meaning::kId, " id ids node nodes nid vertex vid ", " id ids idx index name names "},
    {Meaning::kLooseId, " name key ", ""},
    {Meaning::kIndex, " index idx indexlevel0 unnamed0 ", ""},
    {Meaning::kLabel, " label labels class target nodelabel nodelabels ", " id name "},
    {Meaning::kLooseLabel, " y category ", ""},
    {Meaning::kSplit, " split ", ""},
    {Meaning::kTrain, " train training idxtrain istrain ", kSplitEndings},
    {Meaning::kValid, " val valid validation idxval idxvalid isval ", kSplitEndings},
    {Meaning::kTest, " test idxtest istest ", kSplitEndings},
}};

bool lists(std::string_view words, std::string_view word) {
  return words.find(' ' + std::string(word) + ' ') != std::string_view::npos;
}

bool matches(std::string_view name, const Vocabulary& words) {
  constexpr std::size_t kLongestStem = 12;
  for (std::size_t stem = 1; stem <= std::min(name.size(), kLongestStem); ++stem) {
    if (lists(words.stems, name.substr(0, stem)) &&
        (stem == name.size() || lists(words.endings, name.substr(stem)))) {
      return true;
    }
  }
  return false;
}

constexpr std::string_view kRelatives =
    " friend neighbor neighbour parent boss manager follower followee followed following "
    "follows "
    "other related referrer referred ";

/// The kind of thing that an end is, without the words for its role: "user" for "from_user_id".
/// Nothing for a role that is relative to the other end, and so of its kind.
std::optional<std::string> kind_of_end(std::string_view name) {
  constexpr std::string_view kRoles =
      " id ids idx index key name node nodes vertex no num number code source src from start "
      "origin "
      "orig target dst dest destination tgt to end head tail left right first second in out input "
      "output row col column sender receiver recipient payer payee caller callee citing cited "
      "rater "
      "ratee trustor trustee subject object predecessor successor winner loser child ";
  if (name_means(name, Meaning::kSource) && name != "u") return "";
  if (name_means(name, Meaning::kTarget)) return "";
  std::string kind;
  bool is_relative = false;
  for (std::string word : words_of(name)) {
    if (word.size() > 4 && word.ends_with("id")) word.resize(word.size() - 2);
    is_relative = is_relative || lists(kRelatives, word);
    // Of single letters, only u and i have a meaning: user and item.
    if (!lists(kRoles, word) && !lists(kRelatives, word) &&
        (word.size() > 1 || word == "u" || word == "i"))
      kind += word;
  }
  return kind.empty() && is_relative ? std::nullopt : std::optional(kind);
}

}  // namespace

std::string simplified(std::string_view name) {
  std::string simple;
  for (const unsigned char c : name) {
    if (std::isalnum(c) != 0 || c >= 0x80) simple += static_cast<char>(std::tolower(c));
  }
  return simple;
}

bool name_means(std::string_view name, Meaning meaning) {
  return matches(simplified(name),
                 *std::ranges::find(kVocabularies, meaning, &Vocabulary::meaning));
}

std::vector<std::string> words_of(std::string_view name) {
  std::vector<std::string> words;
  unsigned char before = ' ';
  const auto is_letter = [](unsigned char c) { return std::isalpha(c) != 0 || c >= 0x80; };
  for (const unsigned char c : name) {
    if (is_letter(c) && (!is_letter(before) || (std::isupper(c) != 0 && std::islower(before) != 0)))
      words.emplace_back();
    if (is_letter(c)) words.back() += static_cast<char>(std::tolower(c));
    before = c;
  }
  return words;
}

bool name_two_kinds(std::string_view source, std::string_view target) {
  const auto one = kind_of_end(source);
  const auto other = kind_of_end(target);
  if (!one || !other || one == other) return false;
  return one->size() + other->size() > 1;  // Not u and v, or i and j.
}

std::string type_of_end(std::string_view name) {
  return kind_of_end(name).value_or("");
}

std::string kind_named(std::string_view name) {
  constexpr std::string_view kKeyWords = " id key fk pk uuid guid code no nr num number ref ";
  std::string kind;
  for (const std::string& word : words_of(name)) {
    if (!lists(kKeyWords, word)) kind += word;
  }
  if (kind.size() > 4 && kind.ends_with("id")) kind.resize(kind.size() - 2);
  while (kind.size() > 2 && (kind.back() == 's' || kind.back() == 'e')) kind.pop_back();
  if (kind.ends_with('y')) kind.back() = 'i';
  return kind;
}

bool names_usual_end(std::string_view name) {
  return lists(" user customer client buyer member item product article movie book song track ",
               simplified(name));
}

bool names_relative(std::string_view name) {
  return !kind_of_end(name);
}

bool is_column_name(std::string_view name) {
  const std::string simple = simplified(name);
  return std::ranges::any_of(kVocabularies,
                             [&](const Vocabulary& words) { return matches(simple, words); });
}

}  // namespace millrace::importers
