"""Ships the top-level SQL folders inside the package, where `pgkeras install` finds them."""

from setuptools import find_packages, setup

setup(
    package_dir={"": "plpython", "pgkeras.sql": "sql", "pgkeras.migrations": "migrations"},
    packages=[*find_packages("plpython"), "pgkeras.sql", "pgkeras.migrations"],
    include_package_data=False,
    package_data={
        "pgkeras": ["py.typed"],
        "pgkeras.cli": ["*.sh", "*.in"],
        "pgkeras.cli.report": ["*.html"],
        "pgkeras.sql": ["*.control", "*/*.sql"],
        "pgkeras.migrations": ["*.md", "*.sql"],
    },
)
