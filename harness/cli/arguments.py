"""The command line's verbs, each with its arguments. flags.py has those that several share."""

from argparse import ArgumentParser, BooleanOptionalAction
from collections.abc import Callable

from harness.cli import flags, values
from harness.common.version import __version__
from harness.compat.targets import B200
from harness.model.tool_call import SANITIZERS

_AddVerb = Callable[[str, str, str], ArgumentParser]
DEFAULT_PORT = 8000
_ENTRY = "a file, a bare name, a folder or a glob"
_NEEDS_NO_HOST = "changes nothing: what was judged there is kept here"
_VERBS_FROM_AFAR = (
    *("tasks", "new", "run", "watch", "check", "show", "history", "compare", "profile", "sanitize"),
    *("sweep", "leaderboard", "mcp"),
)
_VERSION = "a file, a bare name, a stored version such as mine@2, or a run's id"


def make_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="kernelrank", description="Judge, time and rank GPU kernels.")
    parser.add_argument("--version", action="version", version=f"kernelrank {__version__}")
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="VERB")

    def verb(name: str, summary: str, example: str) -> ArgumentParser:
        epilog = f"example: kernelrank {example}"
        sub = verbs.add_parser(name, help=summary, description=summary, epilog=epilog, allow_abbrev=False)
        where = "where leaderboard.csv and results/ live (default: the competition's folder, else this one)"
        sub.add_argument("--out", type=values.path, metavar="DIR", help=where)
        sub.add_argument(
            "--competition",
            type=values.path,
            metavar="PATH",
            help="a GPU MODE competition file, or a KernelBench level",
        )
        sub.add_argument("--ignore-deadline", action="store_true", help="rank late runs too, for practice")
        sub.add_argument("--json", action="store_true", help="print one JSON object a line and nothing else")
        return sub

    _add_entry_verbs(verb)
    _add_suite(verb)
    _add_analysis_verbs(verb)
    _add_sweep(verb)
    _add_board_verbs(verb)
    _add_server_verbs(verb)
    mcp = verb("mcp", "offer tools to a coding agent, on standard input and output", "mcp --ssh gpu-box")
    mcp.add_argument("--task", help="a name, or a problem's path (default: the agent chooses)")
    flags.add_judging(mcp)
    _add_upkeep_verbs(verb)
    for name in _VERBS_FROM_AFAR:
        flags.add_server(
            verbs.choices[name], "use this server's tasks, GPU and boards; a sign-in link will do"
        )
    return parser


def _add_entry_verbs(verb: _AddVerb) -> None:
    tasks = verb("tasks", "list the tasks, or show one with its tensors", "tasks nvfp4_gemm")
    tasks.add_argument("task", nargs="?", metavar="TASK", help="its name, or a problem's path")
    flags.add_shape(tasks, "show the tensors at this shape (default: the first test's)")
    flags.add_device(tasks)

    new = verb("new", "write a working entry to start from", "new mine --task nvfp4_gemm --language triton")
    new.add_argument(
        "name", metavar="NAME", help="[task/][author/]name, under submissions/, or a path that ends in .py"
    )
    new.add_argument("--task", help="default: the default task")
    new.add_argument("--author", help="write it under submissions/<task>/<author>/")
    new.add_argument(
        "--language", type=str.lower, default="pytorch", help="pytorch (default), triton, cuda or tcgen05"
    )

    run = verb("run", "judge entries, record them and show their ranks", "run entry.py --task nvfp4_gemm")
    watch = verb("watch", "judge entries whenever they are saved", "watch mine --shape m=256,k=512")
    for sub, default in ((run, "what is new or changed under"), (watch, "everything under")):
        sub.add_argument(
            "entries", nargs="*", metavar="ENTRY", help=f"{_ENTRY} (default: {default} submissions/)"
        )
        flags.add_identity(sub)
        flags.add_mode(sub)
        sub.add_argument("--seed", type=int, help="replay the run that had this seed; never ranked")
        flags.add_shape(sub, "try this one shape; never ranked")
        flags.add_grading(sub)
        flags.add_batch(sub)

    run.add_argument(
        "--traces", type=values.path, metavar="FILE", help="add SOL-ExecBench's traces to this file"
    )

    check = verb("check", "compile entries' CUDA, with no GPU", "check entry.py --arch sm_100a --ptx ptx")
    check.add_argument("entries", nargs="+", metavar="ENTRY", help=_ENTRY)
    flags.add_identity(check)
    check.add_argument(
        "--arch", type=values.target, default=B200, help=f"the GPU to build for (default: {B200})"
    )
    check.add_argument("--ptx", type=values.path, metavar="DIR", help="save the PTX in this folder")
    flags.add_building(check)
    flags.add_ssh(check, "compile there")
    flags.add_ssh(new, _NEEDS_NO_HOST)


