#include "project/yaml_entries.hpp"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <sstream>
#include <utility>

namespace tpuport::project {
namespace {

class Collector final : public YAML::EventHandler {
 public:
  Collector(std::string_view text, std::vector<YamlEntry>& entries)
      : text_(text), entries_(entries) {}

  void OnScalar(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                const std::string& value) override {
    if (!open_.empty() && open_.back().awaits_key) {
      open_.back().key = value;
    } else {
      add(std::min(static_cast<std::size_t>(mark.pos), text_.size()), value);
    }
    end_node();
  }

  void OnMapStart(const YAML::Mark& /*mark*/, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                  YAML::EmitterStyle::value /*style*/) override {
    open_.push_back({.is_map = true, .awaits_key = true});
  }
  void OnSequenceStart(const YAML::Mark& /*mark*/, const std::string& /*tag*/,
                       YAML::anchor_t /*anchor*/, YAML::EmitterStyle::value /*style*/) override {
    open_.emplace_back();
  }
  void OnMapEnd() override { end_collection(); }
  void OnSequenceEnd() override { end_collection(); }
  void OnNull(const YAML::Mark& /*mark*/, YAML::anchor_t /*anchor*/) override { end_node(); }
  void OnAlias(const YAML::Mark& /*mark*/, YAML::anchor_t /*anchor*/) override { end_node(); }
  void OnDocumentStart(const YAML::Mark& mark) override {
    is_stuck_ = std::exchange(document_start_, mark.pos) == mark.pos;
  }
  void OnDocumentEnd() override {}

  /// At some stray tokens yaml-cpp reports empty documents for ever.
  [[nodiscard]] bool is_stuck() const { return is_stuck_; }

 private:
  struct Collection {
    bool is_map = false;
    bool awaits_key = false;
    std::string key;
  };

  void add(std::size_t begin, const std::string& value) {
    if (text_.substr(begin).starts_with('"') || text_.substr(begin).starts_with('\'')) ++begin;
    const bool is_verbatim = text_.substr(begin).starts_with(value);
    const std::size_t end =
        is_verbatim ? begin + value.size() : std::min(text_.find('\n', begin), text_.size());
    YamlEntry entry = {
        .value = value,
        .range = {static_cast<std::uint32_t>(begin), static_cast<std::uint32_t>(end)},
        .is_verbatim = is_verbatim};
    for (const Collection& collection : open_) {
      if (collection.is_map) entry.path.push_back(collection.key);
    }
    entries_.push_back(std::move(entry));
  }

  void end_node() {
    if (!open_.empty() && open_.back().is_map) open_.back().awaits_key = !open_.back().awaits_key;
  }

  void end_collection() {
    open_.pop_back();
    end_node();
  }

  std::string_view text_;
  std::vector<YamlEntry>& entries_;
  std::vector<Collection> open_;
  int document_start_ = -1;
  bool is_stuck_ = false;
};

}  // namespace

std::vector<YamlEntry> yaml_entries(std::string_view text) {
  std::vector<YamlEntry> entries;
  std::istringstream stream{std::string(text)};
  Collector collector(text, entries);
  try {
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(collector) && !collector.is_stuck()) {
    }
  } catch (const YAML::Exception&) {
    return entries;  // Templates for Helm or Jinja are not YAML until they are filled in.
  }
  return entries;
}

}  // namespace tpuport::project
