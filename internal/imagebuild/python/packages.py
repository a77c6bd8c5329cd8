"""Finds the files of the installed packages that a function lists or imports, and of theirs.

What pip installed says in its metadata which files it has and what it needs. Debian takes both out
of the metadata, so dpkg is asked about its packages.
"""

from __future__ import annotations

import ast
import functools
import importlib
import importlib.metadata
import importlib.util
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from importlib.metadata import Distribution
from pathlib import Path
from typing import Any

DEBIAN_PACKAGES = "/usr/lib/python3/dist-packages"
NOT_NEEDED = re.compile(r"/__pycache__/|^/usr/(bin|include|share/(doc|doc-base|man|lintian))/")
REQUIREMENT = re.compile(r"([A-Za-z0-9][\w.-]*) *(?:\[([^]]*)\])? *([(<>=!~@][^;]*)?(?:;(.*))?")


@functools.cache
def packaging(module: str) -> Any:
    """Without this library, versions and markers go unchecked."""
    for home in ("packaging", "pip._vendor.packaging", "pkg_resources._vendor.packaging"):
        try:
            return importlib.import_module(f"{home}.{module}")
        except ImportError:
            pass
    return None


def dpkg_query(*args: str) -> list[str]:
    result = subprocess.run(["dpkg-query", *args], capture_output=True, text=True)
    return result.stdout.splitlines()


@functools.cache
def debian_packages() -> dict[str, tuple[str, list[str]]]:
    """Maps each name that an installed package has or provides to it and its dependencies."""
    table = {}
    fields = "${db:Status-Status}\t${Package}\t${Provides}\t${Depends}\n"
    for line in dpkg_query("--show", "--showformat", fields, "python3-*"):
        status, package, provides, depends = line.split("\t")
        if status == "installed":
            for name in re.findall(r"python3-[\w.+-]+", f"{package} {provides}"):
                table[name] = package, re.findall(r"python3-[\w.+-]+", depends)
    return table


def top_level(distribution: Distribution) -> list[str]:
    listed = (distribution.read_text("top_level.txt") or "").split()
    return listed or [file.parts[0].split(".")[0] for file in distribution.files or []]


class Packages:
    def __init__(self) -> None:
        self.missing: list[str] = []
        self.copy: dict[str, str] = {}
        self.debian: set[str] = set()
        self._seen: set[tuple[str, str]] = set()

    def require(self, text: str, where: str, extra: str = "") -> None:
        match = REQUIREMENT.fullmatch(text)
        if not match:
            sys.exit(f"{where}: {text[:80]!r} is not a requirement such as requests>=2.28: "
                     "give each package's name on a line of its own")
        name, extras, versions, marker = (group or "" for group in match.groups())
        try:
            applies = self._applies(marker, extra)
            distribution = importlib.metadata.distribution(name) if applies is not False else None
            if distribution and not self._satisfies(distribution, versions):
                self.missing.append(f"{where} needs {text}, but {distribution.version} is here")
        except importlib.metadata.PackageNotFoundError:
            if applies:
                self.missing.append(f"{where} needs {name}, which {sys.executable} does not have")
            return
        except (ValueError, RecursionError) as error:
            sys.exit(f"{where}: {str(error)[:200]}")
        if distribution:
            for wanted in ["", *extras.replace(",", " ").split()]:
                self.add(distribution, wanted)

    @staticmethod
    def _applies(marker: str, extra: str) -> bool | None:
        """Gives None if that cannot be told."""
        if marker and packaging("markers"):
            return bool(packaging("markers").Marker(marker.strip()).evaluate({"extra": extra}))
        if "extra" in marker and not (extra and extra in marker):
            return False
        return None if marker else True

    @staticmethod
    def _satisfies(distribution: Distribution, versions: str) -> bool:
        if not versions or versions.startswith("@") or not packaging("specifiers"):
            return True
        allowed = packaging("specifiers").SpecifierSet(versions.strip("() "))
        return bool(allowed.contains(distribution.version, prereleases=True))

    def add(self, distribution: Distribution, extra: str = "") -> None:
        name, root = distribution.metadata["Name"], str(distribution.locate_file(""))
        if (name, extra) in self._seen:
            return
        self._seen.add((name, extra))
        metadata = str(getattr(distribution, "_path"))
        owner = dpkg_query("--search", metadata) if root == DEBIAN_PACKAGES else []
        if owner:
            self._add_debian(re.split("[:,]", owner[0])[0])
        elif re.search(r'"editable": *true', distribution.read_text("direct_url.json") or ""):
            sys.exit(f"{name} is editable, and cannot be copied: install it without -e")
        else:
            self._add_files(distribution, Path(root), Path(metadata))
        if extra or not owner:
            for text in distribution.requires or []:
                self.require(text, name, extra)

    def _add_debian(self, name: str) -> None:
        package, dependencies = debian_packages().get(name, ("", []))
        if package and package not in self.debian:
            self.debian.add(package)
            for dependency in dependencies:
                self._add_debian(dependency)

    def _add_files(self, distribution: Distribution, root: Path, metadata: Path) -> None:
        if distribution.read_text("RECORD"):
            files = [root / file for file in distribution.files or [] if ".." not in file.parts]
        else:
            tops = [path for name in top_level(distribution)
                    for path in (root / name, *root.glob(f"{name}.*"))]
            files = [file for top in (metadata, *tops) for file in (top, *top.rglob("*"))]
        for file in files:
            if file.is_file() and "__pycache__" not in file.parts:
                self.copy[str(file.relative_to(root))] = str(file)

    def debian_files(self) -> list[str]:
        listed = dpkg_query("--listfiles", *self.debian) if self.debian else []
        return [name for name in listed if os.path.isfile(name) and not NOT_NEEDED.search(name)]