def _add_suite(verb: _AddVerb) -> None:
    suite = verb("suite", "grade a model's entries for KernelBench", "suite KernelBench/level1 runs/my_model")
    suite.add_argument(
        "problems", type=values.path, metavar="PROBLEMS", help="a level, or a folder of levels"
    )
    suite.add_argument(
        "entries",
        type=values.path,
        metavar="ENTRIES",
        help="a folder of level_L_problem_N_sample_S_kernel.py",
    )
    suite.add_argument("--precision", choices=("fp32", "fp16", "bf16"), help="default: fp32")
    flags.add_grading(suite)
    suite.add_argument("--page", type=values.path, metavar="FILE", help="write a page with the fast_p curve")
    suite.add_argument(
        "--eval-results", type=values.path, metavar="FILE", help="write KernelBench's eval_results.json"
    )
    flags.add_batch(suite)


def _add_analysis_verbs(verb: _AddVerb) -> None:
    show = verb("show", "show a run: its times or errors, log, environment and source", "show mine@2")
    show.add_argument(
        "run",
        nargs="?",
        metavar="RUN",
        help="a run's id, an entry or a version of one (default: the last run)",
    )
    flags.add_selection(show)
    part = show.add_mutually_exclusive_group()
    part.add_argument("--source", action="store_true", help="print the whole source, and nothing else")
    part.add_argument("--log", action="store_true", help="print the whole log, and nothing else")

    history = verb("history", "list an entry's versions", "history mine")
    history.add_argument("entry", metavar="ENTRY", help="its name, author/name, or its file")
    flags.add_selection(history)
    for sub in (show, history):
        flags.add_ssh(sub, _NEEDS_NO_HOST)

    compare = verb("compare", "time two entries interleaved: is B faster than A?", "compare mine@1 mine")
    compare.add_argument("a", metavar="A", help=_VERSION)
    compare.add_argument("b", metavar="B", help="likewise")
    flags.add_identity(compare)
    flags.add_shape(compare, "compare at this one shape")
    compare.add_argument(
        "--rounds",
        type=values.count,
        metavar="N",
        help="runs of each (default: 3, or up to 8 if they scatter)",
    )
    compare.add_argument("--fail-if-slower", action="store_true", help="exit 1 if B is slower at any shape")
    flags.add_judging(compare)

    profile = verb("profile", "list a call's kernels, and write a trace for Perfetto", "profile mine --ncu")
    profile.add_argument("--ncu", action="store_true", help="run Nsight Compute instead, and keep its report")
    sanitize = verb("sanitize", "run an entry under compute-sanitizer", "sanitize mine --tool racecheck")
    sanitize.add_argument(
        "--tool",
        choices=SANITIZERS,
        default="memcheck",
        help="default: memcheck",
    )
    for sub in (profile, sanitize):
        sub.add_argument("entry", metavar="ENTRY", help=_VERSION)
        flags.add_identity(sub)
        flags.add_shape(sub, "only this shape")
        flags.add_judging(sub)


def _add_sweep(verb: _AddVerb) -> None:
    sweep = verb(
        "sweep", "find the best values for an entry's constants", "sweep mine --set ROWS=1,2,4 WARPS=4,8"
    )
    sweep.add_argument("entry", metavar="ENTRY", help=_VERSION)
    sweep.add_argument(
        "--set",
        required=True,
        nargs="+",
        action="extend",
        type=values.constant,
        metavar="NAME=1,2,4",
        help="a top-level constant, and the values to try",
    )
    sweep.add_argument(
        "--budget", type=values.seconds, metavar="SECONDS", help="judge a random sample, for about this long"
    )
    sweep.add_argument(
        "--write", type=values.path, metavar="FILE", help="write the best variant to this new file"
    )
    sweep.add_argument(
        "--page", type=values.path, metavar="FILE", help="write a page with a plot for each constant"
    )
    flags.add_identity(sweep)
    flags.add_shape(sweep, "only this shape")
    flags.add_batch(sweep)


