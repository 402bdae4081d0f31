"""Parses the command line."""

import argparse
import sys
from dataclasses import fields
from pathlib import Path

from pgkeras import __version__
from pgkeras.cli.doctor import doctor
from pgkeras.cli.install import closed_folder, install
from pgkeras.cli.postgres import Postgres
from pgkeras.cli.server import PrivateServer
from pgkeras.errors import PgKerasError, needs_extra


def main() -> int:
    arguments = _parser().parse_args()
    try:
        return int(arguments.run(arguments))
    except PgKerasError as error:
        print(
            *filter(None, (f"pgkeras: {error}", error.detail, error.hint)),
            sep="\n",
            file=sys.stderr,
        )
        return 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="pgkeras", description="Deep learning in PostgreSQL.")
    parser.add_argument("--version", action="version", version=f"pgkeras {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    target = argparse.ArgumentParser(add_help=False)
    target.add_argument("--pg-config", help="the server's pg_config (default: the one on PATH)")
    target.add_argument(
        "--shim-folder",
        type=Path,
        help="a folder on the server's PYTHONPATH (default: its Python's site-packages)",
    )

    command = commands.add_parser("install", parents=[target], help="add pgkeras to a server")
    command.set_defaults(run=_install)
    command = commands.add_parser("doctor", parents=[target], help="check an installation")
    command.add_argument("--dsn", default="", help="a connection string (default: PG* variables)")
    command.add_argument("--private", action="store_true", help="check the private server")
    command.set_defaults(run=_doctor)
    command = commands.add_parser("server", help="start or stop a private server")
    command.add_argument("action", choices=["start", "stop"], help="start prints how to connect")
    command.set_defaults(run=_server)
    database = argparse.ArgumentParser(add_help=False)
    database.add_argument("--dsn", default="", help="a connection string (default: PG* variables)")
    database.add_argument("--private", action="store_true", help="use the private server")
    command = commands.add_parser("report", parents=[database], help="write a model's HTML page")
    command.add_argument("model", help="such as churn, or churn@2")
    command.add_argument("--source", help="a table or SELECT to judge it on")
    command.add_argument("--output", type=Path, default="report.html", help="default: %(default)s")
    command.set_defaults(run=_report)
    command = commands.add_parser(
        "load", parents=[database], help="copy a CSV or Parquet file into a typed table"
    )
    command.add_argument("file", type=Path)
    command.add_argument("--table", help="its name (default: the file's)")
    command.add_argument("--if-exists", choices=["error", "replace", "append"], default="error")
    csv = command.add_argument_group("for CSV, where the file does not show it")
    csv.add_argument("--charset", help="such as windows-1252 (default: UTF-8)")
    csv.add_argument("--delimiter", help="one character, or tab")
    csv.add_argument("--decimal", choices=[".", ","])
    csv.add_argument("--dates", choices=["DMY", "MDY"], type=str.upper)
    csv.add_argument("--header", action=argparse.BooleanOptionalAction)
    csv.add_argument("--skip-lines", type=int, help="above the header")
    csv.add_argument("--null", action="append", help="a text that stands for NULL")
    command.set_defaults(run=_load)

    command = commands.add_parser("demo", help="train a model on the private server")
    command.set_defaults(run=_demo)
    return parser


def _install(arguments: argparse.Namespace) -> int:
    postgres = Postgres(arguments.pg_config or "pg_config")
    print(f"Installing for {postgres.version}")
    for path in install(postgres, arguments.shim_folder):
        print(f"  {path}")
    if folder := closed_folder():
        print(f"Warning: the server must read pgkeras, but {folder} is closed to other accounts.")
    print("Now, as a superuser in each database:")
    print("  CREATE SCHEMA madlib;\n  CREATE EXTENSION pgkeras_madlib SCHEMA madlib CASCADE;")
    return 0


def _doctor(arguments: argparse.Namespace) -> int:
    if not arguments.private:
        postgres = Postgres(arguments.pg_config or "pg_config")
        return 0 if doctor(postgres, arguments.dsn, arguments.shim_folder) else 1
    server = PrivateServer()
    if not server.is_running():
        raise PgKerasError("the private server is not running", "Run `pgkeras server start`.")
    return 0 if doctor(server.postgres, server.dsn(), server.shim_folder) else 1


def _server(arguments: argparse.Namespace) -> int:
    server = PrivateServer()
    if arguments.action == "start":
        server.start()
        print(server.dsn())
    else:
        server.stop()
    return 0


def _load(arguments: argparse.Namespace) -> int:
    from pgkeras.cli.load.command import Destination, load  # other commands need no Arrow
    from pgkeras.cli.load.csv_file import CsvOptions

    dsn = _dsn(arguments)
    options = CsvOptions(*(getattr(arguments, field.name) for field in fields(CsvOptions)))
    load(arguments.file, Destination(dsn, arguments.table, arguments.if_exists), options)
    return 0


def _report(arguments: argparse.Namespace) -> int:
    with needs_extra("report", "a report"):
        from pgkeras.cli.report.facts import read_facts
        from pgkeras.cli.report.page import render

    page = render(read_facts(_dsn(arguments), arguments.model, arguments.source or None))
    try:
        arguments.output.write_text(page, "utf-8")
    except OSError as error:
        raise PgKerasError(f"cannot write the report: {error}", "Give another --output.") from None
    print(arguments.output)
    return 0


def _dsn(arguments: argparse.Namespace) -> str:
    if not arguments.private:
        return str(arguments.dsn)
    (server := PrivateServer()).start()
    return server.dsn()


def _demo(_: argparse.Namespace) -> int:
    from pgkeras.cli.demo import demo  # scikit-learn takes a second to import

    server = PrivateServer()
    server.start()
    demo(server.dsn())
    return 0
