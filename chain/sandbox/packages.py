"""Brings anvil and Uniswap's bytecode from npm, at pinned hashes, into the user's cache."""

import base64
import hashlib
import os
import platform
import shutil
import subprocess
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

import platformdirs
import structlog

from chain.sandbox.errors import SandboxError

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Package:
    """An npm package and the files that we take from it."""

    spec: str
    sha512: str
    """In base64, as in the registry's `dist.integrity`."""
    files: tuple[str, ...]


UNISWAP = (
    Package(
        "@uniswap/v2-core@1.0.1",
        "MtybtkUPSyysqLY2U210NBDeCHX+ltHt3oADGdjqoThZaFRDKwM6k1Nb3F0A3hk5hwuQvytFWhrWHOEq6nVJ8Q==",
        ("build/UniswapV2Factory.json", "build/UniswapV2Pair.json"),
    ),
    Package(
        "@uniswap/v2-periphery@1.1.0-beta.0",
        "6dkwAMKza8nzqYiXEr2D86dgW3TTavUvCR0w2Tu33bAbM8Ah43LKAzH7oKKPRT5VJQaMi1jtkGs1E8JPor1n5g==",
        ("build/UniswapV2Router02.json", "build/WETH9.json"),
    ),
    Package(
        "@uniswap/v3-core@1.0.1",
        "7pVk4hEm00j9tc71Y9+ssYpO6ytkeI0y7WE9P6UcmNzhxPePwyAxImuhVsTqWK9YFvzgtvzJHi64pBl4jUzKMQ==",
        (
            "artifacts/contracts/UniswapV3Factory.sol/UniswapV3Factory.json",
            "artifacts/contracts/UniswapV3Pool.sol/UniswapV3Pool.json",
        ),
    ),
    Package(
        "@uniswap/v3-periphery@1.4.4",
        "S4+m+wh8HbWSO3DKk4LwUCPZJTpCugIsHrWR86m/OrUyvSqGDTXKFfc2sMuGXCZrD1ZqO3rhQsKgdWg3Hbb2Kw==",
        (
            "artifacts/contracts/NonfungiblePositionManager.sol/NonfungiblePositionManager.json",
            "artifacts/contracts/lens/QuoterV2.sol/QuoterV2.json",
        ),
    ),
    Package(
        "@uniswap/v4-core@1.0.2",
        "X15Tm2wWd+USAzEExMbo+g9naA6QN6mPgWm0MzDwRNlOfaNlepfUpSyt9RSrUfEODspwbyWbcLg6t5nwc/e7lg==",
        ("out/PoolManager.sol/PoolManager.json",),
    ),
    Package(
        "@uniswap/v4-periphery@1.0.3",
        "JxLL0Djv9XcMvI2PatEnWrCrxuEaYNVhHxstndBOP+aJfh1XLg5ec8SDZ0xyoVfg2ElJTvuKpBgnu90bNValsg==",
        (
            "foundry-out/PositionManager.sol/PositionManager.json",
            "foundry-out/StateView.sol/StateView.json",
            "foundry-out/V4Quoter.sol/V4Quoter.json",
            "lib/permit2/test/utils/DeployPermit2.sol",
        ),
    ),
    Package(
        "@uniswap/universal-router@2.1.0",
        "rt18RUsZd9xDfyVfIONJo+TEQ8w+olOYxu9+A1g4Thil1R7IMa+8mnyVQjdLPK2REhejScDwjYbOGpeaAce0hg==",
        ("artifacts/contracts/UniversalRouter.sol/UniversalRouter.json",),
    ),
)

_ANVILS = {
    "linux-amd64": "+XmShybEaxfCrr0OUUZwYEy2OnYZt5pHH9TzBtLv3+VrK0O/ANuNSVEahqNhKHlgX7GRJ59383ofNhxkRWIYTg==",
    "linux-arm64": "ykHJmFOGdBR8+9smOKBm9ZZDCCCkLQctiHOAddLvmYx9mPeBDMfq6jP51hKYsO5MG8ClPLSlWe+JpiXPjoXgBQ==",
    "darwin-amd64": (
        "OgwzwY+FsGrsPyDv4mmbhOwARO8s37YHrm2qaNzgSH4VlKnXgJCrnoT7bpgOhLyBPtxXjBT8L2E3b79deesXRg=="
    ),
    "darwin-arm64": (
        "JNeu3+A3f/npXLn8SR8EahVcqE7BpO9VQZMcPvSIy27/RNc1GsoEBvSLR99aSvt8sGKWAgNg/EzrtjAPq6mxcA=="
    ),
}
_PROCESSORS = {"x86_64": "amd64", "aarch64": "arm64"}
_FETCH_TIMEOUT_S = 600


