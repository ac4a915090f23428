"""New processes that start with the product imported, which saves each of them about two seconds."""

import asyncio
import multiprocessing
import traceback

import pytest

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    [
        "tests.conftest",
        "tests.faults.test_kills",
        "tests.support.commands",
        "referee.cli",
        "reports.site",
        "aiohttp.web",
        "eth_abi",
    ]
)


def apart(work, *arguments):
    """Run `work` in a fork that has the product imported. Returns its exit code and its result."""
    results, sender = FORKS.Pipe(duplex=False)
    process = FORKS.Process(target=_send_result, args=(sender, work, arguments))
    process.start()
    sender.close()
    try:
        with results:
            failure, result = results.recv()
    except EOFError:
        failure = result = None
    except BaseException:
        process.kill()
        raise
    finally:
        process.join()
    assert failure is None, failure
    return process.exitcode, result


def _send_result(sender, work, arguments):
    try:
        result = work(*arguments)
        sender.send((None, asyncio.run(result) if asyncio.iscoroutine(result) else result))
    except (Exception, pytest.fail.Exception):
        sender.send((traceback.format_exc(), None))
