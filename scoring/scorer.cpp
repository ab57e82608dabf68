#include "scoring/scorer.h"

#include <charconv>

#include "base/text.h"

namespace millrace {
namespace {

/// With the digits that `predict` writes for an f32.
double with_few_digits(double value) {
  std::array<char, 32> text{};
  const char* const end = std::to_chars(text.begin(), text.end(), static_cast<float>(value)).ptr;
  std::from_chars(text.data(), end, value);
  return value;
}

/// A column whose name is taken gets a "_", as in `predict`'s files.
void add_values(const std::vector<std::string>& columns, std::span<const double> values, bool wide,
                AnswerJson& result) {
  auto& fields = result.get_ref<AnswerJson::object_t&>();
  const auto first = std::ssize(fields);
  fields.reserve(fields.size() + columns.size());
  for (std::size_t i = 0; std::string name : columns) {
    const double value = values[i++];
    if (!std::isfinite(value))
      fail(Kind::kInvalid, "the model's outputs overflow. Check the sizes of the features.");
    if (std::any_of(fields.begin(), fields.begin() + first,
                    [&](const auto& field) { return field.first == name; }))
      name += '_';
    fields.emplace_back(std::move(name), wide ? value : with_few_digits(value));
  }
}

bool describes_new_row(const RequestJson& entry) {
  return entry.is_object() &&
         (member(entry, "features") != nullptr || member(entry, "neighbors") != nullptr ||
          member(entry, "id") == nullptr);
}

/// The latest time of an example, its ends and their edges.
// NOLINTNEXTLINE(misc-no-recursion): a request's depth is limited.
Time latest_in(const RequestJson& part, TimeUnit unit) {
  Time latest = kAlways;
  if (!part.is_structured()) return latest;
  if (const RequestJson* const own = member(part, "time"); own && own->is_primitive())
    latest = time_member(part, "time", unit).value_or(latest);
  for (const auto& entry : part.items()) {
    if (part.is_array() || entry.key() != "features")
      latest = std::max(latest, latest_in(entry.value(), unit));
  }
  return latest;
}

void refuse_times(const RequestJson& event) {
  if (member(event, "at") || member(event, "time"))
    fail(Kind::kInvalid, "a known event is scored at its own time. Leave at and time out.");
}

std::size_t top_k_of(const RequestJson& request) {
  const RequestJson* const given = member(request, "top_k");
  if (!given) return 0;
  if (!given->is_number_integer() || *given < 1 || *given > kMostServedSuggestions)
    fail(Kind::kInvalid, "top_k is {}, and must be from 1 to {}.", shown(*given),
         commas(kMostServedSuggestions));
  return *given;
}

}  // namespace

Scorer::Scorer(const HeldModel& model, const SafetensorsFile& weights, std::uint32_t worker)
    : model_(&model), new_rows_(model, worker), maker_(model, weights) {}

LinkScorer& Scorer::links() {
  if (!links_)
    fail(Kind::kInvalid, "pairs and top_k need a model of links, and this one's task is {}.",
         model_->task().card.objective.task->name);
  return *links_;
}

Scorer::Answer Scorer::answer(const RequestJson& request) {
  check_keys(request, {"nodes", "pairs", "top_k", "type", "at", "output"});
  const bool of_pairs = member(request, "pairs") != nullptr;
  const char* const key = of_pairs ? "pairs" : "nodes";
  const RequestJson* const entries = member(request, key);
  if (!entries || !entries->is_array() || (of_pairs && member(request, "nodes")))
    fail(Kind::kInvalid,
         R"(a request has one list, "nodes" or "pairs", as in {{"nodes": [{{"id": 7}}]}}.)");
  const Settings settings = settings_of(request, of_pairs);
  if (const std::size_t most = settings.top_k > 0 ? kMostSources : kMostExamples;
      entries->size() > most)
    fail(Kind::kInvalid, "the request has {} {}, and the limit is {}. Send them in parts.",
         commas(entries->size()), key, commas(most));
  if (const std::size_t values =
          entries->size() * std::max(settings.columns.size(), 4 * settings.top_k);
      values > kMostAnsweredValues)
    fail(Kind::kInvalid, "the answer would have {} values, and the limit is {}. Ask in parts.",
         commas(values), commas(kMostAnsweredValues));
  Answer answer;
  for (const RequestJson& entry : *entries) {
    new_rows_.clear();
    const auto score = [&] {
      if (model_->topology().on_edges()) {
        answer.results.push_back(score_edge(entry, settings));
      } else if (of_pairs) {
        answer.results.push_back(score_link(entry, settings));
      } else {
        score_node(entry, settings, answer.results);
      }
    };
    within([&] { return fmt::format("{}[{}]", key, answer.known + answer.added); }, score);
    ++(new_rows_.added().empty() ? answer.known : answer.added);
  }
  return answer;
}

Scorer::Settings Scorer::settings_of(const RequestJson& request, bool of_pairs) const {
  const PredictionTask& task = model_->task();
  std::vector<Output> offered = task.card.objective.task->outputs();
  if (!task.shape.on_links) std::erase(offered, Output::kEmbeddings);
  const std::size_t top_k = top_k_of(request);
  if (top_k > 0 && of_pairs) fail(Kind::kInvalid, "top_k suggests for nodes, and not for pairs.");
  if (top_k > 0) offered = {Output::kSuggestions};
  if (of_pairs && task.shape.on_links) offered = {Output::kScores};
  const std::string asked = text_member(request, "output");
  const auto found = std::ranges::find_if(
      offered, [&](Output each) { return asked.empty() || name_of(each) == asked; });
  if (found == offered.end()) {
    std::vector<std::string> names(offered.size());
    std::ranges::transform(offered, names.begin(), [](Output each) { return name_of(each); });
    fail(Kind::kInvalid, "output is {}, and this request can have {}.", excerpt(asked),
         name_list(names));
  }
  const Outputs outputs(task, *found, task.shape.classes);
  return {text_member(request, "type"), at_in(request), top_k, outputs,
          top_k > 0 ? std::vector<std::string>{"score"} : outputs.columns()};
}

std::optional<Time> Scorer::at_in(const RequestJson& object) const {
  if (member(object, "at") && !model_->task().samples())
    fail(Kind::kInvalid, "at needs a model that samples by time, and this does not. Leave it out.");
  return time_member(object, "at", model_->unit());
}

/// Unless it is told, an example comes after the dataset's events and those that it brings.
Time Scorer::time_of(const RequestJson& example, const Settings& settings) const {
  if (const std::optional<Time> own = at_in(example)) return *own;
  if (settings.at || !model_->task().samples()) return settings.at.value_or(model_->default_time());
  return model_->time_after(latest_in(example, model_->unit()));
}

std::uint32_t Scorer::table_named(const std::string& type) const {
  const Topology& topology = model_->topology();
  std::vector<std::string> names;
  for (const std::uint32_t table : topology.seeds) {
    if (type.empty() || type == topology.tables[table].name) return table;
    if (topology.typed()) names.push_back(topology.tables[table].name);
  }
  fail(Kind::kInvalid, "type is {}, and the types that the model scores are {}.", excerpt(type),
       name_list(names));
}

/// An id, or an object. One that describes the node may give it an id that the dataset lacks.
Scorer::Node Scorer::read_node(std::uint32_t table, const RequestJson& entry, Time at) {
  if (entry.is_object()) check_keys(entry, {"id", "features", "neighbors", "type", "time", "at"});
  const std::string& name = model_->topology().tables[table].name;
  if (const std::string type = text_member(entry, "type"); !type.empty() && type != name)
    fail(Kind::kInvalid, "type is {}, where {} is wanted.", excerpt(type), excerpt(name));
  const RequestJson* const id = entry.is_object() ? member(entry, "id") : &entry;
  Node node{0, nullptr};
  if (describes_new_row(entry)) {
    const std::optional<NodeNames>& names = model_->table(table).names;
    if (id != nullptr && names && names->find(cell_of(*id), '.'))
      fail(Kind::kInvalid,
           "the dataset has {} already. Give only the id for that node, or leave the id out to "
           "score the one that is described.",
           shown(*id));
    node = {new_rows_.add_node(table, entry, at), id ? AnswerJson(*id) : AnswerJson()};
  } else {
    node.number = model_->find(table, *id);
    node.id = model_->id_of(table, node.number);
  }
  if (const Time since = new_rows_.time_of(table, node.number); since > at)
    fail(Kind::kInvalid, "it is asked about at {}, and exists only from {}. Give a later at.",
         time_text(at, model_->unit()), time_text(since, model_->unit()));
  return node;
}

std::array<Scorer::Node, 2> Scorer::read_ends(std::array<std::uint32_t, 2> tables,
                                              const RequestJson& entry, Time at) {
  const auto read = [&](std::size_t end, const char* key) {
    const bool is_list = entry.is_array() && entry.size() == 2;
    const RequestJson* const node = is_list ? &entry[end] : member(entry, key);
    if (!node) fail(Kind::kInvalid, "a pair needs a source and a target.");
    return within([&] { return key; },
                  [&] {
                    const bool has_own =
                        describes_new_row(*node) && model_->topology().tables[tables.at(end)].timed;
                    if (member(*node, "at") ||
                        (member(*node, "time") && !has_own && model_->task().samples()))
                      fail(Kind::kInvalid, "when to score is the pair's at, and not one end's.");
                    return read_node(tables.at(end), *node, at);
                  });
  };
  return {read(0, "source"), read(1, "target")};
}

void Scorer::score_node(const RequestJson& entry, const Settings& settings, AnswerJson& results) {
  const PredictionTask& task = model_->task();
  const std::string own_type = text_member(entry, "type");
  const std::uint32_t table = table_named(own_type.empty() ? settings.type : own_type);
  Time at = time_of(entry, settings);
  // An event is scored at its own time. For a node that has none to give, time is at, as in
  // predict.
  const bool gives_own = describes_new_row(entry) && model_->topology().tables[table].timed;
  if (task.predicts_events() && !gives_own) refuse_times(entry);
  if (task.samples() && (task.predicts_events() || !gives_own)) {
    if (member(entry, "at") && member(entry, "time"))
      fail(Kind::kInvalid, "at and time both say when to score it. Leave one out.");
    at = time_member(entry, "time", model_->unit()).value_or(at);
  }
  const Node node = read_node(table, entry, at);
  if (task.predicts_events()) at = new_rows_.time_of(table, node.number);
  maker_.compute(new_rows_.added());
  if (settings.top_k == 0) {
    add_outputs(table, node.number, at, settings,
                results.emplace_back(AnswerJson{{"id", node.id}}));
    return;
  }
  if (table != task.tables[0])
    fail(Kind::kInvalid, "top_k suggests for the type {}.",
         excerpt(model_->topology().tables[task.tables[0]].name));
  std::uint64_t rank = 0;
  for (const auto [target, score] : links().suggest(node.number, settings.top_k, at)) {
    AnswerJson& result = results.emplace_back(AnswerJson{
        {"source", node.id}, {"target", model_->id_of(task.tables[1], target)}, {"rank", ++rank}});
    add_values(settings.columns, std::array<double, 1>{score}, false, result);
  }
}

/// A known edge goes by its id, and a new one by its ends.
AnswerJson Scorer::score_edge(const RequestJson& entry, const Settings& settings) {
  const Topology& topology = model_->topology();
  const std::uint32_t table = table_named(settings.type);
  const std::span relations = std::span(topology.relations).last(2);
  if (settings.top_k > 0) links();
  if (entry.is_object()) check_keys(entry, {"id", "source", "target", "features", "at", "time"});
  const RequestJson* const id = entry.is_structured() ? member(entry, "id") : &entry;
  Time at = time_of(entry, settings);
  AnswerJson result{{"id", nullptr}};
  NodeId edge = 0;
  if (id && !member(entry, "source") && !member(entry, "target") && !member(entry, "features")) {
    edge = model_->find(table, *id);
    if (model_->task().predicts_events()) {
      refuse_times(entry);
      at = new_rows_.time_of(table, edge);
    }
    result = {{"id", model_->id_of(table, edge)},
              {"source", model_->id_of(relations[0].source, model_->rows().end_of(edge, false))},
              {"target", model_->id_of(relations[1].source, model_->rows().end_of(edge, true))}};
  } else {
    if (model_->task().samples()) at = time_member(entry, "time", model_->unit()).value_or(at);
    const auto [source, target] = read_ends({relations[0].source, relations[1].source}, entry, at);
    edge = new_rows_.add_edge({source.number, target.number}, member(entry, "features"), at);
    result = {
        {"id", id ? AnswerJson(*id) : AnswerJson()}, {"source", source.id}, {"target", target.id}};
  }
  maker_.compute(new_rows_.added());
  add_outputs(table, edge, at, settings, result);
  return result;
}

AnswerJson Scorer::score_link(const RequestJson& entry, const Settings& settings) {
  LinkScorer& scorer = links();
  if (entry.is_object()) check_keys(entry, {"source", "target", "at"});
  const Time at = time_of(entry, settings);
  const std::vector<std::uint32_t>& tables = model_->task().tables;
  const auto [source, target] = read_ends({tables[0], tables[1]}, entry, at);
  maker_.compute(new_rows_.added());
  std::array<double, 2> values{};
  Outputs::of_pair(scorer.score({source.number, target.number}, at), values);
  AnswerJson result{{"source", source.id}, {"target", target.id}};
  add_time(at, result);
  add_values(settings.columns, values, false, result);
  return result;
}

void Scorer::add_time(Time at, AnswerJson& result) const {
  if (!model_->task().samples()) return;
  result["time"] = model_->unit() == TimeUnit::kTicks ? AnswerJson(at)
                                                      : AnswerJson(time_text(at, model_->unit()));
}

void Scorer::add_outputs(std::uint32_t table, NodeId node, Time at, const Settings& settings,
                         AnswerJson& result) {
  std::vector<double> values(settings.columns.size());
  const std::size_t chosen =
      settings.outputs.of_node(maker_.outputs(table, {&node, 1}, at), values);
  add_time(at, result);
  if (settings.outputs.has_class()) result["class"] = model_->task().card.class_names[chosen];
  add_values(settings.columns, values, settings.outputs.need_f64(), result);
}

}  // namespace millrace