def imports(nodes: Iterator[ast.AST]) -> Iterator[tuple[str, int, list[str]]]:
    """Gives each module's name, its line, and the names taken from it."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from ((alias.name, node.lineno, list[str]()) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield "." * node.level + (node.module or ""), node.lineno, [a.name for a in node.names]


def add_imported(packages: Packages, folder: Path, shown: str) -> None:
    """Follows handler.py's imports through the function's own modules to installed ones."""
    providers: dict[str, list[Distribution]] = {}
    for distribution in importlib.metadata.distributions():
        for name in set(top_level(distribution)):
            providers.setdefault(name, []).append(distribution)

    modules = [folder / "handler.py"]
    for module in modules:
        where = os.path.join(shown, os.path.relpath(module, folder))
        try:
            tree = ast.parse(module.read_bytes())
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            sys.exit(f"{where}:{getattr(error, 'lineno', 0) or 1}: {getattr(error, 'msg', error)}")
        is_handler = module == modules[0]
        if is_handler and not re.search(r"'(handle|\*)'", ast.dump(tree)):
            sys.exit(f"{where} must define handle(event, context)")
        # An import anywhere else may be optional, or never reached.
        certain = {name for name, _, _ in imports(iter(tree.body))} if is_handler else set()
        for name, line, taken in imports(ast.walk(tree)):
            top = name.split(".")[0]
            if top in ("", "function") or own_modules(module, folder, name, taken):
                modules += [m for m in own_modules(module, folder, name, taken) if m not in modules]
            elif top in providers:
                for distribution in providers[top]:
                    # By name, since it may be hidden by another version.
                    packages.add(importlib.metadata.distribution(distribution.metadata["Name"]))
            elif name in certain and not packages.missing and not (folder / top).is_dir() \
                    and not any(folder.glob(f"{top}.*")) and not importlib.util.find_spec(top):
                packages.missing.append(
                    f"{where}:{line} imports {top}, which {sys.executable} does not have")


def own_modules(importer: Path, folder: Path, name: str, taken: list[str]) -> list[Path]:
    level = len(name) - len(name.lstrip("."))
    if level > len(importer.parents):
        return []
    base = importer.parents[level - 1] if level else folder
    parts = [part for part in name.split(".") if part]
    if not level and parts[0] == "function":
        del parts[0]
    paths = [base.joinpath(*parts[:n + 1]) for n in range(len(parts))]
    paths += [base.joinpath(*parts, item) for item in taken]
    return [file for path in paths for file in (Path(f"{path}.py"), path / "__init__.py")
            if file.is_file()]


def main() -> None:
    sys.path.remove("")
    question = json.load(sys.stdin)
    packages = Packages()
    for requirement in question["requirements"] or []:
        packages.require(requirement["text"], requirement["where"])
    add_imported(packages, Path(question["folder"]), question["shown"])
    json.dump({"missing": packages.missing, "copy": packages.copy,
               "mirror": packages.debian_files()}, sys.stdout)


main()
