"""Finds and reads a network's profile."""

import os
from collections.abc import Sequence
from pathlib import Path

from chain.errors import ChainError
from chain.profiles import Profile, shipped_profiles
from chain.venues import venues_of
from harnesses import HarnessError
from harnesses.environment import Environment
from referee import files
from referee.core.errors import InputError, as_input_error
from referee.core.text import clean, suggestion

SANDBOX = "sandbox"
"""As a network's name: a private sandbox, started for one window."""


def locate_profile(network: str, base: Path) -> str:
    """`sandbox`, a shipped profile's name, or the absolute path of a valid profile."""
    names = [SANDBOX, *shipped_profiles()]
    if network.lower() in names:
        return network.lower()
    path = base / os.path.expanduser(network)
    if not os.path.isfile(path):
        mend = suggestion(network.lower(), names, f"give {', '.join(names)} or a profile's path")
        raise InputError(f"`network`: there is no network or file `{clean(network)}`; {mend}")
    files.load(path, Profile)
    return str(path.resolve())


def read_profile(network: str) -> Profile:
    """A profile as its file gives it. Its variables are not read."""
    return files.load(_path_of(network), Profile)


def _path_of(network: str) -> Path:
    return shipped_profiles().get(network, Path(network))


def load_profile(network: str, dotenvs: Sequence[Path] = (Path(".env"),)) -> Profile:
    """Read a shipped profile by its name, or any other by its path.

    `chain` reads a profile's variables from the process, so those that only `dotenvs` set are put there.
    """
    profile = read_profile(network)
    given = Environment(dotenvs)
    with as_input_error(HarnessError):
        os.environ.update({name: given[name] for name in set(variables_of(profile)) & set(given)})
    with as_input_error(ValueError, ChainError, about=_path_of(network)):
        profile.rpc.endpoints()
        venues_of(profile)
    return profile


def variables_of(profile: Profile) -> list[str]:
    """The names of the variables for a network's RPC URLs and its aggregators' keys."""
    return list(filter(None, [profile.rpc.urls_env, *(one.key_env for one in profile.aggregators)]))
