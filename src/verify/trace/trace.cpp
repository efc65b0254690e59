#include "verify/trace/trace.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "support/error.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace tpuport::verify {
namespace {

using nlohmann::json;

support::Error damaged(std::string_view cause) {
  return {fmt::format("the record of the script's run is damaged: {}", cause),
          "Check that the temporary folder has room, and run this again."};
}

/// All numbers but the measurements count something, and a fraction or a huge one fits no integer.
void require_whole_numbers(const json& value, int depth = 0) {
  constexpr int kDeepest = 16;
  if (value.is_number_float()) throw damaged("a count is not a whole number");
  if (depth > kDeepest) throw damaged("an event is nested too deep");
  if (!value.is_structured()) return;
  for (auto part = value.begin(); part != value.end(); ++part) {
    const bool is_measured = value.is_object() && !part->is_object() &&
                             support::is_one_of(part.key(), {"time", "value", "sums", "rows"});
    if (!is_measured) require_whole_numbers(*part, depth + 1);
  }
}

Kind kind_named(const std::string& name) {
  static const std::map<std::string, Kind> kinds = {
      {"protection", Kind::protection},
      {"network", Kind::network},
      {"gpu_query", Kind::gpu_query},
      {"end", Kind::end},
      {"error", Kind::error},
      {"ported", Kind::ported},
      {"ran", Kind::ran},
      {"ranks", Kind::ranks},
      {"rank", Kind::rank},
      {"printed", Kind::printed},
      {"optimizer", Kind::optimizer},
      {"forward", Kind::forward},
      {"backward", Kind::backward},
      {"loss", Kind::loss},
      {"update", Kind::update},
      {"holdings", Kind::holdings},
      {"loader", Kind::loader},
      {"batch", Kind::batch},
      {"epoch_end", Kind::epoch_end},
      {"shortened", Kind::shortened},
      {"shapes", Kind::shapes},
      {"save", Kind::save},
      {"weights", Kind::weights},
      {"files", Kind::files},
      {"file", Kind::file},
      {"generator", Kind::generator},
      {"barrier", Kind::barrier},
      {"execution", Kind::execution},
      {"read", Kind::read},
      {"fallback", Kind::fallback},
      {"upload", Kind::upload},
      {"half_precision", Kind::half_precision},
      {"products", Kind::products},
      {"autocast", Kind::autocast},
      {"autocast_skipped", Kind::autocast_skipped},
      {"resident", Kind::resident},
      {"repeated", Kind::repeated},
      {"spread", Kind::spread},
      {"compile", Kind::compile},
      {"norm", Kind::norm},
      {"guess", Kind::guess},
      {"quick_compile", Kind::quick_compile},
      {"pending", Kind::pending},
      {"operation", Kind::operation},
      {"handed", Kind::handed},
      {"wide_operation", Kind::wide_operation},
      {"unlowered", Kind::unlowered},
      {"replayable", Kind::replayable},
      {"projection", Kind::projection},
      {"replayed", Kind::replayed},
      {"host_time", Kind::host_time},
      {"mislowered", Kind::mislowered},
  };
  return kinds.at(name);
}

Quantity quantity_named(const std::string& name) {
  static const std::map<std::string, Quantity> quantities = {
      {"tie", Quantity::tie},         {"weight", Quantity::weight},     {"mode", Quantity::mode},
      {"input", Quantity::input},     {"output", Quantity::output},     {"loss", Quantity::loss},
      {"buffer", Quantity::buffer},   {"gradient", Quantity::gradient}, {"seed", Quantity::seed},
      {"setting", Quantity::setting}, {"state", Quantity::state},       {"saved", Quantity::saved},
  };
  return quantities.at(name);
}

Event read_event(const std::string& kind, const json& record) {
  const bool has_number = record.contains("value") && record["value"].is_number();
  return {
      .kind = kind_named(kind),
      .time = record.value("time", 0.0),
      .at = record.value("at", 0),
      .id = record.value("id", 0),
      .count = record.value("count", 0),
      .unused = record.value("unused", 0),
      .value =
          has_number ? record["value"].get<double>() : std::numeric_limits<double>::quiet_NaN(),
      .name = record.value("name", ""),
      .text = record.value("text", ""),
      .device = record.value("device", ""),
      .cause = record.value("cause", ""),
      .with_gradients = record.value("with_gradients", false),
      .compiled = record.value("compiled", false),
      .in_fallback = record.value("in_fallback", false),
      .shuffles = record.value("shuffles", false),
      .drops_last = record.value("drops_last", false),
      .needs_xla = record.value("needs_xla", false),
      .certain = record.value("certain", false),
  };
}

Sketch read_sketch(const json& record) {
  return {record.at("shape"), record.at("sums")};
}

Value read_value(const json& record) {
  return {record.at("key"),     record.at("label"),          quantity_named(record.at("quantity")),
          record.at("dtype"),   record.at("expected_dtype"), record.at("made_at"),
          record.at("moved_at")};
}

Distance read_distance(const json& row, std::size_t known_values) {
  using Pairing = Distance::Pairing;
  static const std::map<std::string, Pairing> pairings = {{"", Pairing::paired},
                                                          {"missing", Pairing::missing},
                                                          {"extra", Pairing::extra},
                                                          {"reshaped", Pairing::reshaped}};
  if (!row.at(0).is_number_unsigned() || row.at(0) >= known_values)
    throw damaged("a value has no name");
  return {row.at(0), pairings.at(row.at(1)), row.at(2), row.at(3), row.at(4)};
}

Point read_point(const json& record, std::size_t position, std::size_t known_values) {
  Point point{.address = record.at("name"), .at = record.at("at"), .position = position};
  static const RE2 parts(R"((?s)(\d+)/(.*)/\d+)");
  if (!RE2::FullMatch(point.address, parts, &point.interval, &point.name))
    throw damaged("a point has no address");
  point.is_met = !record.at("rows").is_null();
  for (const json& row : record["rows"])
    point.distances.push_back(read_distance(row, known_values));
  return point;
}

Call read_call(const json& record) {
  Call call{
      record.at("name"),    record.at("at"),     record.at("library"),           record.at("layer"),
      record.at("made_at"), record.at("inputs"), read_sketch(record.at("value"))};
  if (!record.at("gradient").is_null()) call.gradient = read_sketch(record["gradient"]);
  call.order = record.at("order");
  return call;
}

Stack read_stack(const json& record, std::map<Place, std::string>& line_texts) {
  Stack stack;
  for (const json& frame : record.at("frames")) {
    stack.frames.push_back({frame.at("path"), frame.at("line")});
    line_texts[stack.frames.back()] = frame.at("text");
    if (stack.loops.empty()) stack.frames_in_loop = stack.frames.size();
    for (const json& loop : frame.at("loops")) {
      stack.loops.push_back({frame.at("path"), loop.at("line")});
      line_texts[stack.loops.back()] = loop.at("text");
    }
  }
  return stack;
}

}  // namespace

