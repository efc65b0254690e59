#include "port/transaction.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "port/journal.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/interrupt.hpp"
#include "support/parallel.hpp"
#include "support/sha256.hpp"

namespace tpuport::port {
namespace {

namespace fs = std::filesystem;

/// Each write waits for the disk, which serves those that wait together in one go.
constexpr std::size_t kWriters = 32;

/// Also removes each folder above it, once nothing but Python's bytecode is left there.
void remove_file(const fs::path& path) {
  fs::path folder = path.parent_path();
  if (!fs::is_directory(folder)) return;
  fs::remove(path);
  const auto is_bytecode = [](const auto& entry) {
    return entry.path().filename() == "__pycache__";
  };
  for (;
       !fs::is_symlink(folder) && std::ranges::all_of(fs::directory_iterator(folder), is_bytecode);
       folder = folder.parent_path()) {
    fs::remove_all(folder);
  }
}

/// New files come first and removals last, so that no file ever imports what is not there.
void carry_out(std::span<const Change> changes) {
  for (const bool is_new : {true, false}) {
    std::vector<const Change*> writes;
    for (const Change& change : changes) {
      if (change.after && is_new == !change.before) writes.push_back(&change);
    }
    support::parallel_for(
        writes.size(),
        [&](std::size_t i) {
          support::write_file(writes[i]->path, *writes[i]->after, writes[i]->sources);
        },
        kWriters);
  }
  for (const Change& change : changes) {
    if (!change.after) remove_file(change.path);
  }
}

std::vector<Change> changes_that_undo(const fs::path& root, const Journal& journal,
                                      const JournalEntry& entry) {
  std::vector<Change> changes;
  std::vector<std::string> edited;
  for (const JournalFile& file : entry.files | std::views::reverse) {
    const fs::path path = root / file.path;
    const auto current = hash_of_file(path);
    if (current == file.before) continue;
    if (current && current != file.after) edited.push_back(support::display_path(path));
    changes.push_back({.path = path, .before = {}, .after = {}});
    if (!file.before) continue;
    if (hash_of_file(journal.copy_path(*file.before)) != file.before) {
      throw support::Error(
          fmt::format("the kept original of {} is missing or damaged", support::display_path(path)),
          "Restore the project from version control. Nothing was changed.");
    }
    changes.back().after = support::read_file(journal.copy_path(*file.before));
    if (!current) changes.back().sources = {journal.copy_path(*file.before)};
  }
  if (!edited.empty()) {
    throw support::Error(
        fmt::format("undoing would discard edits made since the port, in {}",
                    fmt::join(edited, ", ")),
        "Move those files aside, undo again, and merge your edits. Nothing was changed.");
  }
  return changes;
}

/// A port that was killed may have left drafts, and folders that hold nothing else.
void remove_unfinished(const fs::path& root, const JournalEntry& entry) {
  std::set<fs::path> folders;
  for (const JournalFile& file : entry.files) folders.insert((root / file.path).parent_path());
  for (const fs::path& folder : folders) support::remove_drafts(folder);
  for (const JournalFile& file : entry.files) {
    if (!file.before) remove_file(root / file.path);
  }
}

/// The files that are gone get their modes back. Any other keeps the one that it has.
std::map<fs::path, fs::perms> modes_to_restore(const fs::path& root, const JournalEntry& entry) {
  std::map<fs::path, fs::perms> modes;
  for (const JournalFile& file : entry.files) {
    const fs::path path = root / file.path;
    // If its folder is gone too, that may have been what kept others out.
    if (file.mode && !fs::exists(path) && fs::exists(path.parent_path())) modes[path] = *file.mode;
  }
  return modes;
}

std::vector<fs::path> take_back_latest(const fs::path& root, Journal& journal) {
  const auto changes = changes_that_undo(root, journal, journal.entries().back());
  const auto modes = modes_to_restore(root, journal.entries().back());
  const bool was_complete = std::exchange(journal.entries().back().complete, false);
  journal.save();
  carry_out(changes);
  for (const auto& [path, mode] : modes) fs::permissions(path, mode);
  if (!was_complete) remove_unfinished(root, journal.entries().back());
  std::vector<fs::path> paths;
  std::ranges::transform(changes, std::back_inserter(paths), &Change::path);
  journal.entries().pop_back();
  journal.save();
  return paths;
}

JournalFile record(const fs::path& root, const Change& change) {
  JournalFile file{
      .path = change.path.lexically_relative(root).string(), .before = {}, .after = {}};
  if (change.before) file.before = support::sha256_hex(*change.before);
  if (change.after) file.after = support::sha256_hex(*change.after);
  if (hash_of_file(change.path) != file.before) {
    throw support::Error(
        fmt::format("{} changed while it was being ported", support::display_path(change.path)),
        "Run `tpuport port` again. Nothing was written.");
  }
  if (change.before) file.mode = fs::status(change.path).permissions();
  return file;
}

}  // namespace

void require_no_interrupted_port(const fs::path& root) {
  Journal journal(root);
  if (!journal.entries().empty() && !journal.entries().back().complete) {
    throw support::Error("an earlier `tpuport port` was stopped while it wrote this project",
                         "Run `tpuport port --undo` to restore every file, then port again.");
  }
}

void write_changes(const fs::path& root, std::span<const Change> changes) {
  Journal journal(root);
  journal.limit_readers();
  if (changes.empty()) return;
  const support::InterruptGuard finish_writing;
  JournalEntry entry;
  entry.files.resize(changes.size());
  support::parallel_for(changes.size(),
                        [&](std::size_t i) { entry.files[i] = record(root, changes[i]); });
  journal.entries().push_back(std::move(entry));
  journal.save();
  try {
    const auto keep = [&](std::size_t i) {
      if (changes[i].before) journal.store(*changes[i].before, changes[i].path);
    };
    support::parallel_for(changes.size(), keep, kWriters);
    carry_out(changes);
  } catch (...) {
    take_back_latest(root, journal);
    throw;
  }
  journal.entries().back().complete = true;
  journal.save();
}

void join_latest_two(const fs::path& root) {
  Journal journal(root);
  const JournalEntry later = std::move(journal.entries().back());
  journal.entries().pop_back();
  std::vector<JournalFile>& files = journal.entries().back().files;
  std::map<std::string, std::size_t> places;
  for (std::size_t i = 0; i < files.size(); ++i) places.emplace(files[i].path, i);
  for (const JournalFile& file : later.files) {
    if (const auto [place, is_new] = places.emplace(file.path, files.size()); is_new) {
      files.push_back(file);
    } else {
      files[place->second].after = file.after;
    }
  }
  journal.save();
}

std::vector<fs::path> undo(const fs::path& root) {
  const support::InterruptGuard finish_writing;
  Journal journal(root);
  journal.limit_readers();
  if (journal.entries().empty()) {
    throw support::Error(
        fmt::format("there is no port to undo in {}", root.string()),
        "Run this in the project that was ported; its .tpuport folder holds the originals.");
  }
  return take_back_latest(root, journal);
}

}  // namespace tpuport::port
