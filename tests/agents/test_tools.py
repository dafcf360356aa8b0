"""`kernelrank mcp`, driven by the SDK's own client."""

import asyncio
import dataclasses

import pytest

from harness.store.store import Store
from tests.problems import task_code, write_task
from tests.server.site import real_server
from tests.support import RIGHT, entry, in_folder, installed, json_lines

mcp = pytest.importorskip("mcp")


@pytest.fixture(params=["here", pytest.param("on a server", marks=pytest.mark.slow)])
def where(request, tmp_path):
    """The flag that says where to judge."""
    write_task(tmp_path, task_code("rand(n)", "data + 1"), description="Add one.")
    if request.param == "here":
        yield "--device=cpu"
        return
    [person] = json_lines(in_folder(tmp_path, "invite", "ann", "--json"))
    Store(tmp_path).rules_file.change(lambda rules: dataclasses.replace(rules, profiling="traces"))
    with real_server(tmp_path, "--device=cpu") as (_, url):
        yield f"--server={url}/sign-in#{person['token']}"


def test_an_agent_goes_from_a_wrong_kernel_to_a_right_one_with_every_tool(tmp_path, where):
    (program, *arguments), options = installed(tmp_path, "mcp", where)
    server = mcp.StdioServerParameters(command=program, args=arguments, env=options["env"], cwd=tmp_path)
    called = set()

    async def main():
        async with mcp.Client(server) as client:

            async def call(tool, fails=False, **given):
                called.add(tool)
                result = await client.call_tool(tool, given)
                [answer] = result.content
                assert bool(result.is_error) == fails and len(answer.text) <= 4100, answer.text
                return answer.text

            assert await call("list_tasks") == "t (default): Add one."
            assert "custom_kernel(data)" in await call("describe_task", task="t")
            assert "there is no task" in await call("describe_task", fails=True, task="u")
            assert await call("board") == "No entry is ranked yet."
            assert "NameError" in await call("check", source=entry("return undefined"))
            assert (await call("judge", source=entry("return data"))).startswith("wrong: at test shape")
            assert (await call("judge", source=entry("raise ValueError('x' * 99999)"))).startswith("crashed")
            assert (await call("judge", source=RIGHT, name="mine")).startswith("passed: right, in")
            assert "names no task" in await call("judge", source=f"#!POPCORN leaderboard u\n{RIGHT}")
            assert "aten::add" in await call("profile", source=RIGHT)
            slow = entry("time.sleep(0.005); return data + 1")
            assert "faster" in await call("compare", a=slow, b=RIGHT)
            assert "B did not pass" in await call("compare", a=RIGHT, b="")
            assert "mine" in await call("board")
            return (await client.list_tools()).tools

    tools = asyncio.run(main())
    assert {tool.name for tool in tools} == called and all(tool.description for tool in tools)
