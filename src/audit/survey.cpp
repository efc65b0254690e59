#include "audit/survey.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <map>

#include "audit/dependencies.hpp"
#include "audit/libraries.hpp"
#include "audit/screen.hpp"
#include "audit/text_uses.hpp"
#include "project/text_file.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace tpuport::audit {
namespace {

namespace fs = std::filesystem;
using project::FileKind;

/// An ignored folder may be a data set of a million files.
constexpr std::size_t kMaxEntriesPerIgnoredFolder = 10'000;
constexpr std::size_t kMostCodeBytes = std::size_t{128} << 20U;

void move_all(auto& from, auto& to) {
  std::ranges::move(from, std::back_inserter(to));
}

/// Code is read whole; of data and unknown files, the start is enough.
std::size_t bytes_to_read(const project::File& file) {
  constexpr std::size_t kKibibyte = 1024;
  const bool may_be_data_set =
      file.kind == FileKind::other &&
      !support::is_one_of(file.path.extension().native(), {"", ".log", ".out", ".bak", ".orig"});
  if (may_be_data_set) return 16 * kKibibyte;
  switch (file.kind) {
    case FileKind::data:
    case FileKind::text:
    case FileKind::input_deck:
    case FileKind::other:
      return 256 * kKibibyte;
    default:
      return kMostCodeBytes;
  }
}

void add_code(Survey& survey, const TextInput& input, FileKind kind) {
  auto uses = text_uses(input, kind);
  // Julia that trains nothing is as likely a set of kernels as a script.
  const bool is_part =
      kind == FileKind::native ||
      (kind == FileKind::julia &&
       std::ranges::count(uses, &technologies::kTraining, &TechnologyUse::technology) == 0);
  if (!uses.empty())
    survey.units.push_back(
        {input.path(), is_part ? Unit::Kind::native : Unit::Kind::entry, std::move(uses)});
  auto obstacles = text_obstacles(input, kind);
  move_all(obstacles, survey.findings);
}

void add_requirements(Survey& survey, const TextInput& input,
                      const project::Requirements& requirements) {
  std::map<fs::path, TextInput> included;
  const auto locate = [&](const project::Requirement& requirement) {
    const std::string path =
        requirement.path.empty() ? input.path() : support::display_path(requirement.path);
    if (path == input.path()) return input.locate_line(requirement.line);
    if (!included.contains(path)) included.emplace(path, TextInput(path, project::read_text(path)));
    return included.at(path).locate_line(requirement.line);
  };
  auto findings = check_requirements(requirements, locate);
  move_all(findings, survey.findings);

  Unit unit = {input.path(), Unit::Kind::manifest};
  for (const project::Requirement& requirement : requirements) {
    if (const Technology* technology = technology_installed_as(requirement.name)) {
      unit.uses.push_back({technology, locate(requirement), !requirement.group.empty()});
    }
  }
  if (!unit.uses.empty()) survey.units.push_back(std::move(unit));
}

Survey survey_file(const project::File& file, bool screen_only) {
  Survey survey;
  if (!may_be_text(file.path)) return survey;
  try {
    const std::string bytes = support::read_file(file.path, bytes_to_read(file));
    if (project::looks_binary(std::string_view(bytes).substr(0, 1024)))
      return {.findings = screen_binary(file.display)};
    const TextInput input(file.display, project::decode_text(bytes));
    survey.findings = screen(input, file.kind);
    if (screen_only) return survey;
    // A file that is read in part may end in half a character, and is data more than code.
    const auto invalid = bytes_to_read(file) == kMostCodeBytes
                             ? project::describe_invalid_bytes(bytes)
                             : std::nullopt;
    if (invalid)
      survey.skipped.push_back({file.display, *invalid + "; the rest was read. Save it as UTF-8"});
    add_code(survey, input, file.kind);
    add_requirements(survey, input, project::read_requirements(file.path, file.kind));
  } catch (const support::Error& error) {
    survey.skipped.push_back({file.display, error.what()});
  }
  return survey;
}

void add_ignored(const fs::path& top, std::vector<project::File>& files, Survey& survey) {
  std::error_code error;
  const auto add = [&](const fs::directory_entry& entry) {
    if (entry.is_symlink(error) || !entry.is_regular_file(error)) return;
    files.push_back(
        {entry.path(), support::display_path(entry.path()), project::kind_by_name(entry.path())});
  };
  add(fs::directory_entry(top, error));
  if (fs::is_symlink(top, error)) return;

  // Breadth first, so that the limit cuts off the depths of a data set and not what lies beside it.
  std::vector<fs::path> folders = {top};
  std::size_t seen = 0;
  for (std::size_t next = 0; next < folders.size(); ++next) {
    for (const auto& entry : fs::directory_iterator(folders[next], error)) {
      if (++seen > kMaxEntriesPerIgnoredFolder) {
        survey.skipped.push_back(
            {support::display_path(top),
             fmt::format("only the first {} entries of this ignored folder were screened",
                         kMaxEntriesPerIgnoredFolder)});
        return;
      }
      add(entry);
      if (!entry.is_symlink(error) && entry.is_directory(error) &&
          !project::is_generated_folder(entry.path())) {
        folders.push_back(entry.path());
      }
    }
  }
}

std::vector<project::File> ignored_files(const project::Discovery& discovery, Survey& survey) {
  std::vector<project::File> files;
  for (const fs::path& path : discovery.ignored) add_ignored(path, files, survey);
  return files;
}

}  // namespace

void Survey::append(Survey other) {
  move_all(other.units, units);
  move_all(other.findings, findings);
  move_all(other.skipped, skipped);
}

FileSurvey::FileSurvey(const project::Discovery& discovery)
    : ignored_(ignored_files(discovery, whole_)),
      parts_(discovery.files.size() + ignored_.size()),
      work_(parts_.size(), [this, &files = discovery.files](std::size_t i) {
        parts_[i] = i < files.size() ? survey_file(files[i], false)
                                     : survey_file(ignored_[i - files.size()], true);
      }) {}

Survey FileSurvey::finish() {
  work_.finish();
  for (Survey& part : parts_) whole_.append(std::move(part));
  return std::move(whole_);
}

Survey survey_cells(const TextInput& input, FileKind kind) {
  Survey survey;
  add_code(survey, input, kind);
  if (kind == FileKind::shell)
    add_requirements(survey, input, project::requirements_in_commands(input.text()));
  return survey;
}

Survey survey_unparsed(const TextInput& input) {
  return {.units = {{input.path(), Unit::Kind::entry, import_uses(input)}}};
}

}  // namespace tpuport::audit
