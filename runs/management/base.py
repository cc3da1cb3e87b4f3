from accounts import command
from runs.core.problems import Problem


class Command(command.Command):
    refusals = (Problem,)
