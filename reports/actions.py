"""What the name of an order's action says about it."""


def is_buy(action: str | None) -> bool:
    """Whether it spends ETH on a token. The name of every kind of buy ends in `buy`."""
    return action is not None and (action.endswith("buy") or action == "open_position")
