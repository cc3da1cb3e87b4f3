from typing import Any

from django.core.management import CommandError, CommandParser

from accounts.command import existing_project
from accounts.services import DEFAULT_PROJECT
from runs.audit.exports import require_run
from runs.core.problems import Problem
from runs.core.text import counted
from runs.management import base
from runs.models import PROJECT_LOG, DerivedFold, Run, StateIndex
from runs.store import costs, derived_fold, state_index
from runs.store.refold import rebuild


class Command(base.Command):
    help = "Remake the run lists, timelines, approvals and search index from the records."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("run", nargs="?", help="a run id (default: every run)")
        parser.add_argument("--project", help=f"default: all projects, or with a run id, {DEFAULT_PROJECT}")

    def run(self, run: str | None, project: str | None, **options: Any) -> None:
        runs = Run.objects.select_related("project").order_by("pk")
        if run or project:
            stored = existing_project(project or DEFAULT_PROJECT)
            require_run(stored, run or "")
            runs = runs.filter(project=stored, slug=run) if run else runs.filter(project=stored)
        done, after, errors = 0, 0, []
        while page := list(runs.filter(pk__gt=after)[:200]):
            for found in page:
                try:
                    rebuild(found)
                    derived_fold.retire(DerivedFold.objects.filter(run=found))
                    state_index.discard(StateIndex.objects.filter(run=found))
                    costs.forget(Run.objects.filter(pk=found.pk))
                    done += found.slug != PROJECT_LOG
                except Problem as problem:
                    which = f"Run {found.slug}: " if problem.code == "unavailable" else ""
                    errors.append(f"{found.project}: {which}{problem}")
            after = page[-1].pk
        self.say(f"Rebuilt {counted(done, 'run')}.")
        if errors:
            raise CommandError("\n".join(["These were left as they are:", *errors]))