def cache_folder() -> Path:
    """Where downloads and the deployed state are kept. It is safe to delete."""
    given = os.environ.get("REFEREE_CACHE")
    return Path(given).expanduser().absolute() if given else platformdirs.user_cache_path("onchain-referee")


def anvil() -> Path:
    """The node's binary for this machine."""
    processor = platform.machine().lower()
    target = f"{platform.system().lower()}-{_PROCESSORS.get(processor, processor)}"
    if target not in _ANVILS:
        raise SandboxError(f"the sandbox runs on {', '.join(_ANVILS)}, not {target}; on Windows, use WSL")
    return fetch(Package(f"@foundry-rs/anvil-{target}@1.7.1", _ANVILS[target], ("bin/anvil",)))["anvil"]


def fetch(package: Package) -> dict[str, Path]:
    """The package's files by their base names, downloaded unless the cache has them."""
    digest = hashlib.sha256(package.sha512.encode()).hexdigest()[:12]
    folder = cache_folder() / f"{package.spec.rpartition('/')[2]}-{digest}"
    paths = {Path(file).name: folder / Path(file).name for file in package.files}
    if all(path.is_file() for path in paths.values()):
        return paths
    log.info("fetching for the sandbox, once", package=package.spec)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as work:
            # A file appears whole or not at all, so processes that race here need no lock.
            for file in _unpack(package, _download(package, Path(work))):
                file.replace(paths[file.name])
    except OSError as error:
        raise unwritable_cache(error) from None
    return paths


def unwritable_cache(error: OSError) -> SandboxError:
    return SandboxError(
        f"cannot write the sandbox's cache in {cache_folder()}: {error.strerror}; "
        "set REFEREE_CACHE to a folder that you can write"
    )


def _download(package: Package, work: Path) -> Path:
    npm = shutil.which("npm")
    if npm is None:
        raise SandboxError(
            f"npm is needed once, to fetch {package.spec} for the sandbox; install Node.js and try again"
        )
    command = [npm, "pack", "--ignore-scripts", "--loglevel=error", package.spec]
    try:
        done = subprocess.run(
            command, cwd=work, stdin=subprocess.DEVNULL, capture_output=True, timeout=_FETCH_TIMEOUT_S
        )
    except subprocess.TimeoutExpired:
        raise SandboxError(f"`npm pack {package.spec}` did not end within {_FETCH_TIMEOUT_S} s") from None
    tarball = next(work.glob("*.tgz"), None)
    if done.returncode or tarball is None:
        said = " ".join(done.stderr.decode(errors="replace").split())[:400]
        raise SandboxError(f"`npm pack {package.spec}` failed; check that npm reaches its registry: {said}")
    with tarball.open("rb") as file:
        actual = base64.b64encode(hashlib.file_digest(file, "sha512").digest()).decode()
    if actual != package.sha512:
        raise SandboxError(
            f"{package.spec} is not the pinned package and was not used: expected sha512-{package.sha512}, "
            f"got sha512-{actual}; check `npm config get registry`"
        )
    return tarball


def _unpack(package: Package, tarball: Path) -> list[Path]:
    wanted = {f"package/{file}" for file in package.files}
    found: list[Path] = []
    with tarfile.open(tarball, "r|gz") as archive:
        for member in archive:
            if member.name in wanted and (source := archive.extractfile(member)):
                found.append(tarball.with_name(Path(member.name).name))
                found[-1].write_bytes(source.read())
                found[-1].chmod(0o755 if member.name.startswith("package/bin/") else 0o644)
            if len(found) == len(wanted):
                return found
    raise SandboxError(f"{package.spec} lacks one of {', '.join(package.files)}")
