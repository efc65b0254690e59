#include "fit/dump.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <tuple>

#include "support/text.hpp"

namespace tpuport::fit {
namespace {

using re2::StringPiece;

StringPiece piece(std::string_view text) {
  return {text.data(), text.size()};
}

std::string_view view(StringPiece text) {
  return {text.data(), text.size()};
}

/// A row of a table that counts from 1.
template <typename Row>
const Row* row_at(const std::vector<Row>& table, int number) {
  return number >= 1 && number <= std::ssize(table) ? &table[number - 1] : nullptr;
}

bool is_users(std::string_view path) {
  static const RE2 other(R"(^<|/(site-packages|dist-packages|tpuport_probe|lib/python[\d.]+)/)");
  return !path.empty() && !RE2::PartialMatch(piece(path), other);
}

/// No chip comes near this, and sums of such sizes stay within 64 bits.
constexpr double kMostBytes = 0x1p60;

std::int64_t bounded(double bytes) {
  return bytes < kMostBytes ? std::llround(bytes) : static_cast<std::int64_t>(kMostBytes);
}

void add(std::int64_t& total, std::int64_t bytes) {
  total = bounded(static_cast<double>(total) + static_cast<double>(bytes));
}

std::int64_t unpadded_bytes(const std::string& shape) {
  static const RE2 type(R"([a-z]+(\d+))");
  static const RE2 dimension(R"([[,](\d+))");
  StringPiece rest(shape);
  double bits = 8;
  RE2::Consume(&rest, type, &bits);
  for (double size = 0; RE2::FindAndConsume(&rest, dimension, &size);) bits *= size;
  return bounded(bits / 8);
}

struct Value {
  std::string shape;
  std::int64_t bytes = 0;
};

/// The arrays in device memory, by their names in the live ranges, such as "fusion.3{1}".
std::map<std::string, Value> assigned_values(std::string_view assignment) {
  static const RE2 row(R"(value: <\d+ ([^ {]+)(\{[\d,]*\})?( \(phi\))? @0> )"
                       R"(\(size=(\d+),offset=\d+\): (\w+\[[\d,]*\]))");
  std::map<std::string, Value> values;
  StringPiece rest = piece(assignment);
  std::string name;
  std::string index;
  for (Value value;
       RE2::FindAndConsume(&rest, row, &name, &index, nullptr, &value.bytes, &value.shape);) {
    values[name + (index.empty() ? "{}" : index)] = value;
  }
  return values;
}

}  // namespace

std::optional<std::int64_t> reported_bytes(std::string_view report) {
  std::int64_t bytes = 0;
  const bool found = RE2::PartialMatch(
      piece(report), R"((?:\(color=0\)\nTotal bytes|^Total bytes used): (\d+))", &bytes);
  return found ? std::optional(bytes) : std::nullopt;
}

std::optional<std::int64_t> bytes_in_error(std::string_view message) {
  double amount = 0;
  std::string unit;
  if (RE2::PartialMatch(piece(message),
                        R"(([\d.]+)([MGTP])(?:\) exceeds available HBM| of \S+ hbm))", &amount,
                        &unit)) {
    return bounded(amount * std::pow(1024, 2 + std::string_view("MGTP").find(unit)));
  }
  std::int64_t bytes = 0;
  const bool is_one_buffer =
      !message.contains("vmem") &&
      RE2::PartialMatch(piece(message), R"(Allocation \(size=(\d+)\) would exceed)", &bytes);
  return is_one_buffer ? std::optional(bytes) : std::nullopt;
}

std::int64_t input_bytes(std::string_view assignment) {
  static const RE2 input(R"(allocation \d+: size (\d+),[^|\n]* parameter \d)");
  std::int64_t total = 0;
  StringPiece rest = piece(assignment);
  for (std::int64_t bytes = 0; RE2::FindAndConsume(&rest, input, &bytes);) add(total, bytes);
  return total;
}

Module::Module(std::string_view text) {
  // The opcode is the first word before a bracket that follows a space; a shape has none such.
  static const RE2 instruction(R"( +(?:ROOT )?%?(\S+) = .*? ([a-z][a-z0-9-]*)\()");
  static const RE2 heading(R"((?:ENTRY )?%?([A-Za-z_]\S*))");
  std::string_view section;
  for (const std::string_view line : support::split_lines(text)) {
    StringPiece rest = piece(line);
    StringPiece name;
    if (StringPiece opcode; RE2::Consume(&rest, instruction, &name, &opcode)) {
      instructions_.push_back({view(name), view(opcode), line, section});
    } else if (RE2::Consume(&rest, heading, &name)) {
      section = view(name);
    } else {
      read_table_row(section, line);
    }
  }
  std::ranges::sort(instructions_, {}, &Instruction::name);
}

void Module::read_table_row(std::string_view table, std::string_view row) {
  static const RE2 file(R"re(\d+ "(.*)")re");
  static const RE2 location(R"(file_name_id=(\d+) .*? line=(\d+))");
  static const RE2 frame(R"(file_location_id=(\d+) parent_frame_id=(\d+))");
  std::string path;
  int first = 0;
  int second = 0;
  if (table == "FileNames" && RE2::FullMatch(piece(row), file, &path)) {
    files_.push_back(path);
  } else if (table == "FileLocations" && RE2::PartialMatch(piece(row), location, &first, &second)) {
    const std::string* name = row_at(files_, first);
    locations_.push_back(
        {.path = name == nullptr ? "" : *name, .line = static_cast<std::uint32_t>(second)});
  } else if (table == "StackFrames" && RE2::PartialMatch(piece(row), frame, &first, &second)) {
    // The compiler prints each parent's number one too high.
    frames_.push_back(
        {.location = first, .parent = std::min(second - 1, static_cast<int>(frames_.size()))});
  }
}

int Module::recomputations() const {
  return static_cast<int>(std::ranges::count_if(
      instructions_, [](const Instruction& one) { return one.name.contains(".remat"); }));
}

bool Module::has_loop() const {
  return std::ranges::count(instructions_, "while", &Instruction::opcode) > 0;
}

bool Module::has_custom_kernel() const {
  return std::ranges::any_of(instructions_, [](const Instruction& one) {
    return one.opcode == "custom-call" && one.text.contains("\"tpu_custom_call\"");
  });
}

const Module::Instruction* Module::named(std::string_view name) const {
  const auto found = std::ranges::lower_bound(instructions_, name, {}, &Instruction::name);
  return found != instructions_.end() && found->name == name ? &*found : nullptr;
}

Origin Module::noted_in(std::string_view text) const {
  // Of nested labels the last counts, which is the innermost.
  static const RE2 label(R"(op_name="[^"]*tpuport_at_(\d+)(_gradient)?(?:_in_(\w+))?)");
  static const RE2 frame_number(R"(stack_frame_id=(\d+))");
  int number = 0;
  if (std::string suffix, layer; RE2::PartialMatch(piece(text), label, &number, &suffix, &layer)) {
    return {.stack = number, .is_gradient = !suffix.empty(), .layer = layer};
  }
  RE2::PartialMatch(piece(text), frame_number, &number);
  for (const Frame* frame = row_at(frames_, number); frame != nullptr;
       frame = row_at(frames_, frame->parent)) {
    if (const Origin* place = row_at(locations_, frame->location);
        place != nullptr && is_users(place->path)) {
      return {
          .is_gradient = text.contains("/transpose("), .path = place->path, .line = place->line};
    }
  }
  return {};
}

// What the compiler adds itself, such as a copy, has no note; it stands for its first operand.
Origin Module::origin_of(const Instruction& instruction, int reach) const {
  static const RE2 first_operand(R"([a-z]\(%([\w.-]+))");
  Origin origin = noted_in(instruction.text);
  std::string name;
  if (origin.is_known() || reach == 0 ||
      !RE2::PartialMatch(piece(instruction.text), first_operand, &name)) {
    return origin;
  }
  const Instruction* operand = named(name);
  return operand == nullptr ? origin : origin_of(*operand, reach - 1);
}

std::vector<Buffers> Module::peak_buffers(std::string_view assignment,
                                          std::string_view live_ranges) const {
  static const RE2 heading(R"(\(peak\):)");
  static const RE2 row(R"(\n +([^ {]+)(\{[\d,]*\}): \d+ bytes.*)");
  const std::map<std::string, Value> values = assigned_values(assignment);
  std::map<std::tuple<std::string, Origin, bool>, Buffers> groups;
  StringPiece rest = piece(live_ranges);
  RE2::FindAndConsume(&rest, heading);
  for (std::string name, index; RE2::Consume(&rest, row, &name, &index);) {
    const auto value = values.find(name + index);
    const Instruction* instruction = named(name);
    if (value == values.end() || instruction == nullptr) continue;
    const auto& [shape, bytes] = value->second;
    const bool is_input = instruction->opcode == "parameter";
    const Origin origin = is_input ? Origin{} : origin_of(*instruction);
    Buffers& group =
        groups.try_emplace({shape, origin, is_input}, shape, origin, is_input).first->second;
    group.count += 1;
    add(group.bytes, bytes);
    add(group.padding, std::max<std::int64_t>(bytes - unpadded_bytes(shape), 0));
  }
  std::vector<Buffers> buffers;
  buffers.reserve(groups.size());
  for (const auto& [key, group] : groups) buffers.push_back(group);
  std::ranges::stable_sort(buffers, std::greater(), &Buffers::bytes);
  return buffers;
}

Origin Module::origin_of_error(std::string_view message) const {
  if (Origin noted = noted_in(message); noted.is_known()) return noted;
  // Otherwise the message has the operation's name among its words, and one of its shapes.
  std::string shape;
  RE2::PartialMatch(piece(message), R"((\w+\[[\d,]*\]))", &shape);
  const std::string words = support::to_lower(message);
  const auto culprit = std::ranges::find_if(instructions_, [&](const Instruction& one) {
    return !shape.empty() && one.text.contains(shape) && one.opcode != "parameter" &&
           RE2::PartialMatch(words, fmt::format(R"(\b{}\b)", one.opcode));
  });
  if (culprit == instructions_.end()) return {};
  if (Origin noted = noted_in(culprit->text); noted.is_known()) return noted;
  const std::string call = fmt::format("to_apply=%{},", culprit->computation);
  const auto caller = std::ranges::find_if(
      instructions_, [&](const Instruction& one) { return one.text.contains(call); });
  return caller == instructions_.end() ? Origin{} : noted_in(caller->text);
}

}  // namespace tpuport::fit
