from setuptools import find_packages, setup

# The rest is in pyproject.toml, which cannot both find packages and add one from another folder.
setup(
    packages=[*find_packages(include=["gtr_plus*"]), "gtr_plus.configs"],
    package_dir={"gtr_plus": "gtr_plus", "gtr_plus.configs": "configs"},
)
