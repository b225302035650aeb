"""Ships the recipe's scripts inside the package; pyproject.toml has the metadata."""

import shutil
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

RECIPE_FILES = ("run.sh", "path.sh", "cmd.sh")
RECIPE_DIRECTORIES = ("conf", "local", "steps", "utils")


class BuildWithRecipe(build_py):  # type: ignore[misc]
    """The scripts sit at the top of a checkout, where setuptools looks for no package data."""

    def run(self) -> None:
        super().run()
        recipe = Path(self.build_lib, "pyspk", "recipe")
        shutil.rmtree(recipe, ignore_errors=True)
        for name in RECIPE_DIRECTORIES:
            shutil.copytree(name, recipe / name, ignore=shutil.ignore_patterns("__pycache__"))
        for name in RECIPE_FILES:
            shutil.copy(name, recipe)


setup(cmdclass={"build_py": BuildWithRecipe})
