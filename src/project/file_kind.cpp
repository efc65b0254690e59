#include "project/file_kind.hpp"

#include <array>
#include <string>
#include <unordered_map>
#include <utility>

#include "support/text.hpp"

namespace tpuport::project {
namespace {

using enum FileKind;
using support::is_one_of;

/// Extensions start with a dot; the rest are whole names.
constexpr std::array<std::pair<FileKind, std::string_view>, 14> kSpellings = {{
    {python, ".py .pyw"},
    {notebook, ".ipynb"},
    {pyproject, "pyproject.toml"},
    {setup_cfg, "setup.cfg"},
    {pipfile, "pipfile"},
    {dockerfile, "dockerfile containerfile .dockerfile"},
    {shell, ".sh .bash .zsh .slurm .sbatch .sub .pbs .job"},
    {yaml, ".yaml .yml"},
    {r, ".r .rmd .qmd"},
    {julia, ".jl"},
    {native, ".c .cc .cpp .cxx .h .hh .hpp .cu .cuh .hip .cl .f .f90 .f95 .cuf"},
    {input_deck, ".mdp .lmp .lammps .in .inp .mdin .namd .conf .cfg .pwi controldict mdin"},
    {data, ".csv .tsv .json .jsonl .ndjson"},
    {text, ".txt .md .rst .toml .ini .properties .xml .tf .tfvars .js .ts"},
}};

FileKind look_up(std::string_view spelling) {
  static const auto kinds = [] {
    std::unordered_map<std::string_view, FileKind> map;
    for (const auto& [kind, spellings] : kSpellings) {
      for (const std::string_view one : support::split_words(spellings)) map.emplace(one, kind);
    }
    return map;
  }();
  const auto found = kinds.find(spelling);
  return found == kinds.end() ? other : found->second;
}

}  // namespace

FileKind kind_by_name(const std::filesystem::path& path) {
  const std::string name = support::to_lower(path.filename().native());
  const std::string extension = support::to_lower(path.extension().native());
  if (is_one_of(extension, {".txt", ".in", ".pip"}) &&
      (name.contains("requirement") || name.starts_with("reqs") ||
       support::to_lower(path.parent_path().filename().native()) == "requirements")) {
    return requirements;
  }
  if (name == "manifest.in") return text;
  if (const FileKind kind = look_up(name); kind != other && !name.starts_with('.')) return kind;
  if (const FileKind kind = look_up(extension); kind != other) return kind;
  if (name.starts_with("dockerfile") || name.ends_with(".dockerfile.tpu") ||
      name == "containerfile.tpu")
    return dockerfile;
  // LAMMPS's convention, as in "in.melt".
  return name.starts_with("in.") ? input_deck : other;
}

FileKind kind_by_first_line(std::string_view start) {
  const std::string_view line = start.substr(0, start.find('\n'));
  if (!line.starts_with("#!")) return other;
  for (const std::string_view word : support::split_words(line)) {
    const std::string_view program = word.substr(word.rfind('/') + 1);
    if (program.starts_with("python")) return python;
    if (is_one_of(program, {"sh", "bash", "zsh"})) return shell;
  }
  return other;
}

}  // namespace tpuport::project
