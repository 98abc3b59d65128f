"""The other tests run in the checkout, so they do not detect a file that the wheel omits."""

from pathlib import Path

import tomli

PROJECT = Path(__file__).parents[1]
SETUP = tomli.loads((PROJECT / "pyproject.toml").read_text())["tool"]["setuptools"]


def list_packaged_files():
    for package in SETUP["packages"]:
        top, *subpackages = package.split(".")
        directory = PROJECT.joinpath(SETUP["package-dir"][top], *subpackages)
        for pattern in ("*.py", *SETUP["package-data"].get(package, ())):
            yield from directory.glob(pattern)


def test_wheel_has_all_modules_templates_and_models_but_no_training_weights():
    files = (
        file for top in SETUP["package-dir"].values() for file in (PROJECT / top).rglob("[!.]*")
    )
    expected = {
        file for file in files if file.is_file() and file.suffix not in (".pyc", ".safetensors")
    }
    assert set(list_packaged_files()) == expected
