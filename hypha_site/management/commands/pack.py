"""The verbs of `hypha pack` that need the harness."""

from argparse import ArgumentParser
from pathlib import Path

from django.core.management.base import CommandError

from access.commands import system
from domainpacks.compiler import compile_source
from domainpacks.management.commands import pack
from domainpacks.management.commands.pack import Options
from runs.evidence import casefiles, reports, testing, whatif


class Command(pack.Command):
    def add_test(self, parser: ArgumentParser) -> None:
        self.add_path(parser)
        parser.add_argument("--live", action="store_true", help="ask the configured model and the judges")
        parser.add_argument("--junit", type=Path, metavar="FILE", help="also write the results as JUnit XML")
        parser.add_argument("-k", dest="only", default="", metavar="TEXT", help="only cases with this in their name")

    def do_test(self, options: Options) -> None:
        """run the cases in a pack's folder; needs no server"""
        compiled = whatif.compiled(compile_source(self.source(options["path"], options)))
        cases = casefiles.in_folder(Path(options["path"]))
        if not (chosen := [case for case in cases if options["only"].casefold() in case.name.casefold()]):
            raise CommandError("No case has that in its name." if cases else "The pack has no file in cases/.")
        results = []
        for case in chosen:
            results.append(testing.run_case(compiled, case, live=options["live"]))
            self.stdout.write(reports.of_case(results[-1]))
        if file := options["junit"]:
            _write(file, reports.junit(compiled.spec.id, results))
        if failed := sum(not result.passed for result in results):
            raise CommandError(f"{failed} of {len(results)} cases failed.")
        self.stdout.write(f"{len(results)} of {len(results)} cases passed.")

    def add_what_if(self, parser: ArgumentParser) -> None:
        self.add_path(parser)
        parser.add_argument("--last", type=int, default=whatif.DEFAULT_RUNS, metavar="N", help="how many runs")
        parser.add_argument("--json", action="store_true", help="print what the REST API answers")

    def do_what_if(self, options: Options) -> None:
        """list the calls of recent runs that a pack would newly allow, deny or hold"""
        found = whatif.what_if(system(options), self._named(options["path"], options), options["last"])
        self.stdout.write(found.model_dump_json(indent=2) if options["json"] else "\n".join(reports.of_what_if(found)))


def _write(file: Path, content: bytes) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    except OSError as error:
        raise CommandError(f"{error.filename}: {error.strerror}.") from None
