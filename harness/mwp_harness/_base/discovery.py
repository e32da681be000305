"""Finding the modules that packages offer through an entry point, without importing them."""

from importlib.util import find_spec
from pathlib import Path


def list_modules(name: str) -> dict[str, Path]:
    """Return the paths of the public modules of the package `name`, or of that one module."""
    spec = find_spec(name)
    if spec and spec.submodule_search_locations:
        directories = map(Path, spec.submodule_search_locations)
        return {
            f"{name}.{p.stem}": p for directory in directories for p in directory.glob("[!_.]*.py")
        }
    return {name: Path(spec.origin)} if spec and spec.origin else {}


def list_entry_point_modules(group: str) -> dict[str, Path]:
    """Return the paths of the modules that the entry points in `group` offer, by name."""
    from importlib.metadata import entry_points

    offered = (list_modules(point.module) for point in entry_points(group=group))
    return {name: path for modules in offered for name, path in modules.items()}
