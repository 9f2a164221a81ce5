"""Whatever the README or the manual shows must be run by a test in this folder."""

import ast
from pathlib import Path

from tests import manual

# What no test can run as it stands, and what stands in for it.
ELSEWHERE = {
    "pip install --no-deps torch==2.13.0 --index-url https://download.pytorch.org/whl/cpu": (
        "scripts/check-install"
    ),
    "pip install '.[cpu]'": "scripts/check-install",
    "pip install -e '.[benchmark]'": "it would change the environment of the tests",
    'docker run --gpus all -v "$PWD/deploy/compile-cache:/opt/vllm-cache" '
    '-v "$PWD/samples:/samples" --entrypoint beam-whisper IMAGE '
    "transcribe --input /samples --output /tmp/out": "tests/deploy/test_images.py",
}


def calls(*methods):
    """The arguments of each call in these tests, as far as they are written out."""
    for path in Path(__file__).parent.glob("test_*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Call) and getattr(node.func, "attr", None) in methods:
                yield [each.value if isinstance(each, ast.Constant) else "" for each in node.args]


def test_every_command_is_run():
    tested = {manual.spelled(given[0]) for given in calls("run", "serve", "started")}
    missing = manual.commands() - tested - set(map(manual.spelled, ELSEWHERE))
    assert not missing, "Give each to `user.run` in a test:\n" + "\n".join(sorted(missing))


def test_every_program_and_query_is_run():
    tested = {manual.block(*given) for given in calls("block") if all(given)}
    missing = {*manual.blocks("python"), *manual.blocks("sql")} - tested
    assert not missing, "Take each with `manual.block` in a test:\n" + "\n".join(missing)