void Trace::append(std::string_view bytes) {
  unfinished_line_ += bytes;
  const std::size_t complete = unfinished_line_.rfind('\n') + 1;
  try {
    for (const auto line : support::split_lines({unfinished_line_.data(), complete})) {
      add_line(line);
    }
  } catch (const json::exception& error) {
    throw damaged(error.what());
  } catch (const std::out_of_range&) {
    throw damaged("an event is of no known kind");
  }
  unfinished_line_.erase(0, complete);
}

void Trace::add_line(std::string_view line) {
  // A path that is not UTF-8 is written with lone surrogates, which the parser refuses.
  const json record = json::parse(line, nullptr, /*allow_exceptions=*/false);
  if (!record.is_object()) return;
  require_whole_numbers(record);
  const std::string kind = record.at("event");
  if (kind == "stack") {
    stacks_[record.at("id")] = read_stack(record, line_texts_);
  } else if (kind == "name") {
    values_.push_back(read_value(record));
  } else if (kind == "point") {
    points_.push_back(read_point(record, events_.size(), values_.size()));
  } else if (kind == "call") {
    calls_.push_back(read_call(record));
  } else {
    Event event = read_event(kind, record);
    // These are added up. No one call comes near the limit.
    constexpr int kMostTransfers = 1'000'000;
    const bool is_added = event.kind == Kind::read || event.kind == Kind::fallback;
    constexpr int kMostTraces = 64;
    const bool is_crowd = event.kind == Kind::ranks && event.certain && event.count > kMostTraces;
    if (event.count < 0 || is_crowd || (is_added && event.count > kMostTransfers)) {
      throw damaged("a count is out of range");
    }
    events_.push_back(std::move(event));
  }
}

const Stack& Trace::stack(StackId id) const {
  static const Stack empty;
  const auto found = stacks_.find(id);
  return found == stacks_.end() ? empty : found->second;
}

const Event* Trace::first(Kind kind) const {
  const auto found = std::ranges::find(events_, kind, &Event::kind);
  return found == events_.end() ? nullptr : &*found;
}

std::size_t Trace::count(Kind kind) const {
  return static_cast<std::size_t>(std::ranges::count(events_, kind, &Event::kind));
}

bool Trace::has_passed(const Point& point) const {
  for (const Point& own : points_ | std::views::reverse) {
    if (own.interval < point.interval) break;
    if (own.interval > point.interval || own.address == point.address) return true;
  }
  return false;
}

std::optional<double> Trace::loss(int backward) const {
  for (const Event& event : all(Kind::loss)) {
    if (event.id == backward) return event.value;
  }
  return std::nullopt;
}

bool Trace::is_over() const {
  return first(Kind::end) != nullptr || first(Kind::error) != nullptr;
}

int Trace::ranks() const {
  const Event* start = first(Kind::ranks);
  return start == nullptr ? 1 : start->count;
}

int Trace::rank() const {
  const Event* own = first(Kind::rank);
  return own == nullptr ? 0 : own->id;
}

StackId Trace::adopt(const Trace& other, StackId id) {
  const StackId own = -1 - static_cast<StackId>(stacks_.size());  // which the probe never gives
  stacks_[own] = other.stack(id);
  line_texts_.insert(other.line_texts_.begin(), other.line_texts_.end());
  return own;
}

finding::Location Trace::locate(const Place& place) const {
  if (place.path.empty()) return {};
  finding::Location location{.path = support::display_path(place.path), .line = place.line};
  if (const auto found = line_texts_.find(place); found != line_texts_.end()) {
    const std::string& text = found->second;
    const std::size_t indent = std::min(text.find_first_not_of(" \t"), text.size());
    location.line_text = text;
    location.column = static_cast<std::uint32_t>(indent + 1);
    location.end_column = static_cast<std::uint32_t>(support::count_characters(text) + 1);
  }
  return location;
}

}  // namespace tpuport::verify