def _add_board_verbs(verb: _AddVerb) -> None:
    board = verb("leaderboard", "show the boards", "leaderboard --task nvfp4_gemv")
    board.add_argument("--author", help="also show this author's rows (default: the entry judged last)")
    flags.add_ssh(board, _NEEDS_NO_HOST)
    length = board.add_mutually_exclusive_group()
    length.add_argument("--top", type=values.count, metavar="N", help="rows to show (default: 20)")
    length.add_argument("--all", action="store_true", help="show every row, as --json always does")
    report = verb("report", "write the boards as one HTML page", "report site/index.html")
    report.add_argument(
        "file",
        nargs="?",
        type=values.path,
        metavar="FILE",
        help="default: report.html, beside leaderboard.csv",
    )
    report.add_argument("--title", default="Leaderboard", help="the page's heading (default: Leaderboard)")
    for sub in (board, report):
        sub.add_argument("--task", help="only this task's boards (default: all)")

    withdraw = verb(
        "withdraw", "take an entry or a version off the board; deletes nothing", "withdraw mine@3"
    )
    withdraw.add_argument(
        "entry", metavar="ENTRY", help="an entry, for all its versions so far, or one version"
    )
    flags.add_selection(withdraw)
    withdraw.add_argument("--undo", action="store_true", help="put it back")

    merge = verb("merge", "add the results of other machines, without duplicates", "merge ../from-node-2")
    merge.add_argument(
        "folders", nargs="+", type=values.path, metavar="DIR", help="holds results/, or is one"
    )

    backup = verb("backup", "copy the results, safely even while a server runs", "backup ../backup")
    backup.add_argument("folder", type=values.path, metavar="DIR", help="gets a results/ that --out can use")

    rerank = verb(
        "rerank", "judge again what lacks a verdict, and time the leaders in turns", "rerank --top 3"
    )
    rerank.add_argument("--task", help="only this task's board (default: all)")
    rerank.add_argument(
        "--top", type=values.count, default=5, metavar="N", help="ranks to time again (default: 5)"
    )
    rerank.add_argument(
        "--rounds", type=values.count, default=3, metavar="N", help="runs of each (default: 3)"
    )
    flags.add_batch(rerank)


def _add_server_verbs(verb: _AddVerb) -> None:
    serve = verb("serve", "run a competition that people submit to", "serve --device cuda:all")
    serve.add_argument(
        "--host", default="127.0.0.1", help="default: 127.0.0.1, which only this machine reaches"
    )
    serve.add_argument("--port", type=values.port, default=DEFAULT_PORT, help=f"default: {DEFAULT_PORT}")
    serve.add_argument("--task", help="serve only this task: a name, or a problem's path (default: all)")
    serve.add_argument(
        "--partial-sandbox",
        action="store_true",
        help="start even if this machine lacks a layer of the sandbox",
    )
    serve.add_argument(
        "--accept-problems",
        action="store_true",
        help="judge KernelBench problems that organisers send with a call",
    )
    flags.add_batch(serve)

    invite = verb("invite", "give people tokens and sign-in links for `serve`", "invite class.csv")
    invite.add_argument("names", nargs="+", metavar="NAME", help="a person's name, or a class list as CSV")
    team = invite.add_mutually_exclusive_group()
    team.add_argument("--team", help="they submit together, under this name")
    team.add_argument("--no-team", action="store_true", help="take them out of their teams")
    invite.add_argument("--organiser", action=BooleanOptionalAction, help="they may run the competition")
    invite.add_argument("--encoding", help="of a class list that is not in UTF-8 or UTF-16, such as cp1252")
    invite.add_argument("--csv", action="store_true", help="print CSV, for a mail merge")
    token = invite.add_mutually_exclusive_group()
    token.add_argument("--replace", action="store_true", help="give new tokens; the old ones stop working")
    token.add_argument("--revoke", action="store_true", help="make their tokens stop working")
    token.add_argument(
        "--remove", action="store_true", help="take people who have not submitted off the list"
    )
    for sub in (serve, invite):
        sub.add_argument("--url", type=values.url, help="the address that people use, as behind a proxy")

    submit = verb(
        "submit", "send an entry to a server, and follow its run", "submit entry.py --task nvfp4_gemm"
    )
    submit.add_argument("entry", metavar="FILE", help="a file, a folder, a zip or a bare name")
    flags.add_server(submit, "default: $KERNELRANK_SERVER")
    submit.add_argument("--task", help="default: by the entry's folder or #!POPCORN line")
    submit.add_argument("--no-wait", action="store_true", help="end once the server has taken it")
    flags.add_mode(submit)


def _add_upkeep_verbs(verb: _AddVerb) -> None:
    init = verb("init", "copy the bundled competition into a folder, to edit", "init my-competition")
    init.add_argument("folder", type=values.path, metavar="DIR")

    doctor = verb("doctor", "check this machine, the timer and the tasks", "doctor --device cuda:1")
    doctor.add_argument("--task", help="validate only this task (default: all)")
    flags.add_device(doctor)

    cache = verb("cache", "show the size of the build cache", "cache --clear")
    cache.add_argument(
        "--clear", action="store_true", help="remove all builds not in use, and the measured ceilings"
    )
