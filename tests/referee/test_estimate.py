"""What is said of a window's close before it opens."""

from tests.support.commands import referee


def test_a_close_that_may_outlast_the_nodes_state_is_warned_of(tmp_path):
    def dry_run(copies):
        (tmp_path / "w.yaml").write_text(f"network: robinhood\nbots: [{{harness: hold, copies: {copies}}}]")
        return " ".join(referee("run", "w.yaml", "--dry-run", cwd=tmp_path).stdout.split())

    assert "Warning" not in dry_run(9)
    # With 20 random traders, 1,000 runs sell five holdings twice, at 3 requests a second of 100 calls.
    warning = dry_run(980)
    assert "closing 1,000 runs of 5 holdings takes 10,000 calls" in warning
    assert "that is 34s, or 55m34s if the node counts each call" in warning
