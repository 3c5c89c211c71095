"""Noting in a file which rules match, here and in the process that runs a user's rules."""

from eqsat.egraph.database import Database

_command = Database.command


def matched(outputs):
    reports = [each.report for each in outputs if hasattr(each, "report")]
    return {name for each in reports for name, n in each.num_matches_per_rule.items() if n}


def recording(log):
    """A stand-in for `Database.command`."""
    known = set()

    def command(*arguments, **options):
        outputs = _command(*arguments, **options)
        if new := {name for name in matched(outputs) - known if "\n" not in name}:
            known.update(new)
            with open(log, "a", encoding="utf-8", errors="replace") as file:
                file.write("".join(f"{name}\n" for name in new))
        return outputs

    return command


def saturate_recording(log, *arguments):
    """Runs in the worker, whose matches would otherwise go with it if it fails or is stopped."""
    from eqsat.egraph.worker import _saturate

    if Database.command is _command:
        Database.command = recording(log)
    return _saturate(*arguments)
